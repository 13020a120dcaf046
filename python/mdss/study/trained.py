"""A model file and the out-of-fold scores beside it. Torch is loaded only to predict anew."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from mdss.errors import MdssError
from mdss.files import digest, file_digest, replacing
from mdss.model.card import read_card
from mdss.model.patients import Patient
from mdss.model.prediction import Prediction
from mdss.settings.reading import differences
from mdss.settings.study import Settings
from mdss.study.provenance import INPUT_TABLES, Provenance, evidence, usable
from mdss.study.record import SlideRecord

if TYPE_CHECKING:
    from mdss.model.saved import Model

SYNTHETIC_NOTICE = "The model was trained on synthetic data. Its scores mean nothing for a patient."
SEEN_IN_TRAINING = (
    "the model was trained on this tissue, so its score would be too sure; only an out-of-fold "
    "score is fair, and `mdss train` makes one"
)


class TrainedModel:
    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise MdssError(
                f"{path}: no model is there; train one with `mdss train`, or give it as --model"
            )
        self.path, self.card = path, read_card(path)
        try:
            self.provenance = msgspec.convert(self.card.provenance, Provenance)
        except msgspec.ValidationError as error:
            raise MdssError(f"{path}: was not made by `mdss train` ({error})") from error

    @cached_property
    def model(self) -> "Model":
        from mdss.model.saved import load_model

        return load_model(self.path)

    @property
    def settings(self) -> Settings:
        return Settings.model_validate(self.provenance.settings)

    def require_settings(self, settings: Settings, source: Path) -> None:
        theirs = self.settings.tables(*INPUT_TABLES)
        del theirs["sampling"]["seed"]  # it only picks among equally good draws
        if found := list(differences(settings.tables(*INPUT_TABLES), theirs)):
            raise MdssError(f"{source}: does not fit the model {self.path}: {'; '.join(found)}")

    def unpack_classifier(self, folder: Path) -> Path | None:
        """The cell classifier that the model's features rest on, as a file in `folder`."""
        note = self.provenance.classifier
        if note is None:
            return None
        path = folder / f"model-{Path(note.name).name}"
        if not path.exists() or file_digest(path) != note.digest:
            with replacing(path) as partial:
                partial.write_bytes(self.model.cell_classifier)
        return path

    def notices(self) -> Iterator[str]:
        if self.provenance.synthetic:
            yield SYNTHETIC_NOTICE
        if (classifier := self.provenance.classifier) and classifier.notice:
            yield classifier.notice

    def predict(self, patient: Patient, records: Sequence[SlideRecord]) -> Prediction:
        held_out = out_of_fold_file(self.path, self.provenance.key, records)
        if held_out.exists():
            return Prediction.load(held_out)
        if any(map(self.provenance.trained_on, usable(records))):
            return Prediction(no_call=SEEN_IN_TRAINING)
        from mdss.model.voting import predict_patient

        return predict_patient(self.model, patient)

    def set_cutoff(self, cutoff: float) -> None:
        if cutoff != self.card.cutoff:
            model = self.model.completed(
                cutoff=cutoff,
                provenance=self.card.provenance,
                cell_classifier=self.model.cell_classifier,
            )
            model.save(self.path)
            self.card = model.card


def work_folder(model: Path) -> Path:
    return model.parent / "training"


def out_of_fold_file(model: Path, key: str, records: Sequence[SlideRecord]) -> Path:
    return work_folder(model) / "out_of_fold" / f"{digest(key, evidence(records))}.json"
