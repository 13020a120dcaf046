"""Cut merged nuclei at their waists, with the result of ImageJ's binary Watershed.

The peaks of the distance to the background grow back over their clump, one whole distance at a time
and one compass direction at a time. A pixel that would join two of them is left out.
"""

import math

import numpy as np
from numpy.typing import NDArray

from mdss.arrays import Floats, Ints, Mask
from mdss.jit import kernel
from mdss.watershed.components import find_components
from mdss.watershed.distance import squared_distances
from mdss.watershed.images import Labels, Pixels, blank

Bytes = NDArray[np.uint8]

# A peak counts if it stands out by more than this many pixels.
PROMINENCE = np.float32(0.5)
DIAGONAL = np.float32(math.sqrt(2))
# Nothing this far from the background, in pixels, is a nucleus; so distances end here.
FARTHEST = 254

# The eight neighbours, clockwise from north, and the order in which peaks grow towards them.
DX = (0, 1, 1, 1, 0, -1, -1, -1)
DY = (-1, -1, 0, 1, 1, 1, 0, -1)
GROWTH_ORDER = (7, 3, 1, 5, 0, 4, 2, 6)

# What the search for peaks knows of a pixel.
CANDIDATE, LISTED, SEEN, PEAK = 1, 2, 3, 4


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
    squares = squared_distances(mask, False, FARTHEST)
    heights, marks = blank(mask, np.float32), blank(mask, np.uint8)
    _crest_heights(squares, heights)
    _mark_candidates(squares, heights, marks)
    clumps = find_components(mask, diagonal=True)
    order = np.argsort(clumps.owners, kind="stable")
    ends = np.cumsum(np.bincount(clumps.owners))
    # Distances are rounded to levels, a little upwards where the greatest of them is large.
    rounding = 0.5 + (math.sqrt(squares.max()) - 1) / 506
    runs = clumps.starts[order], clumps.stops[order], ends
    scratch = np.empty((3, int(clumps.areas().max(initial=0))), np.uint32)
    _split_each(mask, *runs, squares, rounding, heights, marks, blank(mask, np.uint8), scratch)


@kernel
def _crest_heights(squares: Labels, heights: Floats) -> None:
    """Raise each crest of the distance map to the height that it has between the pixels."""
    height, width = squares.shape
    roots = np.zeros((3, width), np.float32)
    for y in range(height - 1):
        above, middle, below = roots[(y + 2) % 3], roots[y % 3], roots[(y + 1) % 3]
        for x in range(width):
            below[x] = np.sqrt(np.float32(squares[y + 1, x]))
        row = heights[y, 1:]
        for x in range(width - 2):
            here = middle[x + 1]
            down, is_down = _height_on_line(here, above[x + 1], below[x + 1], np.float32(1))
            across, is_across = _height_on_line(here, middle[x], middle[x + 2], np.float32(1))
            falling, is_falling = _height_on_line(here, above[x], below[x + 2], DIAGONAL)
            rising, is_rising = _height_on_line(here, below[x], above[x + 2], DIAGONAL)
            raised = min(here + DIAGONAL / np.float32(2), down, across, falling, rising)
            is_crest = (is_down | is_across | is_falling | is_rising) & (here > 0)
            is_inner = (y > 1) & (y < height - 2) & (x > 0) & (x < width - 3)
            row[x] = raised if is_crest & is_inner else here


@kernel
def _height_on_line(here: float, first: float, second: float, step: float) -> tuple[float, bool]:
    is_crest = (here >= first) & (here >= second)
    return ((first + second) / np.float32(2) if is_crest else min(first, second)) + step, is_crest


@kernel
def _mark_candidates(squares: Labels, heights: Floats, marks: Bytes) -> None:
    """A candidate has no neighbour that is both farther from the background and higher."""
    width = squares.shape[1]
    for y in range(1, squares.shape[0] - 1):
        square, height, row = squares[y, 1:], heights[y, 1:], marks[y, 1:]
        for x in range(width - 2):
            row[x] = square[x] > 0
        for way in range(8):
            its_square = squares[y + DY[way], 1 + DX[way] :]
            its_height = heights[y + DY[way], 1 + DX[way] :]
            for x in range(width - 2):
                row[x] &= (its_square[x] <= square[x]) | (its_height[x] <= height[x])


