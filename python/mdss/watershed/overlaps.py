"""Where tiles overlap, both find the same cells. Of two that overlap, one is kept.

QuPath keeps the larger. But a cell beside a tile's cut grows into the place of neighbours that the
tile cannot see, and would then remove them. So here a cell of a tile's core goes first.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from mdss.arrays import Floats, Ints, Mask
from mdss.cells.outlines import areas_and_centroids
from mdss.cells.table import Cells, Outlines
from mdss.jit import kernel
from mdss.watershed.tiles import Box, Tile

# Two cells are one if they share more than this much of the smaller.
SHARED_AREA = 0.1
ABOVE_ANY_AREA = 1e9


@dataclass(frozen=True)
class TileCells:
    """A tile's cells while its neighbours may yet remove some."""

    box: Box
    cells: Cells
    outlines: Outlines
    bounds: Floats  # left, top, right and bottom of each outline
    areas: Floats
    merits: Floats  # the area, raised above any other for the cells of the core
    kept: Mask

    @classmethod
    def of(cls, tile: Tile, cells: Cells) -> Self:
        outlines = cells.boundaries or cells.nuclei or Outlines.blank(0)
        bounds, areas = _bounds(outlines.points, outlines.offsets), areas_and_centroids(outlines)[0]
        in_core = ((bounds[:, :2] >= tile.core[:2]) & (bounds[:, 2:] <= tile.core[2:])).all(axis=1)
        merits = areas + in_core * ABOVE_ANY_AREA
        return cls(tile.box, cells, outlines, bounds, areas, merits, np.ones(len(cells), np.bool_))


def resolve_overlaps(found: Iterable[TileCells], boxes: Sequence[Box]) -> Iterator[Cells]:
    """Yield each tile's cells once its last neighbour has come, so about a row of tiles is held."""
    corners = np.array(boxes)
    held: deque[tuple[TileCells, int]] = deque()
    for index, tile in enumerate(found):
        for earlier, _ in held:
            _remove_doubles(earlier, tile)
        held.append((tile, int(np.flatnonzero(_meet(corners, tile.box))[-1])))
        while held and held[0][1] <= index:
            done = held.popleft()[0]
            if done.kept.any():
                yield done.cells.take(done.kept)


def _meet(boxes: Floats | Ints, box: Box | Floats) -> Mask:
    left, top, right, bottom = boxes.T
    return np.asarray((left < box[2]) & (top < box[3]) & (right > box[0]) & (bottom > box[1]))


def _remove_doubles(first: TileCells, second: TileCells) -> None:
    """The best go first, so that no cell gives way to one that is later removed itself."""
    if not _meet(np.array(first.box), second.box):
        return
    ours, theirs = _doubles(first, second)
    merits = first.merits[ours], second.merits[theirs]
    we_lose = merits[0] < merits[1]
    for pair in np.lexsort((we_lose, -np.maximum(*merits))):
        if first.kept[ours[pair]] and second.kept[theirs[pair]]:
            if we_lose[pair]:
                first.kept[ours[pair]] = False
            else:
                second.kept[theirs[pair]] = False


def _doubles(first: TileCells, second: TileCells) -> tuple[Ints, Ints]:
    """The pairs of cells, one of each tile, that share too much of their area."""
    ours = np.flatnonzero(first.kept & _meet(first.bounds, second.box))
    theirs = np.flatnonzero(second.kept & _meet(second.bounds, first.box))
    rows, columns = np.nonzero(_meet(second.bounds[theirs], first.bounds[ours].T[..., None]))
    ours, theirs = ours[rows], theirs[columns]
    a, b = first.outlines.take(ours), second.outlines.take(theirs)
    shared = shared_areas(a.points, a.offsets, b.points, b.offsets)
    double = shared > SHARED_AREA * np.minimum(first.areas[ours], second.areas[theirs])
    return ours[double], theirs[double]


@kernel
def shared_areas(points: Floats, offsets: Ints, its_points: Floats, its_offsets: Ints) -> Floats:
    """The area that each outline has in common with its counterpart."""
    areas = np.empty(len(offsets) - 1)
    for i in range(len(areas)):
        ring = points[offsets[i] : offsets[i + 1]]
        areas[i] = _shared_area(ring, its_points[its_offsets[i] : its_offsets[i + 1]])
    return areas


@kernel
def _shared_area(first: Floats, second: Floats) -> float:
    """The area that two simple polygons have in common.

    A polygon is the signed sum of the trapezoids under its edges, so its overlap with another is
    the signed sum of the trapezoids' overlaps: the area under the lower of each pair of edges.
    """
    total, base = 0.0, first[0, 1]
    for i in range(len(first)):
        ax, ay, bx, by = first[i - 1, 0], first[i - 1, 1] - base, first[i, 0], first[i, 1] - base
        for j in range(len(second)):
            cx, dx = second[j - 1, 0], second[j, 0]
            left, right = max(min(ax, bx), min(cx, dx)), min(max(ax, bx), max(cx, dx))
            if left >= right:
                continue
            cy, dy = second[j - 1, 1] - base, second[j, 1] - base
            slope, its_slope = (by - ay) / (bx - ax), (dy - cy) / (dx - cx)
            start, end = ay + (left - ax) * slope, ay + (right - ax) * slope
            # How far the first edge is above the second, at either end.
            near = start - (cy + (left - cx) * its_slope)
            far = end - (cy + (right - cx) * its_slope)
            excess = max(near, 0) + max(far, 0)
            if near * far < 0:
                excess *= excess / abs(near - far)
            area = (start + end - excess) * (right - left) / 2
            total += area if (bx > ax) == (dx > cx) else -area
    return abs(total)


@kernel
def _bounds(points: Floats, offsets: Ints) -> Floats:
    bounds = np.empty((len(offsets) - 1, 4))
    for cell in range(len(bounds)):
        for axis in range(2):
            low, high = np.inf, -np.inf
            for i in range(offsets[cell], offsets[cell + 1]):
                low, high = min(low, points[i, axis]), max(high, points[i, axis])
            bounds[cell, axis], bounds[cell, axis + 2] = low, high
    return bounds
