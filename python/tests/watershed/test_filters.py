"""The filters on images and masks, against SciPy and scikit-image."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage.morphology import reconstruction

from mdss.watershed import filters
from mdss.watershed.distance import LONGEST, squared_distances
from mdss.watershed.images import TOP_LEVEL, unframed
from mdss.watershed.laplacian import CUTOFF_SIGMAS, height_of, laplacian_heights
from mdss.watershed.reconstruction import reconstruct
from mdss.watershed.runs import fill_holes, find_components
from tests.watershed.plain import SQUARE, blobs, discs, framed, labels_of, landscape, seeds, shapes


def footprint(radius):
    radius = 1.75 if 1.5 <= radius < 1.75 else 2.85 if 2.5 <= radius < 2.85 else radius
    y, x = np.ogrid[-int(radius) - 1 : int(radius) + 2, -int(radius) - 1 : int(radius) + 2]
    return x**2 + y**2 <= int(radius**2) + 1


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (filters.erode_disc, ndimage.minimum_filter),
        (filters.dilate_disc, ndimage.maximum_filter),
        (filters.median_disc, ndimage.median_filter),
    ],
)
@given(shapes, seeds, st.sampled_from([0.1, 1, 1.5, 2, 2.6, 3.7, 6]))
def test_disc_filters(ours, theirs, shape, seed, radius):
    image = landscape(shape, seed, smoothness=1)
    expected = theirs(image, footprint=footprint(radius), mode="nearest")
    assert_array_equal(ours(framed(image), radius), framed(expected))


@pytest.mark.parametrize("radius", [15.82, 16, 32])
def test_erosion_by_the_usual_large_discs(radius):
    image = landscape((70, 90), seed=0)
    expected = ndimage.minimum_filter(image, footprint=footprint(radius), mode="nearest")
    assert_array_equal(filters.erode_disc(framed(image), radius), framed(expected))


@given(shapes, seeds)
def test_square_filters(shape, seed):
    mask = blobs(shape, seed)
    dilated, eroded = ndimage.maximum_filter(mask, 3), ndimage.minimum_filter(mask, 3)
    assert_array_equal(filters.dilate_square(framed(mask)), framed(dilated))
    assert_array_equal(filters.erode_square(framed(mask)), framed(eroded))


@given(shapes, seeds)
def test_reconstruction(shape, seed):
    ceiling = landscape(shape, seed, smoothness=1)
    marker = ndimage.minimum_filter(ceiling, 9)
    expected = reconstruction(marker, ceiling, footprint=SQUARE)
    assert_array_equal(reconstruct(framed(marker), framed(ceiling)), framed(expected))


@pytest.mark.parametrize("turned", [False, True])
def test_reconstruction_follows_a_winding_path_to_its_end(turned):
    path = np.zeros((141, 270), np.uint16)
    path[::2] = path[1::4, -1] = path[3::4, 0] = 9
    path = path.T.copy() if turned else path
    marker = np.zeros_like(path)
    marker[-1, -1] = 7
    assert_array_equal(reconstruct(framed(marker), framed(path)), framed(np.minimum(path, 7)))


def laplacian(image, sigma):
    reach = int(np.ceil(CUTOFF_SIGMAS * sigma))
    blurred = ndimage.gaussian_filter(image.astype(float), sigma, mode="nearest", radius=reach)
    return -ndimage.laplace(blurred, mode="nearest")


@given(shapes, seeds, st.floats(0.1, 8))
@example((1, 2), 0, 3.0)  # at the edge a height is cut off at the top of the scale
def test_laplacian(shape, seed, sigma):
    image = landscape(shape, seed)
    ours = (laplacian_heights(framed(image), sigma) / height_of(1, sigma)) ** 2
    expected = laplacian(image, sigma).clip(0, (TOP_LEVEL / height_of(1, sigma)) ** 2)
    assert_allclose(ours, framed(expected), rtol=0.01, atol=0.5)


@pytest.mark.parametrize("sigma", [0.1, 0.4, 0.52, 0.7, 1, 3, 10])
def test_the_sharpest_spot_stays_within_the_scale_of_heights(sigma):
    image = (discs((101, 101), (50, 50, sigma * 2**0.5)) * TOP_LEVEL).astype(np.uint16)
    height = unframed(laplacian_heights(framed(image), sigma))[50, 50]
    assert height == pytest.approx(height_of(laplacian(image, sigma)[50, 50], sigma), abs=2)


@given(shapes, seeds, st.booleans(), st.sampled_from([1, 3, 10, LONGEST]))
def test_distances(shape, seed, target, limit):
    mask = blobs(shape, seed, smoothness=6)
    found = (mask == target).any()
    distances = ndimage.distance_transform_edt(mask != target) if found else np.full(shape, np.inf)
    expected = np.rint(np.minimum(distances, limit) ** 2)
    assert_array_equal(squared_distances(framed(mask), target, limit), framed(expected))


@given(shapes, seeds, st.booleans())
def test_components(shape, seed, diagonal):
    mask, image = blobs(shape, seed, smoothness=0.7), landscape(shape, seed + 1)
    labels, count = ndimage.label(mask, SQUARE if diagonal else None)
    objects, numbers = find_components(framed(mask), diagonal=diagonal), np.arange(1, count + 1)
    assert_array_equal(labels_of(objects, shape), labels)
    assert_array_equal(objects.areas(), ndimage.sum_labels(mask, labels, numbers))
    assert_array_equal(objects.sums(framed(image)), ndimage.sum_labels(image, labels, numbers))
    even = labels_of(objects.select(numbers % 2 == 0), shape)
    assert_array_equal(even, np.where(labels % 2, 0, labels // 2))


@given(shapes, seeds)
def test_holes(shape, seed):
    mask = framed(blobs(shape, seed, share=0.65, smoothness=0.7))
    expected = ndimage.binary_fill_holes(mask, SQUARE)
    fill_holes(mask)
    assert_array_equal(mask, expected)
