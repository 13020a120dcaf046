"""Cut merged nuclei at their waists, with the result of ImageJ's binary Watershed.

The summits of the distance map grow back over their clump, one whole distance at a time and one
compass direction at a time. A pixel that would join two of them is left out.
"""

import numpy as np

from mdss.arrays import Ints, Mask
from mdss.jit import kernel
from mdss.watershed.images import Bytes, Levels, Pixels, blank
from mdss.watershed.runs import Batches, find_components, list_pixels
from mdss.watershed.summits import (
    DIAGONAL,
    FARTHEST,
    PIXEL,
    SUMMIT,
    distance_map,
    find_summits,
    neighbour_steps,
)

# Directions count clockwise from north. Growth takes the diagonal ones first.
GROWTH_ORDER = (7, 3, 1, 5, 0, 4, 2, 6)


def _growth_table() -> Bytes:
    """For each pattern of grown neighbours, the directions in which growth may take the pixel."""
    grown = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(bool)
    sides = grown & (np.arange(8) % 2 == 0)
    # Two sides touch at their corner, so they are one region whatever the corner holds.
    ring = grown | np.roll(sides, 1, axis=1) | np.roll(sides, -1, axis=1)
    joins = (ring != np.roll(ring, 1, axis=1)).sum(axis=1) > 2
    directions = np.roll(grown, 4, axis=1) & ~joins[:, None]
    return np.packbits(directions, axis=1, bitorder="little").ravel()


GROWTH = _growth_table()


def split_clumps(mask: Mask) -> None:
    """Clear, in place, the one-pixel lines that divide each clump of a mask without holes."""
    distances, clumps = distance_map(mask), find_components(mask, diagonal=True)
    marks, several = find_summits(distances, clumps)
    # Distances are rounded to whole pixels, a little upwards where the greatest of them is large.
    rounding = PIXEL // 2 + (int(distances.max()) - PIXEL) // 506
    _split_batches(
        clumps.select(several).batches(), distances, rounding, marks, blank(mask, np.uint8), mask
    )


@kernel
def _split_batches(
    batches: Batches, distance_map: Levels, rounding: int, marks: Bytes, patterns: Bytes, mask: Mask
) -> None:
    starts, stops, ends, most = batches
    distances, flat_patterns, flat_mask = distance_map.ravel(), patterns.ravel(), mask.ravel()
    pixels, waiting = np.empty(most + 1, np.uint32), np.empty(most + 1, np.uint32)
    first = 0
    for end in ends:
        count = list_pixels(starts[first:end], stops[first:end], pixels)
        bounds = _sort_by_level(pixels[:count], distances, rounding, marks.ravel(), waiting)
        _announce(waiting[: bounds[1]], patterns)
        head = bounds[1]
        for place in range(2, len(bounds)):
            if bounds[place] == bounds[place - 1]:
                continue
            left = _grow(waiting[head : bounds[place]], patterns, pixels)
            # What growth has not reached, or what is stuck beside the background, gets another try.
            old_head, head = head, bounds[place]
            for i in range(old_head + left - 1, old_head - 1, -1):
                pixel = waiting[i]
                if place < len(bounds) - 1 and (
                    flat_patterns[pixel] == 0 or distances[pixel] <= DIAGONAL
                ):
                    head -= 1
                    waiting[head] = pixel
                else:
                    flat_mask[pixel] = False
        first = end


@kernel
def _sort_by_level(
    pixels: Pixels, distances: Levels, rounding: int, marks: Bytes, out: Pixels
) -> Ints:
    """Summits first, then the farthest from the background. Returns where each group begins."""
    places = np.empty(len(pixels), np.uint8)
    bounds = np.zeros(FARTHEST + 3, np.int64)
    for i, pixel in enumerate(pixels):
        place = FARTHEST + 1 - (distances[pixel] + rounding) // PIXEL
        places[i] = place * (marks[pixel] != SUMMIT)
        bounds[places[i] + 2] += 1
    for place in range(2, len(bounds)):
        bounds[place] += bounds[place - 1]
    for i, pixel in enumerate(pixels):
        out[np.uint64(bounds[places[i] + 1])] = pixel
        bounds[places[i] + 1] += 1
    return bounds[:-1]


@kernel
def _grow(waiting: Pixels, patterns: Bytes, taken: Pixels) -> np.int64:
    """Take pixels, a direction at a time, until none can be. The rest move to the front."""
    flat, count, turn, possible = patterns.ravel(), np.uint64(len(waiting)), 0, 1
    while possible:
        direction = GROWTH_ORDER[turn % 8]
        left, grown, possible = np.uint64(0), np.uint64(0), 0
        for i in range(count):
            pixel = waiting[i]
            ways = GROWTH[flat[pixel]]
            grows = np.uint64(ways >> direction & 1)
            waiting[left] = taken[grown] = pixel
            left, grown, possible = left + np.uint64(1) - grows, grown + grows, possible | ways
        _announce(taken[:grown], patterns)
        count, turn = left, turn + 1
    return np.int64(count)


@kernel
def _announce(grown: Pixels, patterns: Bytes) -> None:
    """Enter newly grown pixels in their neighbours' patterns."""
    flat, steps = patterns.ravel(), neighbour_steps(patterns.shape[1])
    for pixel in grown:
        for way in range(8):
            flat[np.uint64(pixel - steps[way])] |= 1 << way
