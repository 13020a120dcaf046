"""Fragments, their splitting and the cells around them, against plain versions."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import ndimage
from skimage.morphology import local_maxima

from mdss.watershed.expansion import BLOCK, expand_nuclei
from mdss.watershed.fragments import RANKS, find_dark_fragments
from mdss.watershed.images import unframed
from mdss.watershed.splitting import split_clumps
from tests.watershed.plain import SQUARE, blobs, discs, flood, framed, labels_of, landscape, seeds

small_shapes = st.tuples(st.integers(1, 40), st.integers(1, 40))


@given(small_shapes, seeds, st.booleans())
def test_fragments(shape, seed, excluding):
    # No two heights share a rank, so the flood has one right order.
    order = landscape(shape, seed, 1.5).argsort(axis=None).argsort().reshape(shape)
    assert order.size < RANKS
    heights = (order - order.size // 3).clip(0).astype(np.uint16)
    image, least = landscape(shape, seed + 1, 4), max(1, order.size / 3)
    excluded = blobs(shape, seed + 2, share=0.05 * excluding)
    peaks = local_maxima(framed(heights))[1:-1, 1:-1] & (heights >= least)
    peaks[[0, -1]] = peaks[:, [0, -1]] = False
    labels, count = ndimage.label(peaks)
    labels = flood(labels, np.where(heights, RANKS - heights, 0))
    dark = [n for n in range(1, count + 1) if image[labels == n].mean() > 30_000]
    expected = np.isin(labels, dark) & ~np.isin(labels, labels[excluded])
    barred = framed(excluded) if excluding else None
    kept = find_dark_fragments(framed(heights), float(least), framed(image), 30_000.0, barred)
    assert_array_equal(kept, framed(expected))


def test_no_fragment_starts_where_the_least_peak_is_beyond_the_scale():
    heights = framed(landscape((30, 30), seed=0) // 2)
    assert not find_dark_fragments(heights, 65_600.0, heights, 0.0, None).any()


@given(small_shapes, seeds, st.floats(1e-200, 12))
@example((BLOCK + 40, BLOCK + 30), 0, 10.0)
@example((30, 30), 0, 1e-200)
def test_expansion(shape, seed, expansion):
    nuclei, count = ndimage.label(blobs(shape, seed, share=0.1))
    distances = ndimage.distance_transform_edt(nuclei == 0)
    expected = flood(nuclei, np.rint(distances**2) * (distances < expansion) * (count > 0))
    labels = framed(nuclei)
    cytoplasm = expand_nuclei(labels, count, expansion)
    assert_array_equal(labels, framed(expected))
    assert_array_equal(labels_of(cytoplasm, shape), expected - nuclei)


def split(mask):
    mask = framed(mask)
    split_clumps(mask)
    return unframed(mask)


@pytest.mark.parametrize(
    ("circles", "pieces"),
    [
        ([(30, 30, 12)], 1),
        ([(30, 30, 10), (33, 30, 10)], 1),
        ([(20, 30, 10), (36, 30, 10)], 2),
        ([(20, 20, 10), (31, 31, 8)], 2),
        ([(20, 20, 9), (35, 20, 9), (42, 33, 9), (55, 55, 4)], 4),
        ([(0, 0, 10), (15, 0, 10)], 2),
        ([(30, 30, 99)], 1),
    ],
)
def test_clumps_are_cut_at_their_waists(circles, pieces):
    mask = ndimage.binary_fill_holes(discs((60, 60), *circles))
    labels, count = ndimage.label(split(mask), SQUARE)
    assert count == pieces
    assert len({labels[y, x] for x, y, _ in circles} - {0}) == pieces


@given(small_shapes, seeds)
def test_cuts_are_thin_lines_within_the_mask(shape, seed):
    mask = ndimage.binary_fill_holes(blobs(shape, seed))
    after = split(mask)
    assert not (after & ~mask).any()
    assert not ndimage.binary_erosion(mask & ~after, SQUARE).any()
