"""What the places of a patient's sequences say about the score: its tissue and its interval."""

from collections.abc import Sequence

import numpy as np

from mdss.arrays import Floats, Ints
from mdss.sampling.sampled import SampledSlide

CELLS_A_PATCH = 4  # along each side, in the grid on which the patches' area is counted
# Patches stray into the neighbouring tiles and features span 3 x 3 tiles, so blocks are that wide
# unless this leaves too few of them to resample.
BLOCK_WIDTHS = (3, 2, 1)
ENOUGH_BLOCKS = 8
RESAMPLES = 2000


def covered_mm2(slide: SampledSlide) -> float:
    """The area under a slide's patches. Overlaps count once."""
    step = slide.patch_px / CELLS_A_PATCH
    corners = np.round(slide.centres.reshape(-1, 2) / step).astype(np.int64)
    row = corners[:, 0].max() + CELLS_A_PATCH
    within = np.add.outer(np.arange(CELLS_A_PATCH) * row, np.arange(CELLS_A_PATCH))
    cells = np.add.outer(corners[:, 1] * row + corners[:, 0], within)
    return float(len(np.unique(cells)) * (step * slide.mpp / 1000) ** 2)


def spatial_blocks(slides: Sequence[SampledSlide]) -> Ints:
    """Number each sequence's square block of tiles. No block spans two slides."""
    for width in BLOCK_WIDTHS:
        places = [
            np.column_stack([np.full(len(slide), i), (slide.tiles - slide.tiles.min(0)) // width])
            for i, slide in enumerate(slides)
        ]
        blocks = np.unique(np.concatenate(places), axis=0, return_inverse=True)[1].ravel()
        if blocks.max() + 1 >= ENOUGH_BLOCKS:
            break
    return blocks


def bootstrap_interval(votes: Floats, blocks: Ints) -> tuple[float, float]:
    """The 95% percentile interval of the vote share, from resampling whole blocks."""
    sizes, recurrent = np.bincount(blocks), np.bincount(blocks, votes)
    if len(sizes) == 1:
        return 0.0, 1.0
    random = np.random.default_rng(0)
    times_drawn = random.multinomial(len(sizes), np.full(len(sizes), 1 / len(sizes)), RESAMPLES)
    low, high = np.quantile((times_drawn @ recurrent) / (times_drawn @ sizes), [0.025, 0.975])
    return float(low), float(high)
