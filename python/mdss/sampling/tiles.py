"""The tile mask: which tiles are kept, and why the others are not."""

from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray

from mdss.arrays import Floats, Ints, Mask
from mdss.sampling.patches import HALF_PATCH, PatchRules

KEPT = ""
NO_CELLS = "no cells"
TOO_WHITE = "too much white"
TOO_MANY_OTHER = "too many other cells"
NO_SEQUENCE = "too few usable patches"

# A smaller fragment, in patch areas, would get a whole tile's votes for next to no tissue.
CRUMB_PATCHES = 4


@dataclass(frozen=True)
class Tiles:
    """Every tile of the grid, row by row."""

    boxes: Ints  # (n, 4) in steps: left, top, right, bottom
    cells: Ints
    white: Floats  # share of the grid square's pixels; NaN where there are no cells
    other: Floats  # share of its cells
    reasons: NDArray[np.object_]
    fitted: Mask

    @property
    def kept(self) -> Mask:
        return np.asarray(self.reasons == KEPT)


def mask_tiles(rules: PatchRules) -> Tiles:
    grid, content, limits = rules.grid, rules.content, rules.grid.settings
    size = grid.tile_steps
    corners = np.indices(grid.shape).reshape(2, -1).T[:, ::-1] * size
    others = content.other.count(corners, size)
    cells = others + content.tumor_or_immune.count(corners, size)
    pixels = (limits.tile_patches * limits.patch_pixels) ** 2
    white = np.where(cells, content.white_pixels.count(corners, size) / pixels, np.nan)
    other = np.where(cells, others / np.maximum(cells, 1), np.nan)
    reasons = np.select(
        [cells == 0, white > limits.tile_max_white, other > limits.tile_max_other],
        [NO_CELLS, TOO_WHITE, TOO_MANY_OTHER],
        KEPT,
    ).astype(object)
    boxes = np.hstack([corners, corners + size])
    tiles = Tiles(boxes, cells, white, other, reasons, np.zeros(len(boxes), bool))
    _fit_lost_fragments(tiles, rules)
    return tiles


def _fit_lost_fragments(tiles: Tiles, rules: PatchRules) -> None:
    """Give tiles to each fragment that has lost all of its own, the largest fragment first."""
    grid = rules.grid
    squares = shapely.STRtree(shapely.box(*(tiles.boxes * grid.step_px).T))
    only_too_white = (tiles.reasons == TOO_WHITE) & (tiles.other <= grid.settings.tile_max_other)
    kept = tiles.kept
    for fragment in sorted(shapely.get_parts(rules.region), key=shapely.area, reverse=True):
        if fragment.area < CRUMB_PATCHES * grid.patch_px**2 and kept.any():
            return
        own = squares.query(fragment, predicate="intersects")
        if kept[own].any():
            continue
        for tile in own[only_too_white[own]]:
            box = _box_of_usable_patches(tiles.boxes[tile], fragment, rules)
            if box is not None:
                tiles.boxes[tile], tiles.reasons[tile] = box, KEPT
                tiles.fitted[tile] = kept[tile] = True


def _box_of_usable_patches(
    square: Ints, fragment: shapely.Geometry, rules: PatchRules
) -> Ints | None:
    """The part of a grid square that the fragment's allowed patches cover, if there are any."""
    left, top, right, bottom = square
    centres = rules.allowed(np.mgrid[left:right, top:bottom].reshape(2, -1).T)
    centres = centres[shapely.contains_xy(fragment, *(centres * rules.grid.step_px).T)]
    if not len(centres):
        return None
    low, high = centres.min(axis=0) - HALF_PATCH, centres.max(axis=0) + HALF_PATCH
    return np.concatenate([np.maximum(low, square[:2]), np.minimum(high, square[2:])])
