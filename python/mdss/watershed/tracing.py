"""From a labelled object to its outline. A ring is an (n, 2) array of x and y, left open.

These run once a cell, so they write into arrays that the caller reuses, and return a point count.
"""

import math

import numpy as np

from mdss.arrays import Floats, Ints
from mdss.jit import kernel
from mdss.watershed.images import Labels
from mdss.watershed.shapes import squared_length, turn

POINT_BITS, DROPPED = 2**22 - 1, 2**63 - 1


@kernel
def trace(labels: Labels, first: int, ring: Floats) -> int:
    """Every pixel corner round the object whose first pixel in reading order is given, clockwise.

    Smoothing depends on where the ring starts. QuPath's starts at the foot of the first edge down.
    """
    pixels, width = labels.ravel(), labels.shape[1]
    label, inside = pixels[first], first
    while pixels[inside + 1] == label:
        inside += 1
    while pixels[inside + width] == label and pixels[inside + width + 1] != label:
        inside += width
    # The walk has just passed the pixel `inside` on its right, going by `step`. `out` is its left.
    start, step, out = inside, width, 1
    x, y, count = inside % width, inside // width, 0
    while True:
        ring[count, 0], ring[count, 1] = x, y
        count += 1
        # Each of the three moves is 1 or 0, and products choose between them without a branch.
        ahead = int(pixels[np.uint64(inside + step)] == label)
        left = ahead & int(pixels[np.uint64(inside + step + out)] == label)
        straight, turning = ahead - left, left + ahead - 1
        inside += ahead * step + left * out
        step, out = straight * step + turning * out, straight * out - turning * step
        x, y = x + (step == 1) - (step == -1), y + (step == width) - (step == -width)
        if (inside == start) & (step == width):
            return count


@kernel
def keep_corners(ring: Floats, count: int, out: Floats) -> int:
    """Drop the points of a traced ring that lie along its straight edges."""
    kept = 0
    for i in range(count):
        after, before = (i + 1) % count, (i + count - 1) % count
        if ring[after, 0] != ring[before, 0] and ring[after, 1] != ring[before, 1]:
            out[kept, 0], out[kept, 1] = ring[i, 0], ring[i, 1]
            kept += 1
    return kept


@kernel
def average_alternate(ring: Floats, count: int, out: Floats) -> int:
    """Every second point of a traced ring, averaged with its neighbours.

    QuPath's ring ends on its first point again, which thus counts twice at either end.
    """
    last = count // 2
    for axis in range(2):
        out[0, axis] = (2 * ring[0, axis] + ring[1, axis]) / 3
        for i in range(1, last):
            out[i, axis] = (ring[2 * i - 1, axis] + ring[2 * i, axis] + ring[2 * i + 1, axis]) / 3
        out[last, axis] = (2 * ring[0, axis] + ring[count - 1, axis]) / 3
    return last + 1


@kernel
def respace(ring: Floats, count: int, spacing: float, out: Floats) -> int:
    """Walk round the ring, placing each point at a straight-line distance from the one before."""
    x, y = ring[0, 0], ring[0, 1]
    out[0, 0], out[0, 1] = x, y
    placed = 1
    for i in range(count):
        after = i + 1 if i + 1 < count else 0
        from_x, from_y, to_x, to_y = ring[i, 0], ring[i, 1], ring[after, 0], ring[after, 1]
        length = math.sqrt((to_x - from_x) ** 2 + (to_y - from_y) ** 2)
        along_x, along_y = (to_x - from_x) / length, (to_y - from_y) / length
        while (to_x - x) ** 2 + (to_y - y) ** 2 >= spacing**2 and length > 0:
            aside = (x - from_x) * along_y - (y - from_y) * along_x
            ahead = math.sqrt(max(spacing**2 - aside**2, 0.0))
            x, y = x + ahead * along_x - aside * along_y, y + ahead * along_y + aside * along_x
            out[placed, 0], out[placed, 1] = x, y
            placed += 1
    return placed


@kernel
def simplify(ring: Floats, count: int, height: float, room: Ints) -> int:
    """Drop, in place, the point with the least triangle until that triangle is too high."""
    before, after, keys = room[0], room[1], room[2]
    for i in range(count):
        before[i], after[i] = i - 1 if i else count - 1, i + 1 if i + 1 < count else 0
        keys[i] = _key(ring, before[i], i, after[i])
    for _ in range(count - max(3, count // 100)):
        least = DROPPED
        for i in range(count):
            least = min(least, keys[i])
        point = least & POINT_BITS
        a, b = before[point], after[point]
        if _triangle(ring, a, point, b) ** 2 > height**2 * squared_length(ring, a, b):
            break
        after[a], before[b], keys[point] = b, a, DROPPED
        keys[a], keys[b] = _key(ring, before[a], a, b), _key(ring, a, b, after[b])
    kept = 0
    for i in range(count):
        ring[kept, 0], ring[kept, 1] = ring[i, 0], ring[i, 1]
        kept += keys[i] != DROPPED
    return kept


@kernel
def _key(ring: Floats, before: int, point: int, after: int) -> int:
    """A triangle's area with its point in the low bits: the least key tells both, in one pass."""
    return int(_triangle(ring, before, point, after) * 2.0**42) & ~POINT_BITS | point


@kernel
def _triangle(ring: Floats, before: int, point: int, after: int) -> float:
    return abs(turn(ring, before, point, ring[after, 0], ring[after, 1]))
