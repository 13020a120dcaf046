"""A tile's pixels at the working resolution, sampled as QuPath samples them."""

import math

import numpy as np

from mdss.arrays import Ints, Rgb
from mdss.jit import kernel
from mdss.slides.slide import Slide
from mdss.watershed.tiles import Box

# Sample positions are whole numbers of this fraction of a pixel.
SUBPIXELS = 256
# The most slide pixels read at once, which bounds the memory where the pyramid lacks a level.
BLOCK_PIXELS = 4_000_000


def read_working_image(slide: Slide, box: Box, downsample: float) -> Rgb:
    left, top, right, bottom = box
    if downsample == 1:
        return np.ascontiguousarray(slide.read_level(0, left, top, right - left, bottom - top))
    level = slide.level_for(downsample)
    columns = _sample_positions(left, right, slide.width, downsample, slide.downsamples[level])
    rows = _sample_positions(top, bottom, slide.height, downsample, slide.downsamples[level])
    image = np.empty((len(rows), len(columns), 3), np.uint8)
    x, width = _span(columns)
    count = min(len(rows), math.ceil(width * _span(rows)[1] / BLOCK_PIXELS))
    for band, out in zip(np.array_split(rows, count), np.array_split(image, count), strict=True):
        y, height = _span(band)
        block = np.ascontiguousarray(slide.read_level(level, x, y, width, height))
        _sample_bilinear(block, band - y * SUBPIXELS, columns - x * SUBPIXELS, out)
    return image


def _sample_positions(start: int, stop: int, size: int, downsample: float, scale: float) -> Ints:
    """Where the working pixels' centres lie along one axis of a level, in subpixels."""
    count = max(1, math.floor((stop - start) / downsample + 0.5))
    centres = (start + (np.arange(count) + 0.5) * downsample) / scale - 0.5
    last = max(0, round(size / scale) - 1)
    return np.asarray(np.floor(np.clip(centres, 0, last) * SUBPIXELS + 1e-6), np.int64)


def _span(positions: Ints) -> tuple[int, int]:
    """The first pixel, and the number of pixels, that these samples draw on."""
    first = int(positions[0]) // SUBPIXELS
    return first, int(positions[-1]) // SUBPIXELS + 2 - first


@kernel
def _sample_bilinear(block: Rgb, rows: Ints, columns: Ints, out: Rgb) -> None:
    lines = block.reshape(len(block), -1)
    between, blended = np.empty(lines.shape[1], np.uint16), np.empty(lines.shape[1] - 3, np.uint8)
    firsts, weights = (columns // SUBPIXELS * 3).astype(np.uint32), columns % SUBPIXELS
    # At a whole downsample all samples lie alike between their pixels, so rows blend at once.
    alike = (weights == weights[0]).all()
    for y in range(len(rows)):
        above, below = lines[rows[y] // SUBPIXELS], lines[rows[y] // SUBPIXELS + 1]
        down, across, line = rows[y] % SUBPIXELS, weights[0], out[y].ravel()
        for i in range(len(between)):
            between[i] = above[i] * (SUBPIXELS - down) + below[i] * down
        if alike:
            for i in range(len(blended)):
                blended[i] = _blend(between[i], between[i + 3], across)
            for x in range(len(firsts)):
                for channel in range(3):
                    line[3 * x + channel] = blended[firsts[x] + channel]
        else:
            for x in range(len(firsts)):
                for channel in range(3):
                    i = firsts[x] + channel
                    line[3 * x + channel] = _blend(between[i], between[i + 3], weights[x])


@kernel
def _blend(left: int, right: int, across: int) -> np.uint32:
    return np.uint32(left * (SUBPIXELS - across) + right * across + SUBPIXELS**2 // 2) >> 16
