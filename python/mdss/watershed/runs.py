"""Masks as runs of pixels, which are far fewer than the pixels, and their connected components."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from mdss.arrays import Floats, Ints, Mask
from mdss.jit import kernel
from mdss.watershed.images import ONE, Levels, Pixels

# About this many pixels, with those around them and their queue, fit in the processor's cache.
BATCH_PIXELS = 20_000


@dataclass(frozen=True)
class Runs:
    """Run i is `image.flat[starts[i]:stops[i]]`, part of object `owners[i]` of `count`, from 0."""

    starts: Pixels
    stops: Pixels
    owners: Ints
    count: int

    def areas(self) -> Floats:
        return self._by_object(self.stops - self.starts)

    def sums(self, image: Levels) -> Floats:
        return self._by_object(_sum_runs(image, self.starts, self.stops))

    def _by_object(self, of_runs: Floats | Ints) -> Floats:
        return np.asarray(np.bincount(self.owners, of_runs, self.count), np.float64)

    def owners_of(self, pixels: Ints) -> Ints:
        return self.owners[np.searchsorted(self.starts, pixels.astype(np.uint32), "right") - 1]

    def paint(self, image: NDArray[Any], values: NDArray[Any]) -> None:
        """Give each object's pixels its value."""
        _paint_runs(image, self.starts, self.stops, values[self.owners])

    def select(self, keep: Mask) -> Self:
        """Only some of the objects, numbered anew."""
        runs, numbers = np.flatnonzero(keep[self.owners]), np.cumsum(keep) - 1
        owners = numbers[self.owners[runs]]
        return type(self)(self.starts[runs], self.stops[runs], owners, int(keep.sum()))

    def batches(self) -> "Batches":
        """The runs in groups of whole objects that lie near each other."""
        areas = self.areas()
        groups = (np.cumsum(areas) // BATCH_PIXELS).astype(np.uint16)
        owners = groups[self.owners]
        order = np.argsort(owners, kind="stable")
        ends = np.cumsum(np.bincount(owners))
        return (
            self.starts[order],
            self.stops[order],
            ends,
            int(np.bincount(groups, areas).max(initial=0)),
        )


# The runs' starts and stops, the run at which each batch ends, and the most pixels in a batch.
Batches = tuple[Pixels, Pixels, Ints, int]


def find_runs(mask: Mask) -> tuple[Pixels, Pixels]:
    """Starts and stops in reading order. The frame is empty, so every run ends in its row."""
    bits = np.packbits(mask, bitorder="little")
    words = np.pad(bits, (0, -len(bits) % 8)).view("<u8")
    changes = words ^ (words << ONE)
    changes[1:] ^= words[:-1] >> np.uint64(63)
    edges = _set_bits(changes, int(np.bitwise_count(changes).sum()))
    return edges[0::2].copy(), edges[1::2].copy()


def find_components(mask: Mask, *, diagonal: bool = False) -> Runs:
    """The mask's objects, numbered in reading order."""
    starts, stops = find_runs(mask)
    return Runs(starts, stops, *_connect(starts, stops, mask.shape[1], int(diagonal)))


def fill_holes(mask: Mask) -> None:
    """Fill, in place, the gaps that do not lead to the frame, not even by diagonal steps."""
    starts, stops = find_runs(mask)
    starts, stops = np.append(np.uint32(0), stops), np.append(starts, np.uint32(mask.size))
    holes = _connect(starts, stops, mask.shape[1], 1)[0] > 0  # the first gap holds the frame
    _paint_runs(mask, starts[holes], stops[holes], holes[holes])


@kernel
def list_pixels(starts: Pixels, stops: Pixels, pixels: Pixels) -> int:
    count = 0
    for run in range(len(starts)):
        pixel = starts[run]
        while pixel < stops[run]:
            pixels[count], pixel, count = pixel, pixel + np.uint32(1), count + 1
    return count


@kernel
def _set_bits(words: NDArray[np.uint64], total: int) -> Pixels:
    positions, found = np.empty(total, np.uint32), 0
    for i, word in enumerate(words):
        while word:
            positions[found] = 64 * i + np.int64(trailing_zeros(word))  # type: ignore[call-arg]
            word, found = word & (word - ONE), found + 1
    return positions


@kernel
def _connect(starts: Pixels, stops: Pixels, width: int, reach: int) -> tuple[Ints, int]:
    """Union-find over the runs, in which every run points to an earlier one of its component."""
    parents = np.arange(len(starts))
    first = 0
    for run in range(len(starts)):
        left, right = starts[run] - width - reach, stops[run] - width + reach
        while stops[first] <= left:
            first += 1
        root, above = run, first
        while above < run and starts[above] < right:
            other = above
            while parents[other] != other:
                parents[other] = parents[parents[other]]
                other = parents[other]
            parents[max(root, other)] = min(root, other)
            root, above = min(root, other), above + 1
    total = 0
    for run in range(len(starts)):
        if parents[run] == run:
            parents[run], total = total, total + 1
        else:
            parents[run] = parents[parents[run]]
    return parents, total


@kernel
def _sum_runs(image: Levels, starts: Pixels, stops: Pixels) -> Floats:
    pixels, sums = image.ravel(), np.empty(len(starts))
    for run in range(len(starts)):
        total = 0
        for pixel in range(starts[run], stops[run]):
            total += pixels[pixel]
        sums[run] = total
    return sums


@kernel
def _paint_runs(image: NDArray[Any], starts: Pixels, stops: Pixels, values: NDArray[Any]) -> None:
    pixels = image.ravel()
    for run in range(len(starts)):
        for pixel in range(starts[run], stops[run]):
            pixels[pixel] = values[run]
