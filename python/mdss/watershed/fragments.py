"""Fragments of nuclei: the hills of the Laplacian that are dark enough."""

import numpy as np

from mdss.arrays import Mask
from mdss.jit import kernel
from mdss.watershed.flood import flood
from mdss.watershed.images import Levels, blank
from mdss.watershed.runs import Batches, find_components, list_pixels

# The flood takes heights in this many ranks. More would move about one pixel in ten thousand.
RANKS = 2048


def find_dark_fragments(
    heights: Levels, least_peak: float, image: Levels, threshold: float, excluded: Mask | None
) -> Mask:
    """Flood the positive heights from their peaks, and keep the fragments whose mean in the image
    is above the threshold and that miss the excluded pixels."""
    peaks, kept = blank(heights, np.bool_), blank(heights, np.bool_)
    _mark_peaks(heights, least_peak, peaks)
    hills = find_components(heights > 0)
    seeded = np.bincount(hills.owners_of(np.flatnonzero(peaks)), minlength=hills.count) > 0
    barred = blank(heights, np.bool_) if excluded is None else excluded
    labels = blank(heights, np.int32)
    _flood_batches(
        hills.select(seeded).batches(),
        heights,
        int(heights.max()),
        peaks,
        labels,
        image,
        threshold,
        barred,
        kept,
    )
    return kept


@kernel
def _mark_peaks(heights: Levels, least: float, peaks: Mask) -> None:
    """Of equal neighbours the first in reading order is the peak. None is on the image's edge."""
    floor = np.uint16(np.ceil(least))
    for y in range(2, heights.shape[0] - 2):
        above, middle, below = heights[y - 1, 1:], heights[y, 1:], heights[y + 1, 1:]
        row = peaks[y, 2:-2]
        for x in range(len(row)):
            earlier = max(above[x], above[x + 1], above[x + 2], middle[x])
            later = max(middle[x + 2], below[x], below[x + 1], below[x + 2], floor)
            row[x] = (middle[x + 1] > earlier) & (middle[x + 1] >= later)


@kernel
def _flood_batches(
    batches: Batches, heights, highest, peaks, labels, image, threshold, barred, kept
) -> None:
    starts, stops, ends, most = batches
    members, queue = np.empty(most, np.uint32), np.empty(most + 1, np.uint32)
    found, sizes = np.empty(4 * most + 4, np.uint32), np.empty(RANKS + 1, np.uint32)
    first = 0
    for end in ends:
        pixels = members[: list_pixels(starts[first:end], stops[first:end], members)]
        seeds = _rank_and_seed(pixels, heights, highest, peaks, labels, sizes, found)
        count = 4 * seeds + _list_outermost(
            starts[first:end], stops[first:end], labels.shape, found[4 * seeds :]
        )
        flood(labels, sizes, found, count, queue)
        _keep_dark(pixels, labels, seeds, image, threshold, barred, kept)
        first = end


@kernel
def _rank_and_seed(pixels, heights, highest, peaks, labels, sizes, found) -> int:
    width, scale, seeds = labels.shape[1], (RANKS << 32) // (highest + 1), 0
    flat_heights, flat_peaks, flat_labels = heights.ravel(), peaks.ravel(), labels.ravel()
    sizes[:] = 0
    for pixel in pixels:
        if flat_peaks[pixel]:
            for i, step in enumerate((-width, -1, 1, width)):
                found[4 * seeds + i] = pixel + step
            seeds += 1
            flat_labels[pixel] = seeds
        else:
            rank = np.uint32(RANKS - (flat_heights[pixel] * scale >> 32))
            flat_labels[pixel] = -np.int32(rank)
            sizes[rank] += 1
    return seeds


@kernel
def _list_outermost(starts, stops, shape, found) -> int:
    height, width = shape
    count = 0
    for run in range(len(starts)):
        y, x = divmod(starts[run], np.uint32(width))
        if y == 1 or y == height - 2:
            count += list_pixels(starts[run : run + 1], stops[run : run + 1], found[count:])
            continue
        if x == 1:
            found[count], count = starts[run], count + 1
        if stops[run] == (y + 1) * width - 1:
            found[count], count = stops[run] - 1, count + 1
    return count


@kernel
def _keep_dark(pixels, labels, count, image, threshold, barred, kept) -> None:
    owners, values, flat_barred, flat_kept = (
        labels.ravel(),
        image.ravel(),
        barred.ravel(),
        kept.ravel(),
    )
    excess = np.zeros(count + 1)
    for pixel in pixels:
        excess[np.uint32(max(owners[pixel], 0))] += (
            -np.inf if flat_barred[pixel] else values[pixel] - threshold
        )
    excess[0] = 0
    for pixel in pixels:
        flat_kept[pixel] = excess[np.uint32(max(owners[pixel], 0))] > 0
