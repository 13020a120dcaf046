"""Drawn skin in micrometres, with every keratinocyte called tumor, and real tissue."""

from dataclasses import replace

import numpy as np
import pytest
import shapely

from mdss.cells.classes import IMMUNE, TUMOR
from mdss.cells.classifiers.loading import load_classifier
from mdss.cells.table import concatenate
from mdss.cells.tumor_region import propose_tumor_region
from mdss.settings.cells import ClassSettings, TumorRegionSettings
from mdss.settings.slides import QualitySettings, TissueSettings
from mdss.slides.masks import region_to_mask
from mdss.slides.opening import open_slide
from mdss.slides.survey import survey_slide
from tests.support.array_slides import slide_from_array
from tests.support.cells import cells_at, read_all

WIDTH, HEIGHT = 7000, 3400
SKIN = shapely.box(200, 200, 6800, 3200)
RETE_RIDGES = [shapely.box(x, 300, x + 60, 400) for x in range(200, 6700, 160)]
EPIDERMIS = shapely.box(200, 220, 6800, 310)
APPENDAGES = shapely.union_all(
    [
        shapely.LineString([(900, 300), (1300, 2300)]).buffer(100),  # a follicle
        shapely.Point(5800, 1000).buffer(140),  # a sebaceous lobule
        shapely.Point(6000, 2400).buffer(150),  # a sweat coil
    ]
)
MELANOMA = shapely.Point(3500, 500).buffer(1100) & shapely.box(0, 310, WIDTH, HEIGHT)


def survey_of(slide):
    return survey_slide(slide, TissueSettings(), QualitySettings(enabled=False))


@pytest.fixture(scope="module")
def skin_survey():
    tissue = region_to_mask(SKIN, (HEIGHT // 2, WIDTH // 2), 2)
    rgb = np.where(tissue[..., None], np.uint8([220, 130, 180]), np.uint8(245))
    return survey_of(slide_from_array(rgb, 2.0))


def scatter(shape, per_mm2, code=TUMOR):
    count = round(per_mm2 * WIDTH * HEIGHT / 1e6)
    x, y = np.random.default_rng(code).uniform((0, 0), (WIDTH, HEIGHT), (count, 2)).T
    shapely.prepare(shape)
    inside = shapely.intersects_xy(shape, x, y)
    return cells_at(x[inside], y[inside], code)


def normal_skin():
    epithelium = shapely.union_all([EPIDERMIS, *RETE_RIDGES, APPENDAGES])
    return [scatter(epithelium, 6000), scatter(SKIN, 60)]  # some stroma is miscalled too


def propose(survey, *groups):
    cells = concatenate(groups)
    cells = replace(cells, x=cells.x / 2, y=cells.y / 2)
    region = propose_tumor_region(cells, survey, 2.0, TumorRegionSettings())
    assert region.is_valid
    return shapely.affinity.scale(region, 2, 2, origin=(0, 0))


def share_of(shape, region):
    return (shape & region).area / shape.area


def test_skin_without_melanoma_gets_no_region(skin_survey):
    assert propose(skin_survey, *normal_skin()).is_empty
    assert propose(skin_survey).is_empty


@pytest.mark.parametrize("per_mm2", [700, 6000])
def test_a_melanoma_is_taken_without_the_epidermis_on_it(skin_survey, per_mm2):
    region = propose(skin_survey, *normal_skin(), scatter(MELANOMA, per_mm2))
    assert share_of(MELANOMA, region) > 0.9
    assert share_of(region, MELANOMA) > 0.8
    assert share_of(EPIDERMIS, region) == share_of(APPENDAGES, region) == 0


def test_lymphocytes_amid_the_tumor_stay_in_the_region(skin_survey):
    aggregate = shapely.Point(3500, 900).buffer(250)
    groups = [scatter(MELANOMA - aggregate, 4000), scatter(aggregate, 9000, IMMUNE)]
    assert propose(skin_survey, *normal_skin(), *groups).contains(aggregate)


def test_nests_make_one_mass(skin_survey):
    centres = np.mgrid[2000:5000:190, 400:1600:190].reshape(2, -1).T
    nests = shapely.union_all(shapely.buffer(shapely.points(centres), 65)) & MELANOMA
    assert share_of(MELANOMA, propose(skin_survey, *normal_skin(), scatter(nests, 6000))) > 0.8


def test_tumor_at_a_cut_edge_is_not_taken_for_epidermis(skin_survey):
    deep = shapely.Point(3500, 3200).buffer(900) & SKIN
    assert share_of(deep, propose(skin_survey, *normal_skin(), scatter(deep, 4000))) > 0.98


def test_a_large_gland_far_from_the_melanoma_is_left_out(skin_survey):
    gland = shapely.Point(5600, 1700).buffer(200)
    groups = [*normal_skin(), scatter(MELANOMA, 4000), scatter(gland, 4000)]
    assert share_of(gland, propose(skin_survey, *groups)) == 0


@pytest.mark.parametrize(
    ("image", "export", "mpp", "low", "high"),
    [
        ("small_slides/CMU-1-Small-Region.svs", "cmu_default", None, 0, 0.02),
        ("melanoma/metastatic_roi_076_halfres.png", "metastatic_roi_076_halfres", 0.5, 0.8, 1),
    ],
)
def test_real_skin_gets_next_to_none_and_real_melanoma_most(data, image, export, mpp, low, high):
    with open_slide(data / image, mpp=mpp) as slide:
        path = data / "qupath" / "detections" / f"{export}.geojson.gz"
        cells = read_all(path, slide.mpp, require_classes=False)
        cells = replace(
            cells, classes=load_classifier(None, ClassSettings()).classify(cells, slide)
        )
        survey = survey_of(slide)
        region = propose_tumor_region(cells, survey, slide.mpp, TumorRegionSettings())
    assert low <= region.area / survey.tissue_region().area <= high
