"""The Laplacian of a Gaussian, signed so that nuclei are positive."""

import math

import numpy as np

from mdss.arrays import Floats
from mdss.jit import kernel
from mdss.watershed.images import Levels, blank

# The Gaussian ends where it has fallen to 0.0002 of its peak.
CUTOFF_SIGMAS = math.sqrt(-2 * math.log(0.0002))


def laplacian_of_gaussian(image: Levels, sigma: float) -> Floats:
    reach = math.ceil(CUTOFF_SIGMAS * sigma)
    weights = np.exp(-0.5 * (np.arange(reach + 1) / sigma) ** 2)
    weights /= 2 * weights.sum() - weights[0]
    laplacian = blank(image, np.float32)
    _laplacian_of_gaussian(image, weights.astype(np.float32), laplacian)
    return laplacian


@kernel
def _laplacian_of_gaussian(image: Levels, weights: Floats, laplacian: Floats) -> None:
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
        middle, row = blurred[y % 3], laplacian[y, 1:]
        for x in range(width):
            around = (middle[x] + middle[x + 2]) + (above[x] + below[x])
            row[x] = np.float32(4) * middle[x + 1] - around


@kernel
def _blur_down(image: Levels, y: int, weights: Floats, padded: Floats) -> None:
    """Blur row y with the rows around it, and repeat the result's ends into the padding."""
    last, reach = image.shape[0] - 2, len(weights) - 1
    row, middle = padded[reach:-reach], image[y, 1:]
    for x in range(len(row)):
        row[x] = weights[0] * np.float32(middle[x])
    for dy in range(1, reach + 1):
        above, below, weight = image[max(y - dy, 1), 1:], image[min(y + dy, last), 1:], weights[dy]
        for x in range(len(row)):
            row[x] += weight * np.float32(above[x] + below[x])
    padded[:reach], padded[-reach:] = row[0], row[-1]


@kernel
def _blur_across(padded: Floats, weights: Floats, framed: Floats) -> None:
    reach = len(weights) - 1
    row, middle = framed[1:-1], padded[reach:]
    for x in range(len(row)):
        row[x] = weights[0] * middle[x]
    for dx in range(1, reach + 1):
        left, right, weight = padded[reach - dx :], padded[reach + dx :], weights[dx]
        for x in range(len(row)):
            row[x] += weight * (left[x] + right[x])
    framed[0], framed[-1] = row[0], row[-1]
