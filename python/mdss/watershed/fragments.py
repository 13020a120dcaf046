"""Fragments of nuclei: the hills of the Laplacian that are dark enough."""

import numpy as np

from mdss.arrays import Mask
from mdss.jit import kernel
from mdss.watershed.flood import flood
from mdss.watershed.images import TOP_LEVEL, Labels, Levels, Pixels, blank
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
    barred = np.empty((0, 0), np.bool_) if excluded is None else excluded
    _flood_batches(hills.select(seeded).batches(), heights, peaks, image, threshold, barred, kept)
    return kept


@kernel
def _mark_peaks(heights: Levels, least: float, peaks: Mask) -> None:
    """Of equal neighbours the first in reading order is the peak. None is on the image's edge."""
    floor = np.uint16(min(np.ceil(least), TOP_LEVEL))
    for y in range(2, heights.shape[0] - 2):
        above, middle, below = heights[y - 1, 1:], heights[y, 1:], heights[y + 1, 1:]
        row = peaks[y, 2:-2]
        for x in range(len(row)):
            earlier = max(above[x], above[x + 1], above[x + 2], middle[x])
            later = max(middle[x + 2], below[x], below[x + 1], below[x + 2], floor)
            row[x] = (middle[x + 1] > earlier) & (middle[x + 1] >= later)


@kernel
def _flood_batches(
    batches: Batches,
    heights: Levels,
    peaks: Mask,
    image: Levels,
    threshold: float,
    barred: Mask,
    kept: Mask,
) -> None:
    """Each batch is flooded in the same few rows of labels, which thus stay in the cache."""
    starts, stops, ends, most = batches
    height, width = heights.shape
    members, queue = np.empty(most, np.uint32), np.empty(most + 1, np.uint32)
    found, sizes = np.empty(8 * most, np.uint32), np.empty(RANKS + 1, np.uint32)
    labels, first = np.zeros((0, width), np.int32), 0
    for end in ends:
        if end == first:
            continue
        top, bottom = starts[first] // width - 1, starts[end - 1] // width + 2
        if bottom - top > len(labels):
            labels = np.zeros((min(2 * (bottom - top), height), width), np.int32)
        pixels = members[: list_pixels(starts[first:end], stops[first:end], members)]
        count = _list_outermost(starts[first:end], stops[first:end], height, width, found)
        pixels -= np.uint32(top * width)
        found[:count] -= np.uint32(top * width)
        seeds = _rank_and_seed(
            pixels, heights[top:].ravel(), peaks[top:].ravel(), labels, sizes, found[count:]
        )
        flood(labels, sizes, found, count + 4 * seeds, queue)
        _keep_dark(
            pixels,
            labels.ravel(),
            seeds,
            image[top:].ravel(),
            threshold,
            barred[top:].ravel(),
            kept[top:].ravel(),
        )
        first = end


@kernel
def _list_outermost(starts: Pixels, stops: Pixels, height: int, width: int, found: Pixels) -> int:
    """QuPath queues the image's outermost pixels from the start, so many stay unlabelled."""
    count = y = 0
    for run in range(len(starts)):
        while starts[run] >= (y + 1) * width:
            y += 1
        if y == 1 or y == height - 2:
            count += list_pixels(starts[run : run + 1], stops[run : run + 1], found[count:])
        if starts[run] == y * width + 1:
            found[count], count = starts[run], count + 1
        if stops[run] == (y + 1) * width - 1:
            found[count], count = stops[run] - 1, count + 1
    return count


@kernel
def _rank_and_seed(
    pixels: Pixels, heights: Levels, peaks: Mask, labels: Labels, sizes: Pixels, found: Pixels
) -> int:
    """Label the peaks, list their neighbours and rank the rest. Returns the number of peaks."""
    flat, width, highest, seeds = labels.ravel(), labels.shape[1], 0, 0
    for pixel in pixels:
        highest = max(highest, heights[pixel])
    scale = (RANKS << 32) // (highest + 1)
    sizes[:] = 0
    for pixel in pixels:
        if peaks[pixel]:
            for i, step in enumerate((-width, -1, 1, width)):
                found[4 * seeds + i] = pixel + step
            seeds += 1
            flat[pixel] = seeds
        else:
            rank = np.uint32(RANKS - (heights[pixel] * scale >> 32))
            flat[pixel] = -np.int32(rank)
            sizes[rank] += 1
    return seeds


@kernel
def _keep_dark(
    pixels: Pixels,
    labels: Labels,
    count: int,
    image: Levels,
    threshold: float,
    barred: Mask,
    kept: Mask,
) -> None:
    """Mark the fragments that pass, and clear the labels for the next batch."""
    # One whole number holds a fragment's sum and, in its low bits, its area.
    tallies = np.zeros(count + 1, np.int64)
    for pixel in pixels:
        tallies[np.uint32(max(labels[pixel], 0))] += np.int64(image[pixel]) << 24 | 1
    keep = np.empty(count + 1, np.bool_)
    for label, tally in enumerate(tallies):
        keep[label] = label > 0 and tally >> 24 > threshold * (tally & 0xFFFFFF)
    if len(barred):
        for pixel in pixels:
            keep[max(labels[pixel], 0)] &= not barred[pixel]
    for pixel in pixels:
        kept[pixel], labels[pixel] = keep[np.uint32(max(labels[pixel], 0))], 0
