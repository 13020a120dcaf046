"""QuPath's grid of overlapping tiles. The background estimate is not local, so the grid matters."""

import math
from dataclasses import dataclass

import shapely
from shapely.geometry.base import BaseGeometry

Box = tuple[int, int, int, int]  # left, top, right, bottom

# In working pixels: the size that tiles aim at, and the largest region that is left whole.
TILE_PX, WHOLE_PX = 2048, 3072
# Tiles grow by twice this and the cell expansion, so that a cell cut by one is whole in the next.
NUCLEUS_REACH_UM = 10


@dataclass(frozen=True)
class Tile:
    box: Box
    region: BaseGeometry | None  # the part of the box to analyse; None for all of it
    core: Box  # where cells are too far from a cut to be shaped by it


def plan_tiles(
    region: BaseGeometry, downsample: float, mpp: float, expansion_um: float
) -> list[Tile]:
    """The tiles that hold some of the region, in reading order."""
    if not region.area:
        return []
    left, top, right, bottom = region.bounds
    if max(right - left, bottom - top) <= WHOLE_PX * downsample:
        return [_tile_around(region, _box_around(region))]
    overlap = int(2 * (NUCLEUS_REACH_UM + expansion_um) / mpp)
    tiles, rim = [], overlap // 2
    for y0, y1 in _cut_axis(top, bottom, int(TILE_PX * downsample), overlap):
        row = _clip(region, left, y0, right, y1)
        for x0, x1 in _cut_axis(left, right, int(TILE_PX * downsample), overlap):
            part = _clip(row, x0, y0, x1, y1)
            if part.area:
                tiles.append(_tile_around(part, (x0 + rim, y0 + rim, x1 - rim, y1 - rim)))
    return tiles


def _cut_axis(start: float, stop: float, size: int, overlap: int) -> list[tuple[int, int]]:
    count = math.ceil((stop - start) / size)
    step = math.ceil((stop - start) / count)
    first = int((start + stop - count * step) / 2)  # the grid is centred on the region
    edges = range(first, first + count * step, step)
    return [(edge - overlap, edge + step + overlap) for edge in edges]


def _clip(region: BaseGeometry, *box: float) -> BaseGeometry:
    """The region's area within the box, less the lines and points where it only touches the box."""
    parts = shapely.get_parts(region.intersection(shapely.box(*box)))
    return shapely.multipolygons(parts[shapely.area(parts) > 0])


def _box_around(region: BaseGeometry) -> Box:
    left, top, right, bottom = region.bounds
    return math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom)


def _tile_around(region: BaseGeometry, core: Box) -> Tile:
    box = _box_around(region)
    return Tile(box, None if region.area == shapely.box(*box).area else region, core)
