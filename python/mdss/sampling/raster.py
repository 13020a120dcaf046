"""Decode a slide's tissue once, at the network's resolution, into blocks one patch wide."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import shapely

from mdss.arrays import Ints, Mask, Rgb
from mdss.cells.table import Cells
from mdss.jit import kernel
from mdss.parallel import map_in_threads, progress
from mdss.sampling.grid import Grid
from mdss.sampling.mapped import writing_array
from mdss.settings.sampling import STEPS_PER_PATCH
from mdss.slides.colours import whiten_unscanned
from mdss.slides.slide import Slide

# Scanners render glass at about 235 to 245, for which the paper's white level is meant.
USUAL_GLASS = 235.0
# Blocks in one read. In a band this low, the slide's cache spares decoding any tile twice.
WINDOW_ROWS, WINDOW_COLUMNS = 5, 20

Window = tuple[slice, slice]


def write_raster(
    path: Path,
    slide: Slide,
    grid: Grid,
    cells: Cells,
    region: shapely.Geometry,
    *,
    glass: float,
    workers: int,
) -> tuple[Ints, Ints]:
    """Store the blocks that patches can reach.

    Returns each block's place in the file, and the white pixels in each square of the lattice.
    What is not read counts as white.
    """
    size = grid.settings.patch_pixels
    step = size // STEPS_PER_PATCH
    white_sum = int(3 * grid.settings.white_level * min(1.0, glass / USUAL_GLASS))
    stored = _blocks_in_reach(grid, region)
    places = np.full(stored.shape, -1, np.int32)
    white = np.full(np.multiply(stored.shape, STEPS_PER_PATCH), step**2, np.uint16)

    def read(window: Window) -> Rgb:
        rows, cols = window
        high, wide = stored[window].shape
        x, y = cols.start * grid.patch_px, rows.start * grid.patch_px
        rgb = slide.read(x, y, wide * size, high * size, grid.settings.patch_um / size)
        whiten_unscanned(rgb)
        squares = tuple(slice(s.start * STEPS_PER_PATCH, s.stop * STEPS_PER_PATCH) for s in window)
        white[squares] = _count_white(np.ascontiguousarray(rgb), step, white_sum)
        return rgb.reshape(high, size, wide, size, 3).swapaxes(1, 2)[stored[window]]

    windows = list(_windows(stored | _blocks_of_tiles_with(cells, grid)))
    parts = progress(map_in_threads(read, windows, workers), "Sampling", len(windows))
    with writing_array(path, (int(stored.sum()), size, size, 3), "u1") as file:
        written = 0
        for window, blocks in zip(windows, parts, strict=True):
            places[window][stored[window]] = written + np.arange(len(blocks))
            written += len(blocks)
            file.write(np.ascontiguousarray(blocks).data)
    return places, white


def _blocks_in_reach(grid: Grid, region: shapely.Geometry) -> Mask:
    """The blocks that a patch centred in the region can overlap."""
    rows, cols = np.multiply(grid.shape, grid.settings.tile_patches)
    size = grid.patch_px
    left = np.arange(cols) * size
    reached = np.zeros((rows, cols), bool)
    for row in range(rows):
        top = row * size
        boxes = shapely.box(left - size / 2, top - size / 2, left + 1.5 * size, top + 1.5 * size)
        reached[row] = shapely.intersects(region, boxes) & (left < grid.width) & (top < grid.height)
    return reached


def _blocks_of_tiles_with(cells: Cells, grid: Grid) -> Mask:
    """A tile's white share counts all its pixels, also those outside the region."""
    occupied = np.zeros(grid.shape, bool)
    occupied.flat[grid.tile_numbers(cells.x, cells.y)] = True
    return occupied.repeat(grid.settings.tile_patches, 0).repeat(grid.settings.tile_patches, 1)


def _windows(wanted: Mask) -> Iterator[Window]:
    """Disjoint boxes of blocks that cover the wanted ones, sweeping the slide in low bands."""
    for top in range(0, len(wanted), WINDOW_ROWS):
        band = wanted[top : top + WINDOW_ROWS].any(axis=0)
        runs = np.flatnonzero(np.diff(band, prepend=False, append=False)).reshape(-1, 2)
        for start, stop in runs.tolist():
            for left in range(start, stop, WINDOW_COLUMNS):
                yield slice(top, top + WINDOW_ROWS), slice(left, min(left + WINDOW_COLUMNS, stop))


@kernel
def _count_white(rgb: Rgb, step: int, white_sum: int) -> Ints:
    """In each square of `step` pixels, count those whose R + G + B is above `white_sum`."""
    height, width = rgb.shape[:2]
    counts = np.empty((height // step, width // step), np.uint16)
    columns = np.empty(width, np.uint16)
    for row in range(height // step):
        columns[:] = 0
        for y in range(row * step, (row + 1) * step):
            line = rgb[y].ravel()
            for x in range(width):
                columns[x] += np.int32(line[3 * x]) + line[3 * x + 1] + line[3 * x + 2] > white_sum
        for col in range(width // step):
            counts[row, col] = columns[col * step : (col + 1) * step].sum()
    return counts
