"""From nuclei to cells: each takes the pixels around it, nearest first."""

import math

import numpy as np

from mdss.arrays import Mask
from mdss.jit import kernel
from mdss.watershed.distance import squared_distances
from mdss.watershed.flood import flood
from mdss.watershed.images import Labels, Levels, Pixels, blank
from mdss.watershed.runs import Runs, find_runs

# The flood goes block by block, since one of this side fits in the processor's cache.
BLOCK = 288
# A block takes in the nuclei that can reach it, and this much more for the lines between them.
SLACK = 5


def expand_nuclei(labels: Labels, count: int, expansion: float) -> Runs:
    """Grow the labels, in place, over pixels nearer than the expansion. Returns the cytoplasm."""
    reach, ranks = math.ceil(expansion), max(math.ceil(expansion**2) - 1, 0)
    squares, cytoplasm = squared_distances(labels > 0, True, reach), blank(labels, np.bool_)
    _flood_blocks(labels, squares, ranks, reach + SLACK, cytoplasm)
    starts, stops = find_runs(cytoplasm)
    return Runs(starts, stops, labels.ravel()[starts].astype(np.int64) - 1, count)


@kernel
def _flood_blocks(
    labels: Labels, squares: Levels, ranks: int, margin: int, cytoplasm: Mask
) -> None:
    height, width = labels.shape
    most = (BLOCK + 2 * margin + 2) ** 2
    room, queue = np.empty(most, np.int32), np.empty(most, np.uint32)
    found, sizes = np.empty(4 * most, np.uint32), np.empty(ranks + 2, np.uint32)
    for top in range(1, height - 1, BLOCK):
        for left in range(1, width - 1, BLOCK):
            bottom, right = min(top + BLOCK, height - 1), min(left + BLOCK, width - 1)
            y0, y1 = max(top - margin, 1) - 1, min(bottom + margin, height - 1) + 1
            x0, x1 = max(left - margin, 1) - 1, min(right + margin, width - 1) + 1
            block = room[: (y1 - y0) * (x1 - x0)].reshape(y1 - y0, x1 - x0)
            _rank_by_distance(labels, squares, y0, x0, ranks, block)
            flood(block, sizes, found, _list_shores(block, sizes, found), queue)
            for y in range(top, bottom):
                flooded, row = block[y - y0, left - x0 :], labels[y, left:right]
                grown = cytoplasm[y, left:]
                for x in range(len(row)):
                    grown[x], row[x] = flooded[x] > row[x], max(flooded[x], np.int32(0))


@kernel
def _rank_by_distance(
    labels: Labels, squares: Levels, top: int, left: int, ranks: int, block: Labels
) -> None:
    """Fill a framed block with the nuclei's labels, and around them minus the squared distance."""
    block[0] = block[-1] = 0
    for y in range(1, len(block) - 1):
        nuclei, distances, row = labels[top + y, left:], squares[top + y, left:], block[y]
        for x in range(len(row)):
            row[x] = nuclei[x] * (distances[x] == 0) - distances[x] * (
                distances[x] <= np.uint16(ranks)
            )
        row[0] = row[-1] = 0


@kernel
def _list_shores(block: Labels, sizes: Pixels, found: Pixels) -> np.int64:
    """Count the ranks, and list the pixels beside a nucleus or, as in QuPath, outermost."""
    height, width = block.shape
    sizes[:] = 0
    ranks, ranked, count = np.empty(width, np.uint32), np.uint64(0), np.uint64(0)
    for y in range(1, height - 1):
        row, ranked = block[y], np.uint64(0)
        if row[1] < 0:
            found[count], count = y * width + 1, count + np.uint64(1)
        for x in range(width):
            ranks[ranked], ranked = -row[x], ranked + np.uint64(row[x] < 0)
            found[count], count = y * width + x, count + np.uint64(row[x] == -1)
        if y == 1 or y == height - 2:
            for x in range(width):
                found[count], count = y * width + x, count + np.uint64(row[x] < 0)
        if row[-2] < 0:
            found[count], count = (y + 1) * width - 2, count + np.uint64(1)
        for i in range(ranked):
            sizes[ranks[i]] += 1
    return np.int64(count)
