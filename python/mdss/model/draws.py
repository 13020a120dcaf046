"""Draws of sequences from a cohort. They hold indices; pixels are read a batch at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mdss.arrays import Floats, Ints, Rgb
from mdss.model.device import best_device, fast_dtype
from mdss.model.inputs import network_input
from mdss.model.patients import Patient
from mdss.parallel import core_count, map_in_threads
from mdss.sampling.sampled import SampledSlide

# On few cores, a thread that prepares batches ahead would only take turns with the network.
CORES_AN_INPUT_THREAD, MAX_INPUT_THREADS = 4, 8


@dataclass(frozen=True)
class Draw:
    """One entry a sequence."""

    cohort: Sequence[Patient]
    patient: Ints  # index into the cohort
    sequence: Ints  # counted through the patient's slides

    def __len__(self) -> int:
        return len(self.patient)

    def take(self, which: Ints) -> "Draw":
        return Draw(self.cohort, self.patient[which], self.sequence[which])

    def labels(self) -> Tensor:
        labels = torch.tensor([int(bool(patient.label)) for patient in self.cohort])
        return labels[self.patient].to(best_device())

    def weights(self) -> Tensor:
        """Both classes weigh the same, and so does each patient within a class. The mean is 1."""
        labels = np.array([int(bool(patient.label)) for patient in self.cohort])
        patients_in_class = np.bincount(labels[np.unique(self.patient)], minlength=2)
        shares = np.bincount(self.patient)[self.patient] * patients_in_class[labels[self.patient]]
        return as_tensor(1 / shares / np.mean(1 / shares))

    def features(self, of: Callable[[SampledSlide], Floats] = lambda s: s.features) -> Floats:
        """Gather the rows of arrays that have one row for each sequence of a slide."""
        order = np.argsort(self.patient, kind="stable")
        parts = [
            np.concatenate([of(slide) for slide in self.cohort[number].slides])[
                self.sequence[self.patient == number]
            ]
            for number in np.unique(self.patient)
        ]
        return np.concatenate(parts)[np.argsort(order)]

    def patches(self, rows: slice) -> list[Rgb]:
        pairs = zip(self.patient[rows], self.sequence[rows], strict=True)
        return [self.cohort[patient].patches(sequence) for patient, sequence in pairs]

    def inputs(self, size: int, stains: Sequence[Floats] = ()) -> Iterator[tuple[slice, Tensor]]:
        """Batches for the network, restained and standardised."""

        def prepare(start: int) -> tuple[slice, Tensor]:
            rows = slice(start, start + size)
            return rows, network_input(self.patches(rows), fast_dtype(), stains[rows])

        threads = min(max(core_count() // CORES_AN_INPUT_THREAD, 1), MAX_INPUT_THREADS)
        return map_in_threads(prepare, range(0, len(self), size), threads)


def every_sequence(patient: Patient) -> Draw:
    count = patient.sequence_count
    return Draw([patient], np.zeros(count, int), np.arange(count))


def draw_sequences(
    cohort: Sequence[Patient], chosen: Sequence[int], each: int, random: np.random.Generator
) -> Draw:
    """The same number from every chosen patient. One who has fewer gives some of them again."""
    sequences = [np.resize(random.permutation(cohort[i].sequence_count), each) for i in chosen]
    return Draw(cohort, np.repeat(chosen, each), np.concatenate(sequences))


def draws_per_patient(cohort: Sequence[Patient], cap: int) -> int:
    return min(cap, int(np.median([patient.sequence_count for patient in cohort])))


def as_tensor(values: Floats) -> Tensor:
    return torch.tensor(values, dtype=torch.float32, device=best_device())
