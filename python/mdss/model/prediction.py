"""What the model says about a patient."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from mdss.arrays import Floats
from mdss.errors import MdssError
from mdss.files import require_format, write_json

FORMAT = 1
VOTE_THRESHOLD = 0.5  # a network votes recurrent when its probability is above this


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
    # By slide, one value a sequence. The score is the mean of all the votes.
    votes: dict[str, Floats] = field(default_factory=dict)  # share of the networks
    probabilities: dict[str, Floats] = field(default_factory=dict)  # mean of the networks
    ablated: dict[str, float] = field(default_factory=dict)  # the score without each feature
    features_only: float | None = None  # mean probability by a logistic model of the features
    features: dict[str, float] = field(default_factory=dict)  # means over the sequences
    tissue_mm2: float = 0.0  # area under the patches
    distance: float | None = None  # from the training tissue; above 1 gives no call

    def save(self, path: Path) -> None:
        stored = msgspec.to_builtins(self, enc_hook=np.ndarray.tolist)
        write_json(path, {"format": FORMAT, **stored})

    @classmethod
    def load(cls, path: Path) -> "Prediction":
        try:
            stored = msgspec.json.decode(path.read_bytes(), type=dict)
        except (OSError, msgspec.DecodeError) as error:
            raise MdssError(f"{path}: cannot be read as a prediction ({error})") from error
        require_format(path, stored.pop("format", None), FORMAT)
        for name in ("votes", "probabilities"):
            stored[name] = {slide: np.array(values) for slide, values in stored[name].items()}
        return cls(**stored)
