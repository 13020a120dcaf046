"""The outline and the shape measurements of every labelled object of a tile."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mdss.arrays import Floats, Ints
from mdss.cells.measurements import SHAPE
from mdss.cells.outlines import areas_and_centroids, valid_outlines
from mdss.cells.table import Outlines
from mdss.jit import kernel
from mdss.watershed.images import Labels, Pixels
from mdss.watershed.runs import Runs
from mdss.watershed.shapes import measure_shape
from mdss.watershed.tracing import average_alternate, keep_corners, respace, simplify, trace

# A smoothed outline's points are this many pixels apart, unless that would leave too few.
SPACING, SPACING_PER_POINT = 2.0, 0.1
ROWS_AHEAD, LABELS_PER_CACHE_LINE = 40, 16


@dataclass(frozen=True)
class Placement:
    """Where a working image lies on its slide."""

    origin: tuple[int, int]
    downsample: float
    mpp: float  # of the working image


@dataclass(frozen=True)
class Outlined:
    outlines: Outlines  # valid, in slide pixels; empty where an object is too thin to have one
    areas: Floats  # of those outlines
    shapes: Floats  # a row an object, in micrometres, from the outline before it was simplified

    def measurements(self, part: str) -> dict[str, Floats]:
        return {f"{part}: {name}": self.shapes[:, i] for i, name in enumerate(SHAPE)}


def outline_objects(
    labels: Labels, parts: Sequence[Runs], smooth: bool, placement: Placement
) -> Outlined:
    """`parts` together hold the pixels of the labelled objects."""
    firsts, areas = np.full(parts[0].count, labels.size), np.zeros(parts[0].count, np.int64)
    for part in parts:
        _survey_runs(part.starts, part.stops, part.owners, firsts, areas)
    # No outline has more than four corners a pixel, and the least ones gain some points.
    longest = 4 * int(areas.max()) + 64
    # The simplified outline keeps within half the root of the downsample, in slide pixels.
    height = math.sqrt(placement.downsample) / 2 / placement.downsample
    points, lengths, shapes = _outline_each(labels, firsts, longest, smooth, height)
    exact = Outlines.from_lengths(points * placement.downsample + placement.origin, lengths)
    mpp = placement.mpp
    return Outlined(
        valid_outlines(exact), areas_and_centroids(exact)[0], shapes * (mpp**2, mpp, 1, mpp, mpp, 1)
    )


@kernel
def _survey_runs(starts: Pixels, stops: Pixels, owners: Ints, firsts: Ints, areas: Ints) -> None:
    for run, owner in enumerate(owners):
        firsts[owner] = min(firsts[owner], starts[run])
        areas[owner] += stops[run] - starts[run]


@kernel
def _outline_each(
    labels: Labels, firsts: Ints, longest: int, smooth: bool, height: float
) -> tuple[Floats, Ints, Floats]:
    traced, averaged, ring = np.empty((longest, 2)), np.empty((longest, 2)), np.empty((longest, 2))
    room = np.empty((3, longest), np.int64)
    points, filled = np.empty((24 * len(firsts), 2)), 0
    lengths, shapes = np.empty(len(firsts), np.int64), np.empty((len(firsts), 6))
    fetched = 0
    for cell, first in enumerate(firsts):
        fetched = _read_ahead(labels, fetched, first)
        count = trace(labels, first, traced)
        if smooth:
            count = average_alternate(traced, count, averaged)
            count = respace(averaged, count, min(SPACING, SPACING_PER_POINT * count), ring)
        else:
            count = keep_corners(traced, count, ring)
        for i, value in enumerate(measure_shape(ring, count, not smooth, traced, averaged)):
            shapes[cell, i] = value
        if smooth:
            count = simplify(ring, count, height, room)
        if filled + count > len(points):
            points = np.concatenate((points, np.empty((filled + count, 2))))
        for i in range(count):
            points[filled + i, 0], points[filled + i, 1] = ring[i, 0], ring[i, 1]
        lengths[cell], filled = count, filled + count
    return points[:filled], lengths, shapes


@kernel
def _read_ahead(labels: Labels, fetched: int, first: int) -> int:
    """Bring the rows below a pixel into the cache, in order. Tracing would wait for each."""
    pixels, seen = labels.ravel(), 0
    start, stop = max(fetched, first), min(first + ROWS_AHEAD * labels.shape[1], labels.size)
    for pixel in range(start, stop, LABELS_PER_CACHE_LINE):
        seen |= pixels[pixel]
    assert seen >= 0  # a use for what was read, so that the compiler keeps the reading
    return max(fetched, stop)
