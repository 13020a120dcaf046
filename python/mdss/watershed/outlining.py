"""The outline and the shape measurements of every labelled object of a tile."""

import math

import numpy as np

from mdss.arrays import Floats, Ints
from mdss.cells.measurements import SHAPE
from mdss.cells.table import Outlines
from mdss.jit import kernel
from mdss.watershed.images import Labels
from mdss.watershed.shapes import measure_shape
from mdss.watershed.tracing import average_alternate, keep_corners, respace, simplify, trace


def outline_objects(
    labels: Labels, count: int, *, smooth: bool, downsample: float, mpp: float
) -> tuple[Outlines, dict[str, Floats]]:
    """Outlines in working pixels, and shapes in micrometres. `mpp` is the working image's."""
    firsts, areas = _survey_objects(labels, count)
    # The simplified outline keeps within half the root of the downsample, in slide pixels.
    height = math.sqrt(downsample) / 2 / downsample
    points, lengths, shapes = _outline_each(labels, firsts, areas, smooth, height)
    shapes *= mpp**2, mpp, 1, mpp, mpp, 1
    return Outlines.from_lengths(points, lengths), dict(zip(SHAPE, shapes.T, strict=True))


@kernel
def _survey_objects(labels: Labels, count: int) -> tuple[Ints, Ints]:
    pixels = labels.ravel()
    firsts, runs = np.zeros(count + 1, np.int64), np.zeros(count + 1, np.int64)
    for pixel in range(len(pixels) - 1, 0, -1):
        if pixels[pixel] > 0:
            firsts[pixels[pixel]] = pixel
            runs[pixels[pixel]] += 1
    return firsts[1:], runs[1:]


@kernel
def _outline_each(labels: Labels, firsts: Ints, areas: Ints, smooth: bool, height: float):
    longest = 4 * areas.max() + 64
    traced, averaged, ring = np.empty((longest, 2)), np.empty((longest, 2)), np.empty((longest, 2))
    triangles = np.empty(longest)
    points, filled = np.empty((32 * len(firsts), 2)), 0
    lengths, shapes = np.empty(len(firsts), np.int64), np.empty((len(firsts), 6))
    for cell in range(len(firsts)):
        count = trace(labels, firsts[cell], traced)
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