@kernel
def _split_each(
    mask: Mask,
    starts: Pixels,
    stops: Pixels,
    ends: Ints,
    squares: Labels,
    rounding: float,
    heights: Floats,
    marks: Bytes,
    patterns: Bytes,
    scratch: Pixels,
) -> None:
    steps = np.array(DY) * mask.shape[1] + np.array(DX)
    flat_marks, pixels, candidates = marks.ravel(), scratch[0], scratch[1]
    first = 0
    for end in ends:
        area = count = 0
        for run in range(first, end):
            for pixel in range(starts[run], stops[run]):
                pixels[area] = candidates[count] = pixel
                area, count = area + 1, count + flat_marks[pixel]
        first = end
        if (
            count > 1
            and _mark_peaks(candidates[:count], heights.ravel(), flat_marks, steps, scratch[2]) > 1
        ):
            _grow_peaks(
                pixels[:area],
                squares.ravel(),
                rounding,
                flat_marks,
                steps,
                patterns.ravel(),
                mask.ravel(),
                scratch[1],
                scratch[2],
            )


@kernel
def _mark_peaks(
    candidates: Pixels, heights: Floats, marks: Bytes, steps: Ints, listed: Pixels
) -> int:
    """Mark the top of each peak that stands out, highest first, and count those peaks."""
    for i in range(1, len(candidates)):
        pixel = candidates[i]
        while i > 0 and heights[candidates[i - 1]] > heights[pixel]:
            candidates[i] = candidates[i - 1]
            i -= 1
        candidates[i] = pixel
    peaks = 0
    for i in range(len(candidates) - 1, -1, -1):
        top = candidates[i]
        while marks[top] < SEEN:
            start, listed[0], count, done, stands_out = top, top, 1, 0, True
            marks[top] = LISTED
            while done < count:
                for step in steps:
                    pixel = listed[done] + step
                    if marks[pixel] == LISTED or heights[pixel] == 0:
                        continue
                    if marks[pixel] >= SEEN or heights[pixel] > heights[top] + 0.78:
                        stands_out = False
                        break
                    if heights[pixel] >= heights[top] - PROMINENCE:
                        listed[count], marks[pixel], count = pixel, LISTED, count + 1
                        if heights[pixel] > heights[top]:
                            top = pixel
                done += 1
            # On meeting higher ground, the search starts again from there.
            mark = 0 if top != start else PEAK if stands_out else SEEN
            for j in range(count):
                marks[listed[j]] = mark
            peaks += mark == PEAK
    return peaks


@kernel
def _grow_peaks(pixels, squares, rounding, marks, steps, patterns, mask, waiting, taken):
    highest = 0
    for pixel in pixels:
        highest = max(highest, squares[pixel])
        if marks[pixel] == PEAK:
            for way in range(8):
                patterns[pixel + steps[way]] |= 1 << (way + 4) % 8
    count = 0
    for level in range(int(np.sqrt(highest) + rounding), 0, -1):
        low, high = (level - rounding) ** 2, (level + 1 - rounding) ** 2
        for pixel in pixels:
            waiting[count] = pixel
            count += (squares[pixel] >= low) & (squares[pixel] < high) & (marks[pixel] != PEAK)
        turn = 0
        while True:
            direction = GROWTH_ORDER[turn % 8]
            turn += 1
            left = grown = possible = 0
            for i in range(count):
                pixel = waiting[i]
                ways = GROWTH[patterns[pixel]]
                possible |= ways
                grows = ways >> direction & 1
                waiting[left] = taken[grown] = pixel
                left, grown = left + 1 - grows, grown + grows
            count = left
            for i in range(grown):
                for way in range(8):
                    patterns[taken[i] + steps[way]] |= 1 << (way + 4) % 8
            if not possible:
                break
        left = 0
        for i in range(count):
            pixel = waiting[i]
            if level > 1 and (patterns[pixel] == 0 or squares[pixel] <= 2):
                waiting[left] = pixel
                left += 1
            else:
                mask[pixel] = False
        count = left
