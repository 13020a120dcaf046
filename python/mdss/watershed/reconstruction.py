"""Greyscale reconstruction by dilation, 8-connected.

Pixels are raised towards their neighbours until nothing changes. That visits a pixel about ten
times, but with vector instructions and within the cache, which is far faster than any queue.
"""

import numpy as np

from mdss.arrays import Mask
from mdss.jit import kernel
from mdss.watershed.images import Levels

# Rows are raised in segments of this many pixels, and only where something nearby has changed.
SEGMENT = 128
# This many rows fit in the cache, so they are settled before the next ones.
BAND = 64
# Columns of zeros on either side, for the neighbours of a row's ends.
MARGIN = 2


def reconstruct(marker: Levels, ceiling: Levels) -> Levels:
    """Spread the marker's values as far as they go without rising above the ceiling."""
    width = marker.shape[1]
    padding = (0, 0), (MARGIN, MARGIN + -width % SEGMENT)
    image = np.pad(marker, padding)
    _settle(image, np.pad(ceiling, padding))
    return image[:, MARGIN : MARGIN + width]


@kernel
def _settle(image: Levels, ceiling: Levels) -> None:
    height, width = image.shape
    stale = np.ones((height, width // SEGMENT + 2), np.bool_)
    tops = np.arange(1, height - 1, BAND)
    changed = True
    while changed:
        changed = False
        for top in tops:
            first, last = top, min(top + BAND, height - 1) - 1
            while _sweep(image, ceiling, stale, first, last):
                first, last, changed = last, first, True
        tops = tops[::-1].copy()


@kernel
def _sweep(image: Levels, ceiling: Levels, stale: Mask, first: int, last: int) -> bool:
    """Raise the stale segments from the first row to the last. Tells whether any pixel rose."""
    pixels, limits, width = image.ravel(), ceiling.ravel(), np.uint64(image.shape[1])
    raised = np.empty(SEGMENT, np.uint16)
    step, changed = 1 if last > first else -1, False
    for y in range(first, last + step, step):
        for segment in range(1, stale.shape[1] - 1):
            if not stale[y, segment]:
                continue
            stale[y, segment] = False
            start = np.uint64(y * image.shape[1] + MARGIN + (segment - 1) * SEGMENT)
            rise = np.uint16(0)
            for i in range(np.uint64(SEGMENT)):
                raised[i] = _highest_reaching(pixels, limits, start + i, width)
                rise = max(rise, np.uint16(raised[i] - pixels[start + i]))
            if not rise:
                continue
            changed = True
            left, right = (
                raised[0] > pixels[start],
                raised[-1] > pixels[start + np.uint64(SEGMENT - 1)],
            )
            for row in range(y - 1, y + 2):
                stale[row, segment - 1] |= left
                stale[row, segment] = True
                stale[row, segment + 1] |= right
            for i in range(np.uint64(SEGMENT)):
                pixels[start + i] = raised[i]
    return changed


@kernel
def _highest_reaching(pixels: Levels, limits: Levels, at: np.uint64, width: np.uint64) -> np.uint16:
    """A sweep carries values far up or down but not sideways, so look two columns each way."""
    one, two = np.uint64(1), np.uint64(2)

    def column(x: np.uint64) -> np.uint16:
        return np.uint16(max(pixels[x - width], pixels[x], pixels[x + width]))

    left = max(column(at - one), min(column(at - two), limits[at - one]))
    right = max(column(at + one), min(column(at + two), limits[at + one]))
    return np.uint16(min(max(left, column(at), right), limits[at]))
