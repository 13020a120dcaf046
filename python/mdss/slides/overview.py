"""Reading a slide at low power: a thumbnail, and how much detail each of its pixels hides."""

import math
from collections.abc import Callable
from itertools import product

import numpy as np

from mdss.arrays import Mask, Rgb
from mdss.parallel import map_in_threads, progress
from mdss.slides.colours import brown_counts
from mdss.slides.filters import average_areas
from mdss.slides.focus import sharpness
from mdss.slides.slide import BLOCK_PX, Slide

# Focus is judged at about this pixel size, which a level of nearly every pyramid provides.
DETAIL_MPP, COARSEST_DETAIL_MPP = 2.0, 2.3
DETAIL_PER_PIXEL = 4
BLOCK_COLUMNS = 128

Block = tuple[slice, slice]


class Overview:
    """Arrays on one grid, of about 8 um a pixel.

    `sharpness` and `brown` sum up the finer pixels within each. `brown` counts those with pigment,
    which the thumbnail would blend with the stain around them.
    """

    def __init__(self, slide: Slide, workers: int) -> None:
        self._slide, self._workers = slide, workers
        level = slide.level_for(COARSEST_DETAIL_MPP / slide.mpp)
        own = slide.downsamples[level]
        # Whole pixels of that level, since averaging parts of pixels would itself blur.
        self.downsample = own * max(1, round(DETAIL_MPP / slide.mpp / own)) * DETAIL_PER_PIXEL
        self.mpp = self.downsample * slide.mpp
        self._block_rows = max(1, int(BLOCK_PX * own / self.downsample))
        shape = math.ceil(slide.height / self.downsample), math.ceil(slide.width / self.downsample)
        self.thumbnail = np.empty((*shape, 3), np.uint8)
        self.sharpness, self.brown = np.zeros(shape, np.float32), np.zeros(shape, np.uint8)
        # With no coarser level to give the thumbnail, one pass over the pixels gives everything.
        self._one_pass = slide.level_for(self.downsample) == level
        self._run(self._read_thumbnail, self._blocks())

    def measure_detail(self, where: Mask) -> None:
        if not self._one_pass:
            wanted = [_shrunk(block, where) for block in self._blocks() if where[block].any()]
            self._run(self._read_detail, wanted)

    def _blocks(self) -> list[Block]:
        height, width = self.sharpness.shape
        rows, columns = self._block_rows, BLOCK_COLUMNS
        return [
            (slice(top, min(top + rows, height)), slice(left, min(left + columns, width)))
            for top, left in product(range(0, height, rows), range(0, width, columns))
        ]

    def _run(self, read: Callable[[Block], object], blocks: list[Block]) -> None:
        for _ in progress(map_in_threads(read, blocks, self._workers), "Survey", len(blocks)):
            pass

    def _read(self, block: Block, zoom: int) -> Rgb:
        rows, columns = block
        x, y = columns.start * self.downsample, rows.start * self.downsample
        width, height = (columns.stop - columns.start) * zoom, (rows.stop - rows.start) * zoom
        return self._slide.read(x, y, width, height, self.mpp / zoom)

    def _read_thumbnail(self, block: Block) -> None:
        if self._one_pass:
            height, width = self.sharpness[block].shape
            detail = self._read_detail(block)
            scale = float(DETAIL_PER_PIXEL)
            self.thumbnail[block] = average_areas(detail, 0.0, 0.0, scale, width, height)
        else:
            self.thumbnail[block] = self._read(block, 1)

    def _read_detail(self, block: Block) -> Rgb:
        rgb = self._read(block, DETAIL_PER_PIXEL)
        # Past the image's edge lies white, and the step to it would pass for sharp detail.
        scale = self.downsample / DETAIL_PER_PIXEL
        height = int(self._slide.height / scale) - block[0].start * DETAIL_PER_PIXEL
        width = int(self._slide.width / scale) - block[1].start * DETAIL_PER_PIXEL
        green = rgb[:height, :width, 1].copy()
        self.sharpness[block] = sharpness(green, DETAIL_PER_PIXEL, *self.sharpness[block].shape)
        self.brown[block] = brown_counts(rgb, DETAIL_PER_PIXEL)
        return rgb


def _shrunk(block: Block, where: Mask) -> Block:
    """The smallest part of the block that holds all of `where` in it."""
    rows = block[0].start + np.flatnonzero(where[block].any(axis=1))
    columns = block[1].start + np.flatnonzero(where[block].any(axis=0))
    return slice(int(rows[0]), int(rows[-1]) + 1), slice(int(columns[0]), int(columns[-1]) + 1)
