"""Exact Euclidean distances, for the short ranges that occur within and between cells."""

import numpy as np

from mdss.arrays import Mask
from mdss.jit import kernel
from mdss.watershed.images import Levels, blank

# Two squares of this still add up in 16 bits.
LONGEST = 180


def squared_distances(mask: Mask, target: bool, limit: int) -> Levels:
    """The squared distance to the nearest pixel that equals `target`, up to `limit` squared."""
    squares = blank(mask, np.uint16)
    _distances_in_columns(mask.view(np.uint8), int(target), limit, squares)
    _combine_columns(squares, limit)
    return squares


@kernel
def _distances_in_columns(mask: Mask, target: int, limit: int, vertical: Levels) -> None:
    height, width = mask.shape
    nearest = np.full(width - 2, limit, np.uint16)
    for y in range(1, height - 1):
        pixels, row = mask[y, 1:], vertical[y, 1:]
        for x in range(len(nearest)):
            step = min(np.uint16(nearest[x] + 1), np.uint16(limit))
            row[x] = nearest[x] = step * (pixels[x] != np.uint8(target))
    for y in range(height - 2, 0, -1):
        row = vertical[y, 1:]
        for x in range(len(nearest)):
            row[x] = nearest[x] = min(row[x], np.uint16(nearest[x] + 1))


@kernel
def _combine_columns(distances: Levels, limit: int) -> None:
    """Try ever farther columns for a whole row at once, until none can be nearer."""
    width = distances.shape[1] - 2
    padded = np.full(width + 2 * limit, limit**2, np.uint16)
    middle = padded[limit:]
    for y in range(1, distances.shape[0] - 1):
        row = distances[y, 1:]
        for x in range(width):
            middle[x] = row[x] = row[x] * row[x]
        for dx in range(1, limit):
            left, right, farthest = padded[limit - dx :], padded[limit + dx :], np.uint16(0)
            for x in range(width):
                square = min(row[x], np.uint16(min(left[x], right[x]) + dx * dx))
                row[x], farthest = square, max(farthest, square)
            if farthest <= (dx + 1) ** 2:
                break
