"""What the model says about a patient."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from mdss.arrays import Floats
from mdss.errors import MdssError
from mdss.files import require_format, write_json

FORMAT = 1
VOTE_THRESHOLD = 0.5  # a sequence votes recurrent when its probability is above this


@dataclass(frozen=True)
class Prediction:
    """Scores are shares of votes, not probabilities.

    With too little tissue there is no score. With tissue unlike the training data the share is
    kept for reference, so test `no_call` before giving the patient a risk group.
    """

    score: float | None = None
    low: float | None = None  # 95% interval of the score
    high: float | None = None
    no_call: str | None = None
    warnings: list[str] = field(default_factory=list)
    probabilities: dict[str, Floats] = field(default_factory=dict)  # by slide, one a sequence
    ablated: dict[str, float] = field(default_factory=dict)  # the score without each feature
    features_only: float | None = None  # mean probability by a logistic model of the features
    features: dict[str, float] = field(default_factory=dict)  # means over the sequences
    tissue_mm2: float = 0.0  # area under the patches
    distance: float | None = None  # from the training tissue; above 1 gives no call

    def save(self, path: Path) -> None:
        lists = {name: values.tolist() for name, values in self.probabilities.items()}
        write_json(path, {"format": FORMAT, **vars(self), "probabilities": lists})

    @classmethod
    def load(cls, path: Path) -> "Prediction":
        try:
            stored = msgspec.json.decode(path.read_bytes(), type=dict)
        except (OSError, msgspec.DecodeError) as error:
            raise MdssError(f"{path}: cannot be read as a prediction ({error})") from error
        require_format(path, stored.pop("format", None), FORMAT)
        lists = stored.pop("probabilities")
        arrays = {name: np.array(values, np.float32) for name, values in lists.items()}
        return cls(**stored, probabilities=arrays)
