from types import SimpleNamespace

import numpy as np
import pytest
import shapely

from mdss.model.spatial import bootstrap_interval, covered_mm2, spatial_blocks


class Tiled(SimpleNamespace):
    def __len__(self):
        return len(self.tiles)


def square_of_tiles(side):
    return Tiled(tiles=np.argwhere(np.ones((side, side))).repeat(6, axis=0) + 7)


@pytest.mark.parametrize("mpp", [0.25, 0.5])
def test_the_covered_area_is_that_of_the_patches_union(mpp):
    patch = 125 / mpp
    centres = np.random.default_rng(0).uniform(patch, 12 * patch, (6, 20, 2))
    squares = shapely.buffer(shapely.points(centres), patch / 2, cap_style="square")
    expected = shapely.union_all(squares).area * mpp**2 / 1e6
    slide = SimpleNamespace(centres=centres, patch_px=patch, mpp=mpp)
    assert covered_mm2(slide) == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(("side", "count"), [(12, 16), (6, 9), (3, 9), (1, 1)])
def test_blocks_are_as_wide_as_the_tissue_allows(side, count):
    sizes = np.bincount(spatial_blocks([square_of_tiles(side)]))
    assert sizes.tolist() == [6 * side**2 // count] * count


def test_no_block_spans_two_slides():
    first, second = np.split(spatial_blocks([square_of_tiles(6)] * 2), 2)
    assert not set(first) & set(second)


def test_the_interval_is_that_of_a_plain_block_bootstrap():
    random = np.random.default_rng(1)
    blocks = random.integers(0, 20, 600)
    votes = (random.random(600) < random.random(20)[blocks]).astype(float)
    groups = [votes[blocks == block] for block in range(20)]
    shares = [
        np.concatenate([groups[i] for i in random.integers(0, 20, 20)]).mean() for _ in range(3000)
    ]
    low, high = bootstrap_interval(votes, blocks)
    np.testing.assert_allclose([low, high], np.percentile(shares, [2.5, 97.5]), atol=0.015)
    assert high - low > 2 * np.ptp(bootstrap_interval(votes, np.arange(600)))


def test_one_block_says_nothing_about_the_spread():
    assert bootstrap_interval(np.ones(6), np.zeros(6, int)) == (0, 1)
