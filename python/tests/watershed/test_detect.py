"""The whole detector on drawn images, with odd inputs and extreme settings."""

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from mdss.cells.measurements import MEASUREMENTS, NUCLEUS_AREA, NUCLEUS_MEASUREMENTS
from mdss.cells.outlines import to_polygons
from mdss.errors import SlideError
from mdss.settings.detection import DetectionSettings
from tests.support.slides import NUCLEUS, STROMA, noise, tissue
from tests.watershed.plain import detect, discs, seeds


def assert_sound(cells, rgb, slack=0.0):
    """Valid outlines within the image, and a finite centroid and size for every cell."""
    image = shapely.box(0, 0, *rgb.shape[1::-1]).buffer(slack, join_style="mitre")
    assert shapely.contains_xy(image, cells.x, cells.y).all()
    assert np.isfinite(cells.measurement(NUCLEUS_AREA)).all()
    assert not any(np.isinf(values).any() for values in cells.measurements.values())
    for outlines in filter(None, (cells.nuclei, cells.boundaries)):
        polygons = to_polygons(outlines)
        assert shapely.is_valid(polygons).all()
        assert shapely.covers(image, polygons).all()


@pytest.mark.parametrize("mpp", [0.5, 0.499, 0.25, 0.23, 1.0])
def test_drawn_nuclei_are_found_at_any_resolution(mpp):
    pitch = round(16 / mpp)
    rgb = tissue(6 * pitch, 5 * pitch, mpp)
    cells = detect(rgb, mpp=mpp)
    assert len(set(zip(cells.x // pitch, cells.y // pitch, strict=True))) == len(cells) == 30
    assert tuple(cells.measurements) == MEASUREMENTS
    assert np.isfinite(list(cells.measurements.values())).all()
    assert np.median(cells.measurements[NUCLEUS_AREA]) == pytest.approx(np.pi * 3.5**2, rel=0.2)
    assert_sound(cells, rgb, slack=1)


def test_without_expansion_there_are_only_nuclei():
    cells = detect(tissue(96, 96), cell_expansion_um=0)
    assert len(cells) == 9
    assert cells.boundaries is None
    assert tuple(cells.measurements) == NUCLEUS_MEASUREMENTS


def test_an_expansion_under_a_pixel_leaves_the_cytoplasm_unmeasured():
    cells = detect(tissue(96, 96), cell_expansion_um=0.2)
    assert np.isnan(cells.measurements["Cytoplasm: Eosin OD mean"]).all()
    assert cells.measurements["Nucleus/Cell area ratio"].tolist() == [1] * 9


@pytest.mark.parametrize("colour", [(255, 255, 255), (0, 0, 0), NUCLEUS])
@pytest.mark.parametrize("changes", [{}, {"background_radius_um": 0}, {"threshold": 0}])
def test_a_plain_colour_has_no_cells(colour, changes):
    assert not len(detect(np.full((70, 90, 3), colour, np.uint8), **changes))


@pytest.mark.parametrize("mpp", [0.5, 0.1])
@pytest.mark.parametrize("size", [(1, 1), (2, 2), (1, 300), (300, 1), (2, 130), (3, 3)])
def test_a_tiny_image_has_no_cells(size, mpp):
    assert not len(detect(noise(*size), mpp=mpp))


def test_nothing_is_found_near_a_background_that_is_too_dark():
    rgb = tissue(320, 160)
    rgb[:, :64] = 0
    assert detect(rgb).x.min() > 64 + 16
    assert detect(rgb, max_background=0).x.min() < 64 + 16


def test_nuclei_outside_the_range_of_areas_are_dropped():
    mask = discs((60, 120), (20, 30, 4), (60, 30, 6), (100, 30, 8))
    rgb = np.where(mask[..., None], NUCLEUS, STROMA).astype(np.uint8)
    assert len(detect(rgb)) == 3
    assert detect(rgb, min_area_um2=22, max_area_um2=40).x == pytest.approx([60.5], abs=0.5)


@pytest.mark.parametrize("mpp", [0.5, 0.23])
def test_nuclei_lie_in_the_region_and_not_in_its_holes(mpp):
    side = round(200 / mpp)
    rgb, middle = tissue(side, side, mpp), shapely.Point(side / 2, side / 2)
    region = middle.buffer(0.6 * side) - middle.buffer(0.2 * side)
    cells, everywhere = detect(rgb, region, mpp=mpp), detect(rgb, mpp=mpp)
    assert shapely.covers(region.buffer(0.5 / mpp), to_polygons(cells.nuclei)).all()
    assert len(cells) >= shapely.covers(region, to_polygons(everywhere.nuclei)).sum() > 80


@pytest.mark.parametrize(
    "region",
    [
        shapely.Polygon(),
        shapely.box(200, 200, 300, 300),
        shapely.box(96, 0, 200, 96),
        shapely.box(10.2, 10.2, 10.4, 90),
        shapely.Polygon([(0, 0), (96, 96), (96, 95.9)]),
    ],
)
def test_a_region_with_next_to_none_of_the_slide_has_no_cells(region):
    assert not len(detect(tissue(96, 96), region))


def extremes(*values):
    return st.sampled_from(values)


@given(
    st.tuples(st.integers(1, 90), st.integers(1, 90)),
    seeds,
    extremes(0.08, 0.25, 0.5, 2.1),
    st.fixed_dictionaries(
        {"min_area_um2": extremes(0, 0.5), "threshold": extremes(0, 0.1)},
        optional={
            "image": extremes("optical density sum"),
            "pixel_size_um": extremes(0, 0.3, 4),
            "background_radius_um": extremes(0, 0.01, 100),
            "background_by_reconstruction": extremes(False),
            "median_radius_um": extremes(0.01, 1),
            "sigma_um": extremes(0.01, 0.3, 10),
            "max_area_um2": extremes(1, 1e30),
            "max_background": extremes(0, 0.01, 1e30),
            "split_by_shape": extremes(False),
            "cell_expansion_um": extremes(0, 0.01, 14),
            "smooth_boundaries": extremes(False),
            "eosin": extremes((0.65, 0.70, 0.32), (-1, 0, 0)),
            "background": extremes((1, 1, 1), (1.001, 1, 1), (128, 128, 128)),
        },
    ),
)
def test_extreme_settings_give_sound_cells(size, seed, mpp, changes):
    downsample = DetectionSettings(**changes).downsample(mpp)
    for rgb in noise(*size, seed), tissue(*size, seed=seed):
        assert_sound(detect(rgb, mpp=mpp, **changes), rgb, slack=downsample)


def test_the_longest_expansion_works_and_a_longer_one_is_refused():
    rgb = np.full((400, 400, 3), STROMA, np.uint8)
    rgb[discs((400, 400), (200, 200, 12))] = NUCLEUS
    cells = detect(rgb, mpp=0.25, pixel_size_um=0, cell_expansion_um=45)
    assert cells.measurements["Cell: Max caliper"] == pytest.approx([96], abs=1.5)
    with pytest.raises(SlideError, match="cell_expansion_um is over 180 pixels"):
        detect(rgb, mpp=0.25, pixel_size_um=0, cell_expansion_um=46)


@pytest.mark.parametrize(
    ("mpp", "changes", "downsample"),
    [
        (0.499, {}, 1),
        (0.2528, {}, 2),
        (0.23, {}, 0.5 / 0.23),
        (1.0, {}, 1),
        (0.25, {"pixel_size_um": 0}, 1),
        (0.499, {"round_downsample": False}, 0.5 / 0.499),
    ],
)
def test_the_downsample(mpp, changes, downsample):
    assert DetectionSettings(**changes).downsample(mpp) == downsample


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"min_area_um2": 400}, "less than max_area_um2"),
        ({"background": (255, 0, 255)}, "above 0"),
        ({"eosin": (1.3, 1.4, 0.58)}, "not parallel"),
        ({"hematoxylin": (0, 0, 0)}, "non-zero"),
        ({"sigma_um": 0}, "sigma_um"),
    ],
)
def test_impossible_settings_are_refused(changes, message):
    with pytest.raises(ValidationError, match=message):
        DetectionSettings(**changes)
