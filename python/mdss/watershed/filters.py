"""Rank filters over discs and squares."""

import math

import numpy as np

from mdss.arrays import Ints, Mask
from mdss.jit import kernel
from mdss.watershed.images import TOP_LEVEL, Levels, blank, clear_frame, unframed


def disc(radius: float) -> Ints:
    """Half the disc's height in the columns 0, 1, 2... from its centre."""
    if 1.5 <= radius < 1.75:
        radius = 1.75
    elif 2.5 <= radius < 2.85:
        radius = 2.85
    limit = math.floor(radius**2) + 1
    return np.array([math.isqrt(limit - dx**2) for dx in range(math.isqrt(limit) + 1)])


def erode_disc(image: Levels, radius: float) -> Levels:
    eroded = blank(image, np.uint16)
    _erode_disc(image, disc(radius), eroded)
    return eroded


def dilate_disc(image: Levels, radius: float) -> Levels:
    return clear_frame(~erode_disc(~image, radius))


def median_disc(image: Levels, radius: float) -> Levels:
    heights = disc(radius)
    median = blank(image, np.uint16)
    _median_disc(np.pad(unframed(image), len(heights) - 1, "edge"), heights, median)
    return median


def dilate_square(mask: Mask) -> Mask:
    dilated = blank(mask, np.bool_)
    _filter_square(mask, 1, dilated)
    return dilated


def erode_square(mask: Mask) -> Mask:
    eroded = blank(mask, np.bool_)
    _filter_square(mask, 9, eroded)
    return eroded


@kernel
def _erode_disc(image: Levels, heights: Ints, eroded: Levels) -> None:
    """A disc is a row of columns that grow towards its centre, so each extends the one before."""
    last, width, reach = image.shape[0] - 2, image.shape[1] - 2, len(heights) - 1
    padded = np.full(width + 2 * reach, TOP_LEVEL, np.uint16)
    columns = padded[reach : reach + width]
    for y in range(1, last + 1):
        row = eroded[y, 1:-1]
        row[:] = TOP_LEVEL
        columns[:] = TOP_LEVEL
        dy = 0
        for dx in range(reach, -1, -1):
            while dy <= heights[dx]:
                _lower(columns, image[max(y - dy, 1), 1:-1], image[min(y + dy, last), 1:-1])
                dy += 1
            _lower(row, padded[reach - dx :], padded[reach + dx :])


@kernel
def _lower(row: Levels, first: Levels, second: Levels) -> None:
    for x in range(len(row)):
        row[x] = min(row[x], first[x], second[x])


@kernel
def _median_disc(padded: Levels, heights: Ints, median: Levels) -> None:
    """Finds a whole row's medians bit by bit, by counting, which vectorises as sorting does not."""
    width, reach = median.shape[1] - 2, len(heights) - 1
    half = (2 * (2 * heights + 1).sum() - (2 * heights[0] + 1)) // 2
    trial, below = np.empty(width, np.uint16), np.empty(width, np.int32)
    for y in range(median.shape[0] - 2):
        row = median[y + 1, 1:-1]
        for bit in range(15, -1, -1):
            for x in range(width):
                trial[x], below[x] = row[x] | 1 << bit, 0
            for dx in range(-reach, reach + 1):
                for dy in range(-heights[abs(dx)], heights[abs(dx)] + 1):
                    shifted = padded[y + reach + dy, reach + dx :]
                    for x in range(width):
                        below[x] += shifted[x] < trial[x]
            for x in range(width):
                row[x] = trial[x] if below[x] <= half else row[x]


@kernel
def _filter_square(mask: Mask, least: int, out: Mask) -> None:
    """Set the pixels whose 3 x 3 square holds at least so many set pixels."""
    last, pixels = mask.shape[0] - 2, mask.view(np.uint8)
    counts = np.empty(mask.shape[1], np.uint8)
    for y in range(1, last + 1):
        above, middle, below = pixels[max(y - 1, 1)], pixels[y], pixels[min(y + 1, last)]
        for x in range(len(counts)):
            counts[x] = above[x] + middle[x] + below[x]
        counts[0], counts[-1] = counts[1], counts[-2]
        row = out[y, 1:-1]
        for x in range(len(row)):
            row[x] = np.uint8(counts[x] + counts[x + 1] + counts[x + 2]) >= np.uint8(least)
