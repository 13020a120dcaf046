"""Where tiles overlap, both find the same cells. Of two that overlap, the larger is kept."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from mdss.arrays import Floats, Ints, Mask
from mdss.cells.outlines import areas_and_centroids
from mdss.cells.table import Cells, Outlines
from mdss.jit import kernel
from mdss.watershed.tiles import Box

# Two cells are one if they share more than this much of the smaller.
SHARED_AREA = 0.1


@dataclass(frozen=True)
class TileCells:
    """A tile's cells while its neighbours may yet remove some."""

    box: Box
    cells: Cells
    outlines: Outlines
    bounds: Floats  # left, top, right and bottom of each outline
    areas: Floats
    kept: Mask

    @classmethod
    def of(cls, box: Box, cells: Cells) -> Self:
        outlines = cells.boundaries or cells.nuclei or Outlines.blank(0)
        bounds, areas = _bounds(outlines.points, outlines.offsets), areas_and_centroids(outlines)[0]
        return cls(box, cells, outlines, bounds, areas, np.ones(len(cells), np.bool_))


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


def _meet(boxes: Floats | Ints, box: Box) -> Mask:
    left, top, right, bottom = boxes.T
    return np.asarray((left < box[2]) & (top < box[3]) & (right > box[0]) & (bottom > box[1]))


def _remove_doubles(first: TileCells, second: TileCells) -> None:
    if not _meet(np.array(first.box), second.box):
        return
    ours = np.flatnonzero(first.kept & _meet(first.bounds, second.box))
    theirs = np.flatnonzero(second.kept & _meet(second.bounds, first.box))
    _remove_smaller(
        (
            first.outlines.points,
            first.outlines.offsets,
            first.bounds,
            first.areas,
            first.kept,
            ours,
        ),
        (
            second.outlines.points,
            second.outlines.offsets,
            second.bounds,
            second.areas,
            second.kept,
            theirs,
        ),
    )


@kernel
def _remove_smaller(first, second) -> None:
    points, offsets, bounds, areas, kept, ours = first
    its_points, its_offsets, its_bounds, its_areas, its_kept, theirs = second
    for a in ours:
        for b in theirs:
            width = min(bounds[a, 2], its_bounds[b, 2]) - max(bounds[a, 0], its_bounds[b, 0])
            height = min(bounds[a, 3], its_bounds[b, 3]) - max(bounds[a, 1], its_bounds[b, 1])
            allowed = SHARED_AREA * min(areas[a], its_areas[b])
            if max(width, 0) * height <= allowed or not (kept[a] and its_kept[b]):
                continue
            ring, its_ring = (
                points[offsets[a] : offsets[a + 1]],
                its_points[its_offsets[b] : its_offsets[b + 1]],
            )
            if shared_area(ring, its_ring) > allowed:
                if areas[a] < its_areas[b]:
                    kept[a] = False
                else:
                    its_kept[b] = False


@kernel
def shared_area(first: Floats, second: Floats) -> float:
    """The area that two simple polygons have in common.

    A polygon is the signed sum of the trapezoids under its edges, so its overlap with another is the
    signed sum of the overlaps of their trapezoids: the area under the lower of each pair of edges.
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
