"""The outline and the shape measurements of every labelled object of a tile."""

import math
from collections.abc import Sequence

import numpy as np

from mdss.arrays import Floats, Ints
from mdss.cells.measurements import SHAPE
from mdss.cells.table import Outlines
from mdss.jit import kernel
from mdss.watershed.images import Labels
from mdss.watershed.runs import Runs
from mdss.watershed.shapes import measure_shape
from mdss.watershed.tracing import average_alternate, keep_corners, respace, simplify, trace


def outline_objects(
    labels: Labels, parts: Sequence[Runs], *, smooth: bool, downsample: float, mpp: float
) -> tuple[Outlines, dict[str, Floats]]:
    """Outlines in working pixels, and shapes in micrometres. `mpp` is the working image's."""
    firsts = np.full(parts[0].count, labels.size, np.uint32)
    for part in parts:
        np.minimum.at(firsts, part.owners, part.starts)
    # No outline has more corners than four a pixel.
    longest = 4 * int(np.sum([part.areas() for part in parts], axis=0).max()) + 64
    # The simplified outline keeps within half the root of the downsample, in slide pixels.
    height = math.sqrt(downsample) / 2 / downsample
    points, lengths, shapes = _outline_each(labels, firsts, longest, smooth, height)
    shapes *= mpp**2, mpp, 1, mpp, mpp, 1
    return Outlines.from_lengths(points, lengths), dict(zip(SHAPE, shapes.T, strict=True))


@kernel
def _outline_each(labels: Labels, firsts: Ints, longest: int, smooth: bool, height: float):
    traced, averaged, ring = np.empty((longest, 2)), np.empty((longest, 2)), np.empty((longest, 2))
    triangles = np.empty(longest)
    points, filled = np.empty((32 * len(firsts), 2)), 0
    lengths, shapes = np.empty(len(firsts), np.int64), np.empty((len(firsts), 6))
    for cell in range(len(firsts)):
        count = trace(labels, np.int64(firsts[cell]), traced)
        if smooth:
            count = average_alternate(traced, count, averaged)
            count = respace(averaged, count, min(2.0, 0.1 * count), ring)
        else:
            count = keep_corners(traced, count, ring)
        measure_shape(ring, count, traced, averaged, shapes[cell])
        if smooth:
            count = simplify(ring, count, height, triangles)
        if filled + count > len(points):
            points = np.concatenate((points, np.empty((filled + count, 2))))
        for i in range(count):
            points[filled + i, 0], points[filled + i, 1] = ring[i, 0], ring[i, 1]
        lengths[cell], filled = count, filled + count
    return points[:filled], lengths, shapes
