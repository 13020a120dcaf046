"""From a slide and its cells to the tile mask, the patch sequences and the regional features."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from mdss.arrays import Ints
from mdss.cells.table import Cells
from mdss.errors import SlideError
from mdss.sampling.counting import Content
from mdss.sampling.features import FEATURE_NAMES, tile_features
from mdss.sampling.grid import Grid
from mdss.sampling.mapped import writing_array
from mdss.sampling.patches import HALF_PATCH, PatchRules, draw_sequences
from mdss.sampling.raster import USUAL_GLASS, write_raster
from mdss.sampling.sampled import (
    PATCHES,
    RASTER,
    SEQUENCES,
    TILES,
    Columns,
    SampledSlide,
    write_columns,
)
from mdss.sampling.tiles import NO_SEQUENCE, Tiles, mask_tiles
from mdss.settings.sampling import STEPS_PER_PATCH, FeatureSettings, SamplingSettings
from mdss.slides.slide import Slide

# Some ten times as many as packed lymphocytes. Finding neighbours among more would take hours.
MOST_CELLS_PER_UM2 = 0.5


@dataclass(frozen=True)
class SamplingSummary:
    tiles: int  # that hold cells
    kept: int
    sequences: int
    fitted: int  # kept tiles that were fitted to a thin fragment
    reason: str | None  # why there are no sequences


def sample_slide(
    slide: Slide,
    cells: Cells,
    region: shapely.Geometry,
    out: Path,
    *,
    name: str,
    glass: float = USUAL_GLASS,
    avoid: shapely.Geometry | None = None,
    sampling: SamplingSettings,
    features: FeatureSettings,
    workers: int = 1,
) -> SamplingSummary:
    """Write the sampling files into `out`, also when there are no sequences.

    `cells` are those of `region`, in which all patches are centred. No patch touches `avoid`.
    `glass` is the mean of R, G and B where the slide is empty.
    """
    grid = Grid(slide.width, slide.height, slide.mpp, sampling)
    _require_distinct(cells, grid, name)
    shapely.prepare([region, avoid])
    blocks, white = write_raster(
        out / RASTER, slide, grid, cells, region, glass=glass, workers=workers
    )
    rules = PatchRules(grid, Content(grid, white, cells), region, avoid)
    tiles = mask_tiles(rules)
    owners, centres = _draw_all(tiles, rules, name)
    _write_places(out / PATCHES, centres, blocks, sampling)
    _write_sequences(out / SEQUENCES, owners, centres, grid, name)
    _write_tiles(out / TILES, _tile_columns(tiles, grid), cells, grid, features)
    return SamplingSummary(
        tiles=int((tiles.cells > 0).sum()),
        kept=int(tiles.kept.sum()),
        sequences=len(centres),
        fitted=int((tiles.fitted & tiles.kept).sum()),
        reason=None if len(centres) else _why_no_sequences(tiles),
    )


def update_features(folder: Path, out: Path, cells: Cells, features: FeatureSettings) -> None:
    """Write into `out` the tiles.parquet that `folder` would have under other feature settings."""
    sampled = SampledSlide(folder)
    _write_tiles(out / TILES, sampled.tile_table(), cells, sampled.grid, features)


def _require_distinct(cells: Cells, grid: Grid, name: str) -> None:
    row, col = grid.squares(cells.x, cells.y)
    most = np.unique(row << 32 | col, return_counts=True)[1].max(initial=0)
    step_um = grid.step_px * grid.mpp
    if most > MOST_CELLS_PER_UM2 * step_um**2:
        raise SlideError(
            f"{name}: {most} cells lie within one square of {step_um:g} um; "
            "check that their coordinates are in pixels, and that none is listed many times"
        )


def _draw_all(tiles: Tiles, rules: PatchRules, name: str) -> tuple[Ints, Ints]:
    """Each sequence's tile number and patch centres. Drops the tiles that yield none."""
    owners: list[int] = []
    sequences: list[Ints] = []
    for tile in np.flatnonzero(tiles.kept).tolist():
        middle = tiles.boxes[tile].reshape(2, 2).mean(axis=0)
        drawn = draw_sequences(rules, middle, name, *divmod(tile, rules.grid.shape[1]))
        if not len(drawn):
            tiles.reasons[tile] = NO_SEQUENCE
        owners += [tile] * len(drawn)
        sequences.extend(drawn)
    length = rules.grid.settings.sequence_length
    return np.array(owners, np.int32), np.array(sequences, np.int64).reshape(-1, length, 2)


def _why_no_sequences(tiles: Tiles) -> str:
    reasons, counts = np.unique(tiles.reasons[tiles.cells > 0], return_counts=True)
    if not len(reasons):
        return "no sequences: the analysed region holds no cells"
    causes = ", ".join(f"{n} for {reason}" for reason, n in zip(reasons, counts, strict=True))
    return f"no sequences: every tile with cells was dropped ({causes})"


def _write_places(path: Path, centres: Ints, blocks: Ints, sampling: SamplingSettings) -> None:
    """Where each patch lies in the raster."""
    (left, top), offsets = np.divmod(np.moveaxis(centres - HALF_PATCH, -1, 0), STEPS_PER_PATCH)
    right, bottom = left + (offsets[0] > 0), top + (offsets[1] > 0)
    x, y = offsets * (sampling.patch_pixels // STEPS_PER_PATCH)
    quarters = [blocks[row, col] for row in (top, bottom) for col in (left, right)]
    places = np.stack([y, x, *quarters], axis=-1).astype("<i4")
    with writing_array(path, places.shape, "<i4") as file:
        file.write(places.tobytes())


def _write_sequences(path: Path, owners: Ints, centres: Ints, grid: Grid, name: str) -> None:
    length = grid.settings.sequence_length
    row, col = np.divmod(owners.repeat(length), grid.shape[1])
    x, y = centres.reshape(-1, 2).T * grid.step_px
    sequence = np.arange(len(owners), dtype=np.int32).repeat(length)
    write_columns(
        path,
        {"sequence": sequence, "row": row, "col": col, "x": x, "y": y},
        name=name,
        width=grid.width,
        height=grid.height,
        mpp=grid.mpp,
        sampling=grid.settings.model_dump(),
    )


def _tile_columns(tiles: Tiles, grid: Grid) -> Columns:
    row, col = np.indices(grid.shape, np.int32).reshape(2, -1)
    left, top, right, bottom = tiles.boxes.T * grid.step_px
    return {
        "row": row,
        "col": col,
        "x": left,
        "y": top,
        "width": right - left,
        "height": bottom - top,
        "kept": tiles.kept,
        "reason": tiles.reasons,
        "fitted": tiles.fitted,
        "cells": tiles.cells,
        "white_share": tiles.white,
        "other_share": tiles.other,
    }


def _write_tiles(
    path: Path, columns: Columns, cells: Cells, grid: Grid, features: FeatureSettings
) -> None:
    (values,) = tile_features(cells, grid, columns["kept"], [features])
    named = dict(zip(FEATURE_NAMES, values.T, strict=True))
    write_columns(path, columns | named, features=features.model_dump())
