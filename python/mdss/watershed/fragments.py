"""Fragments of nuclei: the basins of the Laplacian that are dark enough."""

import numpy as np

from mdss.arrays import Floats, Mask
from mdss.jit import kernel
from mdss.watershed.flood import flood
from mdss.watershed.images import Labels, Levels, blank

# The flood takes heights in this many ranks, spaced by their square roots so that low ground, where
# most pixels lie, is finely divided.
RANKS = 4096


def label_fragments(laplacian: Floats, least_peak: float) -> tuple[Labels, int]:
    """Flood the positive pixels from their peaks. Returns the labels, and how many there are."""
    labels = blank(laplacian, np.int32)
    count = _rank_and_seed(laplacian, float(laplacian.max()), least_peak, labels)
    flood(labels, RANKS)
    return labels, count


def keep_dark_fragments(
    labels: Labels, count: int, image: Levels, threshold: float, excluded: Mask | None
) -> Mask:
    """The fragments whose mean is above the threshold, and that miss the excluded pixels."""
    keep = _sum_excess(labels, count, image, threshold) > 0
    if excluded is not None:
        keep[labels[excluded].clip(0)] = False
    keep[0] = False
    mask = blank(labels, np.bool_)
    _select(labels, keep, mask)
    return mask


@kernel
def _rank_and_seed(laplacian: Floats, highest: float, least_peak: float, labels: Labels) -> int:
    height, width = laplacian.shape
    scale, count = np.float32((RANKS - 1) / np.sqrt(highest)), 0
    peaks = np.empty(max(width - 4, 0), np.bool_)
    for y in range(1, height - 1):
        values, row = laplacian[y], labels[y]
        for x in range(width):
            row[x] = np.int32(np.sqrt(values[x]) * scale) - RANKS if values[x] > 0 else 0
        if y == 1 or y == height - 2:
            continue
        above, middle, below = laplacian[y - 1, 1:], laplacian[y, 1:], laplacian[y + 1, 1:]
        for x in range(len(peaks)):
            value = middle[x + 1]
            # Of equal neighbours the first in reading order is the peak.
            earlier = max(above[x], above[x + 1], above[x + 2], middle[x])
            later = max(middle[x + 2], below[x], below[x + 1], below[x + 2], np.float32(least_peak))
            peaks[x] = (value > earlier) & (value >= later)
        for x in range(len(peaks)):
            if peaks[x]:
                count += 1
                row[x + 2] = count
    return count


@kernel
def _sum_excess(labels: Labels, count: int, image: Levels, threshold: float) -> Floats:
    owners, values, sums = labels.ravel(), image.ravel(), np.zeros(count + 1)
    for pixel in range(len(owners)):
        if owners[pixel] > 0:
            sums[owners[pixel]] += values[pixel] - threshold
    return sums


@kernel
def _select(labels: Labels, keep: Mask, mask: Mask) -> None:
    owners, pixels = labels.ravel(), mask.ravel()
    for pixel in range(len(owners)):
        pixels[pixel] = keep[np.uint32(max(owners[pixel], 0))]
