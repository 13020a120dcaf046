"""From a labelled object to its outline. A ring is an (n, 2) array of x and y, left open.

These run once a cell, so they write into arrays that the caller reuses, and return a point count.
"""

import math

import numpy as np

from mdss.arrays import Floats
from mdss.jit import kernel
from mdss.watershed.images import Labels

# East, south, west, north: a turn to the right is one place on.
DX, DY = (1, 0, -1, 0), (0, 1, 0, -1)


@kernel
def trace(labels: Labels, first: int, ring: Floats) -> int:
    """Every pixel corner round the object whose first pixel in reading order is given, clockwise.

    Smoothing depends on where the ring starts. QuPath's starts at the foot of the first edge down.
    """
    pixels, width = labels.ravel(), labels.shape[1]
    label, corner = pixels[first], first  # a corner has the index of the pixel to its lower right
    while pixels[corner] == label:
        corner += 1
    corner += width
    while pixels[corner - 1] == label and pixels[corner] != label:
        corner += width
    steps, ahead_right = (1, width, -1, -width), (0, -1, -width - 1, -width)
    x, y = corner % width - 1, corner // width - 1
    start, heading, count = corner, 1, 0
    while True:
        ring[count, 0], ring[count, 1] = x, y
        count += 1
        right = pixels[np.uint64(corner + ahead_right[heading])] == label
        left = pixels[np.uint64(corner + ahead_right[(heading - 1) & 3])] == label
        heading = (heading + 1 - right - (right & left)) & 3
        corner, x, y = corner + steps[heading], x + DX[heading], y + DY[heading]
        if corner == start and heading == 1:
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
def simplify(ring: Floats, count: int, height: float, areas: Floats) -> int:
    """Drop, in place, the point with the least triangle until that triangle is too high."""
    least = max(3, count // 100)
    for i in range(count):
        areas[i] = _triangle(ring, i, count)
    while count > least:
        point = np.argmin(areas[:count])
        before, after = (point + count - 1) % count, (point + 1) % count
        base = (ring[after, 0] - ring[before, 0]) ** 2 + (ring[after, 1] - ring[before, 1]) ** 2
        if areas[point] ** 2 > height**2 * base:
            break
        count -= 1
        for i in range(point, count):
            ring[i, 0], ring[i, 1], areas[i] = ring[i + 1, 0], ring[i + 1, 1], areas[i + 1]
        for i in ((point + count - 1) % count, point % count):
            areas[i] = _triangle(ring, i, count)
    return count


@kernel
def _triangle(ring: Floats, point: int, count: int) -> float:
    """Twice the area of the triangle that a point makes with its neighbours."""
    before, after = point - 1 if point else count - 1, point + 1 if point + 1 < count else 0
    x, y = ring[point, 0], ring[point, 1]
    return abs(
        (ring[before, 0] - x) * (ring[after, 1] - y) - (ring[before, 1] - y) * (ring[after, 0] - x)
    )
