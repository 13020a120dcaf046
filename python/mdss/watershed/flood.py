"""The seeded flood that makes both the fragments of nuclei and the cells."""

import numpy as np

from mdss.jit import kernel
from mdss.watershed.images import ONE, Labels, Pixels


@kernel
def flood(
    image: Labels, sizes: Pixels, found: Pixels, count: int | np.int64, queue: Pixels
) -> None:
    """Spread the labels, in place, over the pixels that hold minus their rank.

    `sizes[r]` pixels have rank r, from 1, and the flood starts at `found[:count]`. The lowest rank
    within reach goes first, and ties first come first served. A pixel whose labelled 4-neighbours
    disagree, or that has none, becomes 0 and spreads nothing. Pixels never reached stay negative.

    `queue` needs room for the ranked pixels and one more, and `found` for four times as many.
    Callers flood a little at a time, since this is five times faster on pixels that are in cache.
    """
    pixels, width = image.ravel(), np.uint64(image.shape[1])
    # Each rank has its stretch of the queue. Rank 0 has one place, where repeats are dropped.
    heads = np.zeros(len(sizes), np.uint32)
    for r in range(1, len(sizes)):
        heads[r] = heads[r - 1] + sizes[r - 1] if r > 1 else 1
    tails, rank, waiting = heads.copy(), ONE, np.uint64(count)
    while True:
        for i in range(waiting):
            its_rank = np.uint64(max(-pixels[found[i]], 0))
            pixels[found[i]] = max(pixels[found[i]], np.int32(0))
            queue[tails[its_rank]] = found[i]
            tails[its_rank] += its_rank > 0
            rank = min(rank - ONE, its_rank - ONE) + ONE
        while heads[rank] == tails[rank]:
            rank += ONE
            if rank == len(sizes):
                return
        head, tail, waiting = np.uint64(heads[rank]), tails[rank], np.uint64(0)
        while head < tail:
            pixel, head = queue[head], head + ONE
            above, left, right, below = pixel - width, pixel - ONE, pixel + ONE, pixel + width
            a, b, c, d = pixels[above], pixels[left], pixels[right], pixels[below]
            # Without a sign, whatever is not a label is above every label once 1 is taken off.
            least = min(np.uint32(a - 1), np.uint32(b - 1), np.uint32(c - 1), np.uint32(d - 1))
            if max(a, b, c, d) != least + 1:
                continue
            pixels[pixel] = least + 1
            # A write counts only if `waiting` moves on, which is cheaper than a branch.
            found[waiting], waiting = above, waiting + np.uint64(a < 0)
            found[waiting], waiting = left, waiting + np.uint64(b < 0)
            found[waiting], waiting = right, waiting + np.uint64(c < 0)
            found[waiting], waiting = below, waiting + np.uint64(d < 0)
            if max(np.uint32(a), np.uint32(b), np.uint32(c), np.uint32(d)) > np.uint32(
                -np.int64(rank)
            ):
                break  # a neighbour has a lower rank, and goes first
        heads[rank] = head
