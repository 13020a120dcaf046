"""The summits of a mask's distance map: one for each nucleus of a clump.

Distances are in 256ths of a pixel, so that they fit in 16 bits.
"""

import math

import numpy as np

from mdss.arrays import Ints, Mask
from mdss.jit import kernel
from mdss.watershed.distance import squared_distances
from mdss.watershed.images import Bytes, Levels, Pixels, blank
from mdss.watershed.runs import Runs

PIXEL = 256
DIAGONAL = round(PIXEL * math.sqrt(2))
# A summit counts if it stands out by more than this.
PROMINENCE = PIXEL // 2
# Ground that is higher than a candidate by less than this may be the same summit.
SAME_SUMMIT = round(0.55 * DIAGONAL)
# Nothing this many pixels from the background is a nucleus, so distances end here.
FARTHEST = 126

# The eight neighbours, clockwise from north.
DX = (0, 1, 1, 1, 0, -1, -1, -1)
DY = (-1, -1, 0, 1, 1, 1, 0, -1)

# What the search knows of a pixel.
CANDIDATE, LISTED, SEEN, SUMMIT = 1, 2, 3, 4


def distance_map(mask: Mask) -> Levels:
    """How far each pixel of the mask is from the background."""
    distances = squared_distances(mask, False, FARTHEST)
    _take_roots(distances.ravel())
    return distances


def find_summits(distances: Levels, clumps: Runs) -> tuple[Bytes, Mask]:
    """An image that holds SUMMIT on the top of each, and which clumps have more than one."""
    heights, marks = blank(distances, np.uint16), blank(distances, np.uint8)
    _crest_heights(distances, heights)
    _mark_candidates(distances, heights, marks)
    candidates = np.flatnonzero(marks.view(np.bool_))
    owners = clumps.owners_of(candidates)
    shared = np.bincount(owners)[owners] > 1
    candidates, owners = candidates[shared], owners[shared]
    order = np.lexsort((heights.ravel()[candidates], owners))[::-1]
    listed = np.empty(int(clumps.areas().max(initial=0)), np.uint32)
    stands_out = _mark_summits(candidates[order], heights, marks, listed)
    return marks, np.bincount(owners[order][stands_out], minlength=clumps.count) > 1


@kernel
def _take_roots(squares: Levels) -> None:
    for i in range(len(squares)):
        squares[i] = np.int32(np.sqrt(np.float32(squares[i])) * np.float32(PIXEL) + np.float32(0.5))


@kernel
def _crest_heights(distances: Levels, heights: Levels) -> None:
    """Raise each crest of the distance map to the height that it has between the pixels."""
    last = distances.shape[0] - 2
    for y in range(1, last + 1):
        above, middle, below, row = distances[y - 1], distances[y], distances[y + 1], heights[y, 1:]
        for x in range(len(middle) - 2):
            here = middle[x + 1]
            down, is_down = _height_on_line(here, above[x + 1], below[x + 1], PIXEL)
            across, is_across = _height_on_line(here, middle[x], middle[x + 2], PIXEL)
            falling, is_falling = _height_on_line(here, above[x], below[x + 2], DIAGONAL)
            rising, is_rising = _height_on_line(here, below[x], above[x + 2], DIAGONAL)
            raised = min(np.uint16(here + DIAGONAL // 2), down, across, falling, rising)
            is_crest = (is_down | is_across | is_falling | is_rising) & (here > 0)
            row[x] = raised if is_crest & (y > 1) & (y < last) else here
        row[0], row[-2] = middle[1], middle[-2]


@kernel
def _height_on_line(here: int, first: int, second: int, step: int) -> tuple[np.uint16, bool]:
    is_crest = here >= max(first, second)
    mean = np.uint16(np.uint16(first + second) >> 1)
    return np.uint16((mean if is_crest else min(first, second)) + step), is_crest


@kernel
def _mark_candidates(distances: Levels, heights: Levels, marks: Bytes) -> None:
    """A candidate has no neighbour that is both farther from the background and higher."""
    for y in range(1, distances.shape[0] - 1):
        far, high, row = distances[y - 1 : y + 2], heights[y - 1 : y + 2], marks[y, 1:-1]
        for x in range(len(row)):
            is_candidate = far[1, x + 1] > 0
            for dy in range(3):
                for dx in range(3):
                    is_candidate &= (far[dy, x + dx] <= far[1, x + 1]) | (
                        high[dy, x + dx] <= high[1, x + 1]
                    )
            row[x] = is_candidate


@kernel
def neighbour_steps(width: int) -> tuple[int, ...]:
    return -width, 1 - width, 1, width + 1, width, width - 1, -1, -width - 1


@kernel
def _mark_summits(candidates: Ints, height_map: Levels, mark_map: Bytes, listed: Pixels) -> Mask:
    """Tell which candidates, taken highest first, stand out, and mark the top of those."""
    heights, marks, steps = height_map.ravel(), mark_map.ravel(), neighbour_steps(mark_map.shape[1])
    summits = np.zeros(len(candidates), np.bool_)
    for i, top in enumerate(candidates):
        while marks[top] < SEEN:
            start, listed[0], count, done, stands_out = top, top, 1, 0, True
            marks[top] = LISTED
            while done < count:
                for step in steps:
                    pixel = np.uint32(listed[done] + step)
                    if marks[pixel] == LISTED or heights[pixel] == 0:
                        continue
                    if marks[pixel] >= SEEN or heights[pixel] > heights[top] + SAME_SUMMIT:
                        stands_out = False
                        break
                    if heights[pixel] + PROMINENCE >= heights[top]:
                        listed[count], marks[pixel], count = pixel, LISTED, count + 1
                        if heights[pixel] > heights[top]:
                            top = np.int64(pixel)
                done += 1
            # On meeting higher ground, the search starts again from there.
            mark = 0 if top != start else SUMMIT if stands_out else SEEN
            for j in range(count):
                marks[listed[j]] = mark
            summits[i] = mark == SUMMIT
    return summits
