"""What a saved model says about itself. Nothing here needs torch."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from mdss.errors import MdssError
from mdss.model.tensor_files import read_metadata
from mdss.sampling.sampled import SampledSlide
from mdss.settings.training import TrainingSettings


class Card(BaseModel):
    model_config = ConfigDict(frozen=True)

    training: TrainingSettings
    sequence_settings: dict[str, Any]
    fingerprint: str  # of the training patients' sequences, labels and sites
    folds: int
    recurrent: int  # patients trained on
    favourable: int
    cutoff: float = 0.5
    provenance: dict[str, Any] = {}


def read_card(path: Path) -> Card:
    try:
        return Card.model_validate(read_metadata(path))
    except ValidationError as error:
        raise MdssError(f"{path}: is not a recurrence model from `mdss train`") from error


def sequence_settings(slide: SampledSlide) -> dict[str, Any]:
    """The settings that shape a slide's sequences. The seed only picks among equal draws."""
    sampling = slide.sampling.model_dump(mode="json", exclude={"seed"})
    features = slide.feature_settings.model_dump(mode="json")
    return {f"sampling.{name}": value for name, value in sampling.items()} | {
        f"features.{name}": value for name, value in features.items()
    }


def require_settings(slide: SampledSlide, expected: dict[str, Any]) -> None:
    for name, value in sequence_settings(slide).items():
        if value != expected.get(name):
            raise MdssError(
                f"{slide.name}: was sampled with {name} = {value}, but the model's sequences with"
                f" {expected.get(name)}; sample it again with the model's settings"
            )
