"""The geometry of outlines: areas, centroids, shapely polygons and repair."""

import numpy as np
import shapely
from numpy.typing import NDArray

from mdss.arrays import Floats, Ints, Mask
from mdss.cells.table import Outlines
from mdss.jit import kernel

Geometries = NDArray[np.object_]

# QuPath keeps coordinates to a hundredth of a pixel, and so do mdss's files.
STEPS_PER_PIXEL = 100
# Past this many corners GEOS's indexed test is faster than trying every pair of edges.
MAX_PAIRWISE_CORNERS = 200


def to_steps(points: Floats) -> NDArray[np.int32]:
    return np.rint(points * STEPS_PER_PIXEL).astype(np.int32)


def to_polygons(outlines: Outlines) -> Geometries:
    """One shapely polygon a ring; None for a ring of fewer than three points."""
    whole = outlines.lengths >= 3
    rings = outlines.take(whole)
    owners = np.repeat(np.arange(whole.sum()), rings.lengths)
    polygons = np.full(len(whole), None, object)
    if whole.any():
        polygons[whole] = shapely.polygons(shapely.linearrings(rings.points, indices=owners))
    return polygons


def from_polygons(polygons: Geometries) -> Outlines:
    """The outer ring of each polygon; an empty ring for None."""
    rings = shapely.get_exterior_ring(polygons)
    closed = shapely.get_num_coordinates(rings)
    points = np.delete(shapely.get_coordinates(rings), np.cumsum(closed)[closed > 0] - 1, axis=0)
    return Outlines.from_lengths(points, np.maximum(closed - 1, 0))


def areas_and_centroids(outlines: Outlines) -> tuple[Floats, Floats]:
    """Square pixels, and (n, 2) centroids. A ring without area has its first point, or NaN."""
    return _areas_and_centroids(outlines.points, outlines.offsets)


def valid_outlines(outlines: Outlines) -> Outlines:
    """Round to the files' precision and repair the rings that then cross or touch themselves.

    A repaired ring is the outside of its largest piece. One without any area becomes empty.
    """
    steps = to_steps(outlines.points)
    rounded = Outlines(steps / STEPS_PER_PIXEL, outlines.offsets)
    doubtful = np.flatnonzero(~_surely_simple(steps, outlines.offsets))
    if not len(doubtful):
        return rounded
    polygons = to_polygons(rounded.take(doubtful))
    broken = ~shapely.is_valid(polygons)
    polygons[broken] = _largest_pieces(polygons[broken])
    count = len(rounded.lengths)
    order = np.arange(count)
    order[doubtful] = count + np.arange(len(doubtful))
    return Outlines.concatenate([rounded, from_polygons(polygons)]).take(order)


def _largest_pieces(polygons: Geometries) -> Geometries:
    mended = shapely.make_valid(polygons, method="structure", keep_collapsed=False)
    snapped = shapely.set_precision(mended, 1 / STEPS_PER_PIXEL)
    pieces, owners = shapely.get_parts(snapped, return_index=True)
    by_size = np.argsort(shapely.area(pieces), kind="stable")
    largest = np.full(len(polygons), None, object)
    largest[owners[by_size]] = pieces[by_size]
    return largest


@kernel
def signed_area(ring: Floats) -> float:
    total = 0.0
    for i in range(1, len(ring) - 1):
        total += _turn(ring, 0, i, i + 1)
    return total / 2


@kernel
def _turn(ring: Floats | Ints, a: int, b: int, c: int) -> float:
    """Twice the signed area of the triangle of three corners."""
    x, y = float(ring[a, 0]), float(ring[a, 1])
    return float((ring[b, 0] - x) * (ring[c, 1] - y) - (ring[b, 1] - y) * (ring[c, 0] - x))


@kernel
def _areas_and_centroids(points: Floats, offsets: Ints) -> tuple[Floats, Floats]:
    areas = np.zeros(len(offsets) - 1)
    centroids = np.full((len(areas), 2), np.nan)
    for cell in range(len(areas)):
        ring = points[offsets[cell] : offsets[cell + 1]]
        total = x = y = 0.0
        for i in range(1, len(ring) - 1):
            weight = _turn(ring, 0, i, i + 1)
            total += weight
            x += weight * (ring[i, 0] + ring[i + 1, 0] - 2 * ring[0, 0])
            y += weight * (ring[i, 1] + ring[i + 1, 1] - 2 * ring[0, 1])
        areas[cell] = abs(total) / 2
        if len(ring):
            scale = 1 / (3 * total) if abs(total) > 1e-9 else 0.0
            centroids[cell, 0] = ring[0, 0] + x * scale
            centroids[cell, 1] = ring[0, 1] + y * scale
    return areas, centroids


@kernel
def _surely_simple(steps: Ints, offsets: Ints) -> Mask:
    """Which rings need no closer look. On whole numbers both tests are exact."""
    simple = np.ones(len(offsets) - 1, np.bool_)
    for cell in range(len(simple)):
        ring = steps[offsets[cell] : offsets[cell + 1]]
        if len(ring):
            simple[cell] = len(ring) > 2 and (_is_star(ring) or _edges_stay_apart(ring))
    return simple


@kernel
def _is_star(ring: Ints) -> bool:
    """Whether the ring goes once round its middle without turning back, as most cells do."""
    middle_x = middle_y = 0
    for i in range(len(ring)):
        middle_x += ring[i, 0]
        middle_y += ring[i, 1]
    middle_x, middle_y = middle_x // len(ring), middle_y // len(ring)
    left = right = laps = 0
    last_x, last_y = ring[-1, 0] - middle_x, ring[-1, 1] - middle_y
    for i in range(len(ring)):
        x, y = ring[i, 0] - middle_x, ring[i, 1] - middle_y
        left += last_x * y > last_y * x
        right += last_x * y < last_y * x
        laps += (last_y < 0) & (y >= 0)
        last_x, last_y = x, y
    return laps == 1 and max(left, right) == len(ring)


@kernel
def _edges_stay_apart(ring: Ints) -> bool:
    count = len(ring)
    if count < 4 or count > MAX_PAIRWISE_CORNERS:
        return False
    for a in range(count - 2):
        b = a + 1
        for c in range(a + 2, count - (a == 0)):
            d = c + 1 if c + 1 < count else 0
            if _turn(ring, a, b, c) * _turn(ring, a, b, d) > 0:
                continue
            if _turn(ring, c, d, a) * _turn(ring, c, d, b) > 0:
                continue
            if _spans_meet(ring[:, 0], a, b, c, d) and _spans_meet(ring[:, 1], a, b, c, d):
                return False
    return True


@kernel
def _spans_meet(values: Ints, a: int, b: int, c: int, d: int) -> bool:
    low = max(min(values[a], values[b]), min(values[c], values[d]))
    return bool(low <= min(max(values[a], values[b]), max(values[c], values[d])))
