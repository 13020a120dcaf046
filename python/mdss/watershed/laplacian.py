"""The Laplacian of a Gaussian, signed so that nuclei are positive.

Only the order of its positive values matters, so it is kept as a 16-bit height: 0 where it is not
positive, else its square root, which keeps the finest steps for the low values of most pixels.
"""

import math

import numpy as np

from mdss.arrays import Floats
from mdss.jit import kernel
from mdss.watershed.images import TOP_LEVEL, Levels, blank

# The Gaussian ends where it has fallen to 0.0002 of its peak.
CUTOFF_SIGMAS = math.sqrt(-2 * math.log(0.0002))
# Adding several weights in one pass over a row saves loading and storing the sums.
TAPS = 4


def laplacian_heights(image: Levels, sigma: float) -> Levels:
    reach = max(1, math.ceil(CUTOFF_SIGMAS * sigma))
    weights = np.exp(-0.5 * (np.arange(reach + 1) / sigma) ** 2)
    weights = np.pad(weights / (2 * weights.sum() - weights[0]), (0, (1 - reach) % TAPS))
    heights = blank(image, np.uint16)
    _laplacian_heights(image, weights.astype(np.float32), height_of(1, sigma), heights)
    return heights


def height_of(laplacian: float, sigma: float) -> float:
    """The height that stands for a Laplacian, in levels. Only at an image's edge, where the
    repeated pixels make a spot endless, can one reach the top of the scale."""
    greatest = TOP_LEVEL * min(4.1, 1.1 / sigma**2)
    return TOP_LEVEL * math.sqrt(laplacian / greatest)


@kernel
def _laplacian_heights(image: Levels, weights: Floats, scale: float, heights: Levels) -> None:
    """Only three blurred rows exist at a time, so they stay in the processor's cache."""
    last, width = image.shape[0] - 2, image.shape[1] - 2
    blurred = np.empty((3, width + 2), np.float32)
    padded = np.empty(width + 2 * (len(weights) - 1), np.float32)
    for y in range(last + 1):
        if y < last:
            _blur_down(image, y + 1, weights, padded)
            _blur_across(padded, weights, blurred[(y + 1) % 3])
        if y == 0:
            continue
        above, below = blurred[max(y - 1, 1) % 3, 1:], blurred[min(y + 1, last) % 3, 1:]
        middle, row = blurred[y % 3], heights[y, 1:]
        for x in range(width):
            around = (middle[x] + middle[x + 2]) + (above[x] + below[x])
            laplacian = max(np.float32(4) * middle[x + 1] - around, np.float32(0))
            height = np.int32(np.ceil(np.sqrt(laplacian) * np.float32(scale)))
            row[x] = min(height, np.int32(TOP_LEVEL))


@kernel
def _blur_down(image: Levels, y: int, weights: Floats, padded: Floats) -> None:
    """Blur row y with the rows around it, and repeat the result's ends into the padding."""
    last, reach = image.shape[0] - 2, len(weights) - 1
    row, middle = padded[reach:-reach], image[y, 1:]
    above, below = image[max(y - 1, 1), 1:], image[min(y + 1, last), 1:]
    for x in range(len(row)):
        row[x] = weights[0] * np.float32(middle[x]) + weights[1] * np.float32(
            np.int32(above[x] + below[x])
        )
    for first in range(2, reach + 1, TAPS):
        for x in range(len(row)):
            total = row[x]
            for tap in range(TAPS):
                dy = first + tap
                pair = image[max(y - dy, 1), x + 1] + image[min(y + dy, last), x + 1]
                total += weights[dy] * np.float32(np.int32(pair))
            row[x] = total
    padded[:reach], padded[-reach:] = row[0], row[-1]


@kernel
def _blur_across(padded: Floats, weights: Floats, framed: Floats) -> None:
    reach = len(weights) - 1
    row, middle = framed[1:-1], padded[reach - 1 :]
    for x in range(len(row)):
        row[x] = weights[0] * middle[x + 1] + weights[1] * (middle[x] + middle[x + 2])
    for first in range(2, reach + 1, TAPS):
        left, right, four = (
            padded[reach - first - TAPS + 1 :],
            padded[reach + first :],
            weights[first:],
        )
        for x in range(len(row)):
            total = row[x]
            for tap in range(TAPS):
                total += four[tap] * (left[x + TAPS - 1 - tap] + right[x + tap])
            row[x] = total
    framed[0], framed[-1] = row[0], row[-1]
