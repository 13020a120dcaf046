import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from mdss.slides.filters import dilate, erode, keep_pieces, windows_over
from mdss.slides.masks import mask_to_region, region_to_mask


@st.composite
def masks(draw):
    shape = draw(st.tuples(st.integers(1, 30), st.integers(1, 30)))
    return np.random.default_rng(draw(st.integers(0, 999))).random(shape) < draw(st.floats(0, 1))


@given(masks(), st.sampled_from([1, 16, 31.7]))
def test_a_mask_survives_the_trip_through_a_valid_region(mask, downsample):
    region = mask_to_region(mask, downsample)
    assert region.is_valid
    assert np.isclose(region.area, mask.sum() * downsample**2)
    assert np.array_equal(region_to_mask(region, mask.shape, downsample), mask)


@given(st.integers(0, 999))
def test_a_region_takes_the_pixels_whose_centres_it_holds(seed):
    random = np.random.default_rng(seed)
    tangle = shapely.make_valid(shapely.Polygon(random.uniform(-50, 250, (12, 2))))
    region = shapely.GeometryCollection([tangle, shapely.Point(1000, 1000)])
    y, x = (np.mgrid[:40, :50] + 0.5) * 3.3
    expected = shapely.contains_xy(tangle, x + 7, y - 11)
    assert np.array_equal(region_to_mask(region, (40, 50), 3.3, (7, -11)), expected)


@given(masks(), st.integers(0, 12))
def test_filters_agree_with_scipy(mask, radius):
    side = 2 * radius + 1
    assert np.array_equal(dilate(mask, radius), ndimage.maximum_filter(mask, side))
    assert np.array_equal(erode(mask, radius), ndimage.minimum_filter(mask, side))
    sums = ndimage.uniform_filter(mask.astype(float), side, mode="constant") * side**2
    assert np.array_equal(windows_over(mask.astype(np.float32), radius, 2.5), sums > 2.5)


@given(masks(), st.integers(1, 8))
def test_pieces_are_kept_by_their_size_or_their_marked_pixels(mask, least):
    labels = ndimage.label(mask)[0]
    marked = np.indices(mask.shape).sum(axis=0) % 3 == 0
    for counting in (None, marked):
        sizes = np.bincount(labels.ravel(), None if counting is None else counting.ravel())
        expected = mask & (sizes[labels] >= least)
        assert np.array_equal(keep_pieces(mask, least, counting=counting), expected)
