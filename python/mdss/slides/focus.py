"""Sharpness, judged by how much of an image's detail lies at the finest scale."""

import numpy as np

from mdss.arrays import Floats, Rgb
from mdss.jit import kernel

# The Laplacian over one pixel of 2 um, divided by that over two, as root mean squares. Whatever the
# contrast, it is 0.47 or more in sharp tissue, and about 0.37 after a blur of 1.5 um.
MIN_SHARPNESS = 0.41
# The mean squared Laplacian that JPEG and rounding give an even area.
NOISE = 16.0
# Both Laplacians are taken at the same pixels, so both leave out the rim that the wider one needs.
RIM = 2


@kernel
def _laplacians(image: Rgb, y: int, reach: int, out: Floats) -> None:
    """Along one row."""
    above, below, centre = image[y - reach, RIM:], image[y + reach, RIM:], image[y, RIM:]
    left, right = image[y, RIM - reach :], image[y, RIM + reach :]
    for x in range(len(out)):
        around = np.float32(above[x]) + np.float32(below[x])
        around += np.float32(left[x]) + np.float32(right[x])
        out[x] = around - np.float32(4) * np.float32(centre[x])


@kernel
def sharpness(image: Rgb, pool: int, rows: int, columns: int) -> Floats:
    """A score for each square of `pool` pixels. Its sum over an area in focus is positive."""
    scores = np.zeros((rows, columns), np.float32)
    width = max(0, image.shape[1] - 2 * RIM)
    fine, coarse = np.empty(width, np.float32), np.empty(width, np.float32)
    line = np.zeros(columns * pool, np.float32)
    inner = line[RIM:]
    for y in range(RIM, image.shape[0] - RIM):
        _laplacians(image, y, 1, fine)
        _laplacians(image, y, 2, coarse)
        for x in range(width):
            inner[x] = fine[x] ** 2 - (MIN_SHARPNESS * coarse[x]) ** 2 - NOISE
        row = scores[y // pool]
        for x in range(columns):
            for part in range(pool):
                row[x] += line[x * pool + part]
    return scores
