"""Cross-validated training: an ensemble of the folds, and an out-of-fold score a patient."""

import hashlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from mdss.allocator import reuse_freed_memory
from mdss.errors import MdssError
from mdss.files import digest
from mdss.model.card import Card, require_settings, sequence_settings
from mdss.model.device import best_device
from mdss.model.draws import Draw, as_tensor, draw_sequences, draws_per_patient
from mdss.model.fitting import Trainer, encode, fit_encoder, seeded
from mdss.model.folds import Fold, make_folds
from mdss.model.inputs import UNCHANGED_STAIN, random_stains
from mdss.model.network import Encoder
from mdss.model.outputs import FoldOutputs
from mdss.model.patients import Patient
from mdss.model.prediction import Prediction
from mdss.model.saved import Model
from mdss.model.tensor_files import FORMAT, read_metadata, read_tensors, write_tensors
from mdss.model.voting import predict_patient
from mdss.parallel import progress
from mdss.settings.training import TrainingSettings

Announce = Callable[[str], None]
TIMED_BATCHES = 3


def train_model(
    patients: Sequence[Patient], settings: TrainingSettings, work: Path, *, announce: Announce
) -> tuple[Model, dict[str, Prediction]]:
    """Train, or go on from the checkpoints in `work`, and score every patient.

    A labelled patient is scored by the one network that neither learnt from it nor stopped on it.
    Patients without a label are not trained on, and are scored by the ensemble.
    """
    training = Training(patients, settings, work)
    members = [outputs.member(settings) for outputs in training.run(announce)]
    recurrent = sum(bool(patient.label) for patient in training.cohort)
    card = Card(
        training=settings,
        sequence_settings=training.sequence_settings,
        fingerprint=training.fingerprint,
        folds=len(members),
        recurrent=recurrent,
        favourable=len(training.cohort) - recurrent,
    )
    model = Model(card, members)
    judges: dict[str, Model] = {}
    for fold, member in zip(training.folds, members, strict=True):
        judges |= dict.fromkeys((training.cohort[i].id for i in fold.scored), Model(card, [member]))
    return model, {
        patient.id: predict_patient(judges.get(patient.id, model), patient)
        for patient in progress(patients, "Out-of-fold scores")
    }


class Training:
    """One cohort under one set of settings, and its files in the work folder."""

    def __init__(self, patients: Sequence[Patient], settings: TrainingSettings, work: Path) -> None:
        self.cohort = _trainable(patients)
        self.settings = settings
        self.folds = make_folds(self.cohort, settings.folds, settings.seed)
        slides = [slide for patient in self.cohort for slide in patient.slides]
        self.sequence_settings = sequence_settings(slides[0])
        for slide in slides:
            require_settings(slide, self.sequence_settings)
        self.fingerprint = _fingerprint(self.cohort)
        self.work = work
        # Files are named by all that they depend on, so those of other runs are never read.
        learning = settings.model_dump(exclude={"min_tissue_mm2"})
        self.key = digest(FORMAT, self.fingerprint, learning)
        self.each = draws_per_patient(self.cohort, settings.sequences_per_patient)

    def run(self, announce: Announce) -> Iterator[FoldOutputs]:
        reuse_freed_memory()
        self._remove_unusable_files()
        left = [fold for i, fold in enumerate(self.folds) if not self._path(i, "done").exists()]
        if left:
            announce(self._estimate(left))
        for number in range(len(self.folds)):
            if not self._path(number, "done").exists():
                self._train_fold(number)
            yield self._read_fold(number)

    def _remove_unusable_files(self) -> None:
        """Those of other data or settings, and those that a kill or a power cut left unfinished."""
        for path in self.work.glob("*fold-*.safetensors"):
            try:
                usable = (
                    path.name.startswith(f"fold-{self.key}") and read_metadata(path) is not None
                )
            except MdssError:
                usable = False
            if not usable:
                path.unlink()

    def _path(self, number: int, stage: str) -> Path:
        return self.work / f"fold-{self.key}-{number + 1}-{stage}.safetensors"

    def _sample(self) -> Draw:
        random = np.random.default_rng(self.settings.seed)
        return draw_sequences(self.cohort, range(len(self.cohort)), self.each, random)

    def _train_fold(self, number: int) -> None:
        fold, checkpoint = self.folds[number], self._path(number, "checkpoint")
        encoder = fit_encoder(self.cohort, fold, number, self.settings, checkpoint)
        draw = self._sample()
        random = np.random.default_rng(self.settings.seed)
        stains = random_stains(random, len(draw), self.settings.stain_jitter)
        for row in np.flatnonzero(~np.isin(draw.patient, fold.fit)):
            stains[row] = UNCHANGED_STAIN
        rnn, texture = encode(encoder, draw, stains)
        groups = {"encoder": encoder.state_dict(), "outputs": {"rnn": rnn, "texture": texture}}
        write_tensors(self._path(number, "done"), groups, {})
        checkpoint.unlink()

    def _read_fold(self, number: int) -> FoldOutputs:
        groups = read_tensors(self._path(number, "done"))
        encoder = Encoder().eval().requires_grad_(False).to(best_device())
        encoder.load_state_dict(groups["encoder"])
        rnn, texture = (groups["outputs"][name].to(best_device()) for name in ("rnn", "texture"))
        return FoldOutputs(self.folds[number], encoder, self._sample(), rnn, texture)

    def _estimate(self, folds: list[Fold]) -> str:
        """Time a few batches on a throwaway network, and scale up to the folds that are left."""
        with seeded(self.settings.seed) as random:
            trainer, sample = Trainer(self.settings), self._sample()
            for batches in (1, TIMED_BATCHES):  # the first compiles, so only the second counts
                draw = sample.take(random.choice(len(sample), batches * self.settings.batch_size))
                started = time.perf_counter()
                trainer.learn(draw, as_tensor(draw.features())[None], random)
                learnt = time.perf_counter()
                encode(trainer.average.encoder, draw)
                encoded = time.perf_counter()
        learning, encoding = (learnt - started) / len(draw), (encoded - learnt) / len(draw)
        epoch = self.each * sum(len(f.fit) * learning + len(f.stop) * encoding for f in folds)
        scored = len(folds) * len(sample) + sum(patient.sequence_count for patient in self.cohort)
        minutes = math.ceil((self.settings.max_epochs * epoch + scored * encoding) / 60)
        duration = f"{minutes} min" if minutes < 120 else f"{minutes / 60:.1f} hours"
        return (
            f"Training {len(folds)} of {len(self.folds)} folds on {len(self.cohort)} patients"
            f" ({best_device().type}): expect about {duration}, less if they stop early."
        )


def _trainable(patients: Sequence[Patient]) -> list[Patient]:
    """Those with a label and sequences, in an order that does not depend on the caller's."""
    return [
        Patient(p.id, sorted(filter(len, p.slides), key=lambda s: s.name), p.label, p.site)
        for p in sorted(patients, key=lambda p: p.id)
        if p.label is not None and p.sequence_count
    ]


def _fingerprint(cohort: Sequence[Patient]) -> str:
    """One hash of the labels, sites, sequences and features, and a sample of the pixels."""
    hashed = hashlib.sha256()
    for patient in cohort:
        hashed.update(digest(bool(patient.label), patient.site).encode())
        for slide in patient.slides:
            hashed.update(digest(sequence_settings(slide)).encode())
            for array in (slide.centres, slide.features, slide.patches(np.array([0]))):
                hashed.update(array.tobytes())
    return hashed.hexdigest()[:20]
