"""The seeded flood that makes both nuclear fragments and cells."""

import numpy as np

from mdss.arrays import Ints
from mdss.jit import kernel
from mdss.watershed.images import Labels, Pixels, blank

ONE = np.uint64(1)


def flood(image: Labels, ranks: int) -> None:
    """Spread the labels, in place, over the pixels that hold minus their rank (1 to `ranks`).

    The lowest rank within reach goes first, and ties first come first served. A pixel whose labelled
    4-neighbours disagree becomes 0 and spreads nothing. Pixels never reached stay negative.
    """
    _flood(image, ranks, blank(image, np.uint32).ravel())


@kernel
def _flood(image: Labels, ranks: int, queue: Pixels) -> None:
    pixels, width = image.ravel(), np.uint64(image.shape[1])
    heads = np.zeros(ranks + 2, np.uint32)
    for value in pixels:
        if value < 0:
            heads[1 - value] += 1
    heads[1] = 1
    for rank in range(1, ranks + 2):
        heads[rank] += heads[rank - 1]
    tails = heads.copy()
    _queue_shores(image, queue, tails)
    rank = ONE
    while rank <= ranks:
        if heads[rank] == tails[rank]:
            rank += ONE
            continue
        pixel = queue[heads[rank]]
        heads[rank] += 1
        around = (pixel - width, pixel - ONE, pixel + ONE, pixel + width)
        a, b, c, d = pixels[around[0]], pixels[around[1]], pixels[around[2]], pixels[around[3]]
        highest = max(a, b, c, d)
        lowest = min(np.uint32(a - 1), np.uint32(b - 1), np.uint32(c - 1), np.uint32(d - 1)) + 1
        if highest != lowest:
            continue
        pixels[pixel] = highest
        for neighbour in around:
            value = pixels[neighbour]
            its_rank = np.uint64(max(-value, 0))
            queue[tails[its_rank]] = neighbour
            tails[its_rank] += value < 0
            pixels[neighbour] = max(value, 0)
            if its_rank - ONE < rank - ONE:
                rank = its_rank


@kernel
def _queue_shores(image: Labels, queue: Pixels, tails: Pixels) -> None:
    height, width = image.shape
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            value = image[y, x]
            if value < 0 and (
                max(image[y - 1, x], image[y, x - 1], image[y, x + 1], image[y + 1, x]) > 0
                or y == 1
                or x == 1
                or y == height - 2
                or x == width - 2
            ):
                queue[tails[-value]] = y * width + x
                tails[-value] += 1
                image[y, x] = 0
