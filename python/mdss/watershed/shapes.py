"""The six shape measurements of a clockwise ring, in pixels."""

import math

import numpy as np

from mdss.arrays import Floats
from mdss.jit import kernel


@kernel
def measure_shape(ring: Floats, count: int, scratch: Floats, hull: Floats, out: Floats) -> None:
    """Area, perimeter, circularity, greatest and least caliper, eccentricity."""
    area, eccentricity = _area_and_eccentricity(ring, count)
    perimeter = 0.0
    for i in range(count):
        before = i - 1 if i else count - 1
        perimeter += math.sqrt(
            (ring[i, 0] - ring[before, 0]) ** 2 + (ring[i, 1] - ring[before, 1]) ** 2
        )
    out[0], out[1], out[2] = area, perimeter, min(1.0, 4 * math.pi * area / perimeter**2)
    out[3], out[4] = _calipers(hull, _convex_hull(ring, count, scratch, hull))
    out[5] = eccentricity


@kernel
def _area_and_eccentricity(ring: Floats, count: int) -> tuple[float, float]:
    """Of the pixels whose centres lie in the ring.

    Where an edge crosses a row, the pixels to its left are added if it runs down, else taken away.
    """
    left, top = math.floor(ring[0, 0]), math.floor(ring[0, 1])  # small numbers keep sums exact
    area = sum_x = sum_y = sum_xx = sum_xy = sum_yy = 0.0
    for i in range(count):
        before = i - 1 if i else count - 1
        x0, y0 = ring[before, 0] - left, ring[before, 1] - top
        x1, y1 = ring[i, 0] - left, ring[i, 1] - top
        slope, sign = (x1 - x0) / (y1 - y0), 1.0 if y1 > y0 else -1.0
        for y in range(math.floor(min(y0, y1) + 0.5), math.floor(max(y0, y1) + 0.5)):
            n = np.floor(x0 + (y + 0.5 - y0) * slope + 0.5)
            pixels = sign * n
            area += pixels
            sum_x += pixels * (n - 1) / 2
            sum_xx += pixels * (n - 1) * (2 * n - 1) / 6
            sum_y += pixels * y
            sum_xy += pixels * y * (n - 1) / 2
            sum_yy += pixels * y * y
    x, y = sum_x / area, sum_y / area
    xx, yy = sum_xx / area - x * x + 1 / 12, sum_yy / area - y * y + 1 / 12
    spread = math.sqrt((xx - yy) ** 2 + 4 * (sum_xy / area - x * y) ** 2)
    return area, math.sqrt(2 * spread / (xx + yy + spread))


@kernel
def _convex_hull(ring: Floats, count: int, ordered: Floats, hull: Floats) -> int:
    for i in range(count):
        x, y = ring[i, 0], ring[i, 1]
        while i > 0 and (ordered[i - 1, 1], ordered[i - 1, 0]) > (y, x):
            ordered[i, 0], ordered[i, 1] = ordered[i - 1, 0], ordered[i - 1, 1]
            i -= 1
        ordered[i, 0], ordered[i, 1] = x, y
    size, floor = 0, 1
    for step in range(2 * count - 1):
        i = step if step < count else 2 * count - 2 - step
        if step == count:
            floor = size
        x, y = ordered[i, 0], ordered[i, 1]
        while size > floor and _turn(hull, size - 2, size - 1, x, y) <= 1e-9:
            size -= 1
        hull[size, 0], hull[size, 1] = x, y
        size += 1
    return size - 1


@kernel
def _turn(ring, a, b, x, y):
    return (ring[b, 0] - ring[a, 0]) * (y - ring[a, 1]) - (ring[b, 1] - ring[a, 1]) * (
        x - ring[a, 0]
    )


@kernel
def _calipers(hull: Floats, count: int) -> tuple[float, float]:
    """Turn a pair of calipers round the hull, with one jaw along each edge in turn."""
    greatest, least, far = 0.0, np.inf, 1
    for i in range(count):
        height = _turn(hull, i, i + 1, hull[far, 0], hull[far, 1])
        while True:
            greatest = max(
                greatest, (hull[far, 0] - hull[i, 0]) ** 2 + (hull[far, 1] - hull[i, 1]) ** 2
            )
            following = _turn(hull, i, i + 1, hull[far + 1, 0], hull[far + 1, 1])
            if following <= height:
                break
            height, far = following, far + 1 if far + 1 < count else 0
        greatest = max(
            greatest, (hull[far + 1, 0] - hull[i, 0]) ** 2 + (hull[far + 1, 1] - hull[i, 1]) ** 2
        )
        least = min(
            least,
            height**2 / ((hull[i + 1, 0] - hull[i, 0]) ** 2 + (hull[i + 1, 1] - hull[i, 1]) ** 2),
        )
    return math.sqrt(greatest), math.sqrt(least)
