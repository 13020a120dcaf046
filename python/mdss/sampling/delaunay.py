"""The short edges of a Delaunay triangulation, found without building the rest of it.

Two points are Delaunay neighbours when some circle through both holds no other point. For a short
edge the few points nearby nearly always settle that, at a tenth of the cost of a triangulation.
"""

import math

import numpy as np

from mdss.arrays import Floats, Ints
from mdss.jit import kernel

# Bins grow beyond the radius where needed to keep their table in proportion to the points.
MOST_BINS_PER_POINT = 4


def short_edges(points: Floats, classes: Ints, radius: float) -> Ints:
    """Pairs (edges, 2) of one class, nearer than `radius`, in the triangulation of all points.

    Points of a negative class join nothing, but stand in the way of others. Where points share a
    circle, so that several triangulations are valid, the edges of all of them count.
    """
    if not len(points):
        return np.empty((0, 2), np.int64)
    points = points - points.min(axis=0)
    extent = points.max(axis=0) + radius
    side = max(radius, math.sqrt(extent.prod() / (MOST_BINS_PER_POINT * len(points))))
    points = points / side
    cols, rows = (extent / side).astype(np.int64) + 1
    bins = points[:, 1].astype(np.int64) * cols + points[:, 0].astype(np.int64)
    order = np.argsort(bins)
    starts = np.concatenate([[0], np.bincount(bins, minlength=rows * cols).cumsum()])
    x, y = points[order, 0], points[order, 1]
    edges = _edges(x, y, classes[order].astype(np.int8), starts, cols, radius / side)
    return order[edges]


@kernel
def _edges(x: Floats, y: Floats, classes: Ints, starts: Ints, cols: int, radius: float) -> Ints:
    """The points are sorted by bins of side 1, and bin i begins at `starts[i]`."""
    rows = (len(starts) - 1) // cols
    ends = []
    for a in range(len(x)):
        if classes[a] < 0:
            continue
        left, right = max(int(x[a]) - 1, 0), min(int(x[a]) + 2, cols)
        for row in range(int(y[a]), min(int(y[a]) + 2, rows)):
            for b in range(max(a + 1, starts[row * cols + left]), starts[row * cols + right]):
                near = (x[a] - x[b]) ** 2 + (y[a] - y[b]) ** 2 < radius**2
                if (
                    near
                    and classes[a] == classes[b]
                    and _has_empty_circle(a, b, x, y, starts, cols)
                ):
                    ends.append(a)
                    ends.append(b)
    return np.array(ends).reshape(-1, 2)


@kernel
def _has_empty_circle(a: int, b: int, x: Floats, y: Floats, starts: Ints, cols: int) -> bool:
    """Circles through a and b have their centres at `middle + t * normal`.

    Each other point bounds t from one side. Search ever further from the middle, until the bounds
    cross or the smallest circle that they leave has been searched whole.
    """
    rows = (len(starts) - 1) // cols
    middle_x, middle_y = (x[a] + x[b]) / 2, (y[a] + y[b]) / 2
    normal_x, normal_y = y[a] - y[b], x[b] - x[a]
    length = math.hypot(normal_x, normal_y)
    low, high = -math.inf, math.inf
    reach = length / 2
    while True:
        left, right = int(max(middle_x - reach, 0)), int(min(middle_x + reach + 1, cols))
        for row in range(int(max(middle_y - reach, 0)), int(min(middle_y + reach + 1, rows))):
            for c in range(starts[row * cols + left], starts[row * cols + right]):
                power = (x[c] - x[a]) * (x[c] - x[b]) + (y[c] - y[a]) * (y[c] - y[b])
                side = 2 * ((x[c] - x[a]) * normal_x + (y[c] - y[a]) * normal_y)
                if side > 0:
                    high = min(high, power / side)
                elif side < 0:
                    low = max(low, power / side)
                if low > high or (side == 0 and power < 0):
                    return False
        t = abs(min(max(0.0, low), high))
        needed = min(length * (t + math.sqrt(t * t + 0.25)), max(rows, cols))
        if reach >= needed:
            return True
        reach = min(2 * reach, needed)
