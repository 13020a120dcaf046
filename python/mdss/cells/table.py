"""Cells as columns. Coordinates are full-resolution pixels in QuPath's frame."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from mdss.arrays import Floats, Ints, Mask
from mdss.cells.classes import CLASS_NAMES


@dataclass(frozen=True)
class Outlines:
    """One open ring a cell: ring i is `points[offsets[i]:offsets[i + 1]]`, and may be empty."""

    points: Floats  # (n, 2) float64: x, y
    offsets: Ints  # (cells + 1,) int64, from 0

    @classmethod
    def from_lengths(cls, points: Floats, lengths: Ints) -> Self:
        return cls(points, np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]))

    @classmethod
    def blank(cls, count: int) -> Self:
        return cls(np.empty((0, 2)), np.zeros(count + 1, np.int64))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls.from_lengths(
            np.concatenate([part.points for part in parts]),
            np.concatenate([part.lengths for part in parts]),
        )

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    def ring(self, index: int) -> Floats:
        return self.points[self.offsets[index] : self.offsets[index + 1]]

    def take(self, which: Ints | Mask) -> Self:
        lengths = self.lengths[which]
        shifts = self.offsets[:-1][which] - (np.cumsum(lengths) - lengths)
        sources = np.arange(lengths.sum()) + np.repeat(shifts, lengths)
        return self.from_lengths(self.points.take(sources, axis=0), lengths)


@dataclass(frozen=True)
class Cells:
    """A slide's cells, or one batch of them. Large slides travel as iterators of batches."""

    x: Floats  # nucleus centroid, float64
    y: Floats
    classes: Ints  # int8 codes of mdss.cells.classes
    measurements: dict[str, Floats] = field(default_factory=dict)  # float32, QuPath's names
    nuclei: Outlines | None = None
    boundaries: Outlines | None = None  # of the whole cells

    def __len__(self) -> int:
        return len(self.x)

    def counts(self) -> dict[str, int]:
        return {name: int((self.classes == code).sum()) for code, name in enumerate(CLASS_NAMES)}

    def take(self, which: Ints | Mask) -> "Cells":
        return Cells(
            self.x[which],
            self.y[which],
            self.classes[which],
            {name: values[which] for name, values in self.measurements.items()},
            self.nuclei and self.nuclei.take(which),
            self.boundaries and self.boundaries.take(which),
        )

    def measurement(self, name: str) -> Floats:
        """One column, all NaN if these cells lack it."""
        if name in self.measurements:
            return self.measurements[name]
        return np.full(len(self), np.nan, np.float32)


def concatenate(batches: Iterable[Cells]) -> Cells:
    """Join batches. What only some of them have is NaN, or an empty ring, in the rest."""
    parts = list(batches)
    if not parts:
        return Cells(np.empty(0), np.empty(0), np.empty(0, np.int8))

    def joined(outlines: list[Outlines | None]) -> Outlines | None:
        if not any(outlines):
            return None
        pairs = zip(outlines, parts, strict=True)
        return Outlines.concatenate([rings or Outlines.blank(len(part)) for rings, part in pairs])

    names = dict.fromkeys(name for part in parts for name in part.measurements)
    return Cells(
        np.concatenate([part.x for part in parts]),
        np.concatenate([part.y for part in parts]),
        np.concatenate([part.classes for part in parts]),
        {name: np.concatenate([part.measurement(name) for part in parts]) for name in names},
        joined([part.nuclei for part in parts]),
        joined([part.boundaries for part in parts]),
    )
