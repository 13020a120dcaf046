"""Exact Euclidean distances, for the short ranges that occur between cells."""

import numpy as np

from mdss.arrays import Mask
from mdss.jit import kernel
from mdss.watershed.images import Labels, Levels, blank


def squared_distances(mask: Mask, target: bool, limit: int) -> Labels:
    """The squared distance to the nearest pixel that equals `target`, or `limit` squared if less."""
    vertical, squares = blank(mask, np.uint16), blank(mask, np.int32)
    _distances_in_columns(mask, target, limit, vertical)
    _combine_columns(vertical, limit, squares)
    return squares


@kernel
def _distances_in_columns(mask: Mask, target: bool, limit: int, vertical: Levels) -> None:
    height, width = mask.shape
    vertical[0] = vertical[-1] = limit
    for y in range(1, height - 1):
        pixels, above, row = mask[y], vertical[y - 1], vertical[y]
        for x in range(width):
            step = min(np.uint16(above[x] + 1), np.uint16(limit))
            row[x] = np.uint16(0) if pixels[x] == target else step
    for y in range(height - 2, 0, -1):
        below, row = vertical[y + 1], vertical[y]
        for x in range(width):
            row[x] = min(row[x], np.uint16(below[x] + 1))


@kernel
def _combine_columns(vertical: Levels, limit: int, squares: Labels) -> None:
    """Try ever farther columns for a whole row at once, until none can be nearer."""
    width = vertical.shape[1] - 2
    padded = np.full(width + 2 * limit, limit**2, np.int32)
    middle = padded[limit:]
    for y in range(1, vertical.shape[0] - 1):
        distances, row = vertical[y, 1:], squares[y, 1:]
        for x in range(width):
            middle[x] = row[x] = distances[x] * distances[x]
        for dx in range(1, limit):
            left, right, farthest = padded[limit - dx :], padded[limit + dx :], np.int32(0)
            for x in range(width):
                row[x] = min(row[x], np.int32(min(left[x], right[x]) + dx * dx))
                farthest = max(farthest, row[x])
            if farthest <= (dx + 1) ** 2:
                break
