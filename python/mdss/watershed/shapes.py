"""The six shape measurements of a clockwise ring, in pixels."""

import math

import numpy as np

from mdss.arrays import Floats
from mdss.jit import kernel

# A turn smaller than this is rounding error on a straight line.
STRAIGHT = 1e-7


@kernel
def measure_shape(
    ring: Floats, count: int, stepped: bool, ordered: Floats, hull: Floats
) -> tuple[float, ...]:
    """Area, perimeter, circularity, greatest and least caliper, eccentricity.

    A stepped ring follows the pixels' edges. `ordered` and `hull` are room to work in.
    """
    area, eccentricity = _area_and_eccentricity(ring, count)
    perimeter = 0.0
    for i in range(count):
        perimeter += math.sqrt(squared_length(ring, i - 1 if i else count - 1, i))
    if stepped:
        perimeter -= _corners_cut(ring, count) * (2 - math.sqrt(2))
    greatest, least = _calipers(hull, _convex_hull(ring, count, ordered, hull))
    return (
        area,
        perimeter,
        min(1.0, 4 * math.pi * area / perimeter**2),
        greatest,
        least,
        eccentricity,
    )


@kernel
def squared_length(ring: Floats, a: int, b: int) -> float:
    return float((ring[b, 0] - ring[a, 0]) ** 2 + (ring[b, 1] - ring[a, 1]) ** 2)


@kernel
def _corners_cut(ring: Floats, count: int) -> int:
    """A staircase stands for a slope, so its length is taken across its corners, though never
    across both ends of a single pixel's edge."""
    corners, cut = 0, False
    for i in range(count):
        cut = squared_length(ring, i - 1 if i else count - 1, i) > 1 or not cut
        corners += cut
    return corners


@kernel
def _area_and_eccentricity(ring: Floats, count: int) -> tuple[float, float]:
    """Of the pixels whose centres lie in the ring.

    Where an edge crosses a row, the pixels to its left are added if it runs down, else taken away.
    """
    left, top = math.floor(ring[0, 0]), math.floor(ring[0, 1])  # small numbers keep sums exact
    area = sum_x = sum_y = sum_xx = sum_xy = sum_yy = 0.0
    x1, y1 = ring[count - 1, 0] - left, ring[count - 1, 1] - top
    for i in range(count):
        x0, y0, x1, y1 = x1, y1, ring[i, 0] - left, ring[i, 1] - top
        slope, sign = (x1 - x0) / (y1 - y0), math.copysign(1.0, y1 - y0)
        y, end = np.floor(min(y0, y1) + 0.5), np.floor(max(y0, y1) + 0.5)
        while y < end:
            n = np.floor(x0 + (y + 0.5 - y0) * slope + 0.5)
            pixels = sign * n
            area += pixels
            # Each sum of x, and of its square, lacks a factor that is applied below.
            sum_x += pixels * (n - 1)
            sum_xx += pixels * (n - 1) * (2 * n - 1)
            sum_xy += pixels * (n - 1) * y
            sum_y += pixels * y
            sum_yy += pixels * y * y
            y += 1
    x, y = sum_x / 2 / area, sum_y / area
    xx, yy = sum_xx / 6 / area - x * x + 1 / 12, sum_yy / area - y * y + 1 / 12
    spread = math.sqrt((xx - yy) ** 2 + 4 * (sum_xy / 2 / area - x * y) ** 2)
    return area, math.sqrt(2 * spread / (xx + yy + spread))


@kernel
def _convex_hull(ring: Floats, count: int, ordered: Floats, hull: Floats) -> int:
    """Andrew's monotone chain. The hull comes out closed; its last point is not counted."""
    top = bottom = 0
    for i in range(count):
        top = i if ring[i, 1] < ring[top, 1] else top
        bottom = i if ring[i, 1] > ring[bottom, 1] else bottom
    hull[0, 0], hull[0, 1] = ring[top, 0], ring[top, 1]
    size = 1
    for first, last, down in ((top, bottom, 1.0), (bottom, top, -1.0)):
        shared = size
        for i in range(_sort_side(ring, count, first, last, down, ordered)):
            x, y = ordered[i, 0], ordered[i, 1]
            while size > shared and turn(hull, size - 2, size - 1, x, y) < STRAIGHT:
                size -= 1
            hull[size, 0], hull[size, 1] = x, y
            size += 1
    return size - 1


@kernel
def _sort_side(
    ring: Floats, count: int, first: int, last: int, down: float, ordered: Floats
) -> int:
    """The points after `first` up to `last`, by height. They come almost in order."""
    size = (last - first) % count
    for i in range(size):
        point = first + 1 + i - (count if first + 1 + i >= count else 0)
        x, y, place = ring[point, 0], ring[point, 1], i
        while place and (ordered[place - 1, 1] - y) * down > 0:
            ordered[place, 0], ordered[place, 1] = ordered[place - 1, 0], ordered[place - 1, 1]
            place -= 1
        ordered[place, 0], ordered[place, 1] = x, y
    return size


@kernel
def turn(ring: Floats, a: int, b: int, x: float, y: float) -> float:
    along_x, along_y = ring[b, 0] - ring[a, 0], ring[b, 1] - ring[a, 1]
    return float(along_x * (y - ring[a, 1]) - along_y * (x - ring[a, 0]))


@kernel
def _calipers(hull: Floats, count: int) -> tuple[float, float]:
    """Turn a pair of calipers round the hull, with one jaw along each edge in turn."""
    greatest, least, far = 0.0, np.inf, 1
    for i in range(count):
        height = turn(hull, i, i + 1, hull[far, 0], hull[far, 1])
        while True:
            greatest = max(greatest, squared_length(hull, i, far), squared_length(hull, i, far + 1))
            following = turn(hull, i, i + 1, hull[far + 1, 0], hull[far + 1, 1])
            if not following > height:
                break
            height, far = following, far + 1 if far + 1 < count else 0
        least = min(least, height**2 / squared_length(hull, i, i + 1))
    return math.sqrt(greatest), math.sqrt(least)
