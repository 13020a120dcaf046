"""Tiles cover the region, and no cell is lost or doubled where they meet."""

from itertools import combinations
from unittest.mock import patch

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from mdss.cells.outlines import from_polygons, to_polygons
from mdss.cells.table import Cells, concatenate
from mdss.watershed import tiles
from mdss.watershed.overlaps import SHARED_AREA, TileCells, resolve_overlaps, shared_areas
from tests.support.agreement import compare, load_reference
from tests.support.slides import NUCLEUS, STROMA, tissue
from tests.watershed.plain import detect, discs, seeds

circles = st.builds(
    lambda x, y, radius: shapely.Point(x, y).buffer(radius, quad_segs=3),
    st.floats(0, 20_000),
    st.floats(0, 20_000),
    st.floats(1, 6000),
)


def small_tiles(side):
    return patch.multiple(tiles, TILE_PX=side, WHOLE_PX=side)


@given(st.lists(circles, min_size=1, max_size=4), circles, st.floats(1, 4), st.floats(0, 20))
def test_each_point_has_a_tile_that_holds_its_surroundings(parts, hole, downsample, expansion):
    region, mpp = shapely.union_all(parts) - hole, 0.5 / downsample
    planned = tiles.plan_tiles(region, downsample, mpp, expansion)
    areas = [tile.region or shapely.box(*tile.box) for tile in planned]
    reach = 2 * (tiles.NUCLEUS_REACH_UM + expansion) / mpp - 2
    cores = [area - (region - area.envelope.buffer(0.01)).buffer(reach) for area in areas]
    assert (shapely.union_all(cores) ^ region).area < 1
    for left, top, right, bottom in (tile.box for tile in planned):
        assert min(right - left, bottom - top) > 0
        assert max(right - left, bottom - top) <= tiles.WHOLE_PX * downsample + 2


def test_the_grid_is_qupaths():
    def boxes(width, height):
        return [tile.box for tile in tiles.plan_tiles(shapely.box(0, 0, width, height), 2, 0.25, 5)]

    assert boxes(6144, 6144) == [(0, 0, 6144, 6144)]
    assert boxes(9000, 100) == [(0, 0, 3120, 100), (2880, 0, 6120, 100), (5880, 0, 9000, 100)]


@settings(max_examples=15)
@given(seeds, st.integers(90, 250), st.sampled_from([0.0, 2.0, 5.0]), st.sampled_from([0.5, 0.25]))
def test_tiles_give_the_cells_of_the_uncut_image(seed, side, expansion, mpp):
    rgb = tissue(round(192 / mpp), round(160 / mpp), mpp, seed)
    whole = detect(rgb, mpp=mpp, cell_expansion_um=expansion)
    with small_tiles(side):
        tiled = detect(rgb, mpp=mpp, cell_expansion_um=expansion)
    assert len(whole) == 120
    assert compare(tiled, whole, mpp).f1 == 1


def test_a_nucleus_on_the_corner_of_four_tiles_is_found_once_and_whole():
    rgb = np.where(discs((400, 400), (200, 200, 7))[..., None], NUCLEUS, STROMA).astype(np.uint8)
    with small_tiles(200):
        tiled = detect(rgb)
    assert len(tiled) == 1
    assert_array_equal(tiled.boundaries.points, detect(rgb).boundaries.points)


def test_real_cells_do_not_overlap_where_tiles_meet(data):
    reference = load_reference(data / "qupath/detections/cmu_native_resolution.params.json")
    with small_tiles(500):
        polygons = to_polygons(reference.builtin_cells().boundaries)
    a, b = shapely.STRtree(polygons).query(polygons, "intersects")
    a, b = polygons[a[a < b]], polygons[b[a < b]]
    shares = shapely.area(a & b) / np.minimum(shapely.area(a), shapely.area(b))
    assert shares.max() <= SHARED_AREA


@pytest.mark.parametrize("workers", [2, 5])
def test_the_result_is_the_same_for_any_number_of_workers(workers):
    rgb = tissue(500, 400)
    with small_tiles(128):
        one, several = detect(rgb), detect(rgb, workers=workers)
    assert_array_equal(one.nuclei.points, several.nuclei.points)
    assert_array_equal(one.boundaries.points, several.boundaries.points)
    np.testing.assert_equal(one.measurements, several.measurements)


@given(seeds)
def test_shared_areas_are_shapelys(seed):
    random = np.random.default_rng(seed)
    angles = np.linspace(0, 2 * np.pi, 9, endpoint=False)[:, None] * random.choice([-1, 1])
    stars = random.uniform(2, 12, (2, 30, 9, 1)) * np.hstack([np.cos(angles), np.sin(angles)])
    first, second = shapely.polygons((stars + random.uniform(9000, 9020, (2, 30, 1, 2))).round(1))
    first[0] = second[0]
    a, b = from_polygons(first), from_polygons(second)
    ours = shared_areas(a.points, a.offsets, b.points, b.offsets)
    assert_allclose(ours, shapely.area(first & second), atol=1e-6)


def resolved(*spans_of_each_tile):
    """The cells left of tiles that lie on each other. A cell is a bar from one x to another."""
    box, found = (0, 0, 100, 10), []
    tile = tiles.Tile(box, None, core=box)
    for spans in spans_of_each_tile:
        start, stop = np.array(spans, float).T
        outlines = from_polygons(shapely.box(start, 0, stop, 10))
        cells = Cells(start, stop, np.zeros(len(spans), np.int8), nuclei=outlines)
        found.append(TileCells.of(tile, cells))
    left = concatenate(resolve_overlaps(found, [box] * len(found)))
    return sorted(zip(left.x, left.y, strict=True))


def test_of_two_cells_that_share_over_a_tenth_the_larger_stays():
    assert resolved([(0, 10), (40, 60)], [(8, 30), (59.5, 70)]) == [(8, 30), (40, 60), (59.5, 70)]
    assert resolved([(0, 10)], [(0, 10)], [(0, 10)]) == [(0, 10)]


def test_a_cell_that_both_tiles_found_is_not_lost_to_its_twins_neighbour():
    assert resolved([(0, 10), (10, 30)], [(0, 13), (13, 30)]) == [(0, 10), (10, 30)]


@given(st.lists(st.sets(st.integers(0, 100), min_size=2, max_size=9), min_size=2, max_size=2))
def test_every_removed_cell_overlaps_one_that_stays(cuts):
    found = [list(zip(sorted(each), sorted(each)[1:], strict=False)) for each in cuts]
    left = resolved(*found)

    def share(a, b):
        return (min(a[1], b[1]) - max(a[0], b[0])) / min(a[1] - a[0], b[1] - b[0])

    assert all(share(a, b) <= SHARED_AREA for a, b in combinations(left, 2))
    assert all(any(share(a, b) > SHARED_AREA for b in left) for a in found[0] + found[1])


def test_cells_are_handed_on_before_all_tiles_are_done():
    boxes = [tile.box for tile in tiles.plan_tiles(shapely.box(0, 0, 8000, 40_000), 1, 0.5, 5)]
    coming = iter(boxes)

    def with_one_cell(box):
        x, y = np.array([box[:2]], float).T + 500
        square = from_polygons(shapely.box(x, y, x + 9, y + 9))
        cells = Cells(x, y, np.zeros(1, np.int8), nuclei=square)
        return TileCells.of(tiles.Tile(box, None, core=box), cells)

    next(resolve_overlaps(map(with_one_cell, coming), boxes))
    assert len(boxes) - len(list(coming)) == 6  # a row of four, and two of the next
