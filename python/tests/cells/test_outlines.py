import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from mdss.cells.outlines import areas_and_centroids, from_polygons, to_polygons, valid_outlines
from tests.support.cells import outlines_of, square

# On so small a grid, most rings cross, touch or double back on themselves.
corners = st.tuples(st.integers(0, 6), st.integers(0, 6))
rings = st.lists(st.lists(corners, max_size=9), max_size=12)


@settings(max_examples=150)
@given(rings, st.sampled_from([1, 0.01, 0.004, 37.77]), st.sampled_from([0, -3, 199_999.31]))
def test_every_ring_ends_valid_and_valid_ones_are_untouched(rings, scale, shift):
    given_rings = [np.array(ring).reshape(-1, 2) * scale + shift for ring in rings]
    repaired = valid_outlines(outlines_of(given_rings))
    assert len(repaired.lengths) == len(rings)
    np.testing.assert_array_equal(repaired.points, np.round(repaired.points, 2))
    for index, ring in enumerate(given_rings):
        before, after = np.round(ring, 2), repaired.ring(index)
        assert not len(after) or shapely.Polygon(after).is_valid
        if len(before) >= 4 and shapely.Polygon(before).is_valid:
            assert shapely.Polygon(after).equals(shapely.Polygon(before))


def test_a_bow_tie_keeps_its_larger_half():
    repaired = valid_outlines(outlines_of([square(0, 0, 2), [(0, 0), (9, 6), (9, 0), (0, 3)]]))
    assert to_polygons(repaired)[1].equals(shapely.Polygon([(3, 2), (9, 6), (9, 0)]))


def test_a_ring_that_winds_twice_is_repaired():
    angles = np.arange(5) * 4 * np.pi / 5
    star = np.column_stack([np.cos(angles), np.sin(angles)]) * 10
    assert not shapely.Polygon(star).is_valid
    assert to_polygons(valid_outlines(outlines_of([star])))[0].is_valid


@given(rings)
def test_areas_and_centroids_are_shapelys(rings):
    outlines = valid_outlines(outlines_of([np.array(r).reshape(-1, 2) + 9e4 for r in rings]))
    areas, centroids = areas_and_centroids(outlines)
    for shape, area, centroid in zip(to_polygons(outlines), areas, centroids, strict=True):
        if shape is None:
            assert area == 0 and np.isnan(centroid).all()
        else:
            assert area == pytest.approx(shape.area)
            assert centroid == pytest.approx(shape.centroid.coords[0], abs=1e-5)


def test_polygons_and_back():
    outlines = outlines_of([[], square(5, 5, 2), [], [(0, 0), (1, 0), (0, 1)]])
    back = from_polygons(to_polygons(outlines))
    np.testing.assert_array_equal(back.offsets, outlines.offsets)
    np.testing.assert_array_equal(back.points, outlines.points)
