"""Connected components, found on runs of pixels, which are far fewer than the pixels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdss.arrays import Floats, Ints, Mask
from mdss.jit import kernel
from mdss.watershed.images import Levels, Pixels


class Components(NamedTuple):
    """Run i is `image.flat[starts[i]:stops[i]]`. Components count from 0 in reading order."""

    starts: Pixels
    stops: Pixels
    owners: Ints  # the component of each run
    total: int

    def areas(self) -> Floats:
        return np.bincount(self.owners, self.stops - self.starts, self.total)

    def sums(self, image: Levels) -> Floats:
        return np.bincount(self.owners, _sum_runs(image, self.starts, self.stops), self.total)

    def paint(self, image: NDArray[Any], values: NDArray[Any]) -> None:
        """Give each component's pixels its value."""
        _paint_runs(image, self.starts, self.stops, values[self.owners])


def find_components(mask: Mask, *, diagonal: bool = False) -> Components:
    edges = _find_edges(mask)
    return _connect(edges[0::2].copy(), edges[1::2].copy(), mask.shape[1], diagonal)


def fill_holes(mask: Mask) -> None:
    """Fill, in place, the gaps that do not lead to the frame, not even by diagonal steps."""
    edges = _find_edges(mask)
    starts, stops = (
        np.append(np.uint32(0), edges[1::2]),
        np.append(edges[0::2], np.uint32(mask.size)),
    )
    gaps = _connect(starts, stops, mask.shape[1], diagonal=True)
    holes = gaps.owners > 0  # the first gap holds the frame
    _paint_runs(mask, starts[holes], stops[holes], holes[holes])


def _connect(starts: Pixels, stops: Pixels, width: int, diagonal: bool) -> Components:
    owners, total = _number_components(starts, stops, width, int(diagonal))
    return Components(starts, stops, owners, total)


@kernel
def _find_edges(mask: Mask) -> Pixels:
    """Where the flat mask changes. Its frame is empty, so starts and stops alternate."""
    pixels = mask.ravel().view(np.uint8)
    total = 0
    for i in range(len(pixels) - 1):
        total += pixels[i] != pixels[i + 1]
    edges, found = np.empty(total + 1, np.uint32), np.uint64(0)
    for i in range(len(pixels) - 1):
        edges[found] = i + 1  # kept only if `found` moves on: cheaper than a branch
        found += np.uint64(pixels[i] != pixels[i + 1])
    return edges[:total]


@kernel
def _number_components(starts: Pixels, stops: Pixels, width: int, reach: int) -> tuple[Ints, int]:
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
