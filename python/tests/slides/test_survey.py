import numpy as np
import pytest
import shapely
from PIL import Image

from mdss.errors import MdssError
from mdss.settings.slides import QualitySettings, TissueSettings
from mdss.slides.colours import whiten_unscanned
from mdss.slides.masks import region_to_mask
from mdss.slides.opening import open_slide
from mdss.slides.survey import Survey, survey_slide
from tests.support import artefacts as spoil
from tests.support.array_slides import slide_from_array
from tests.support.slides import GLASS, on_glass, tissue, write_svs

MPP = 1.0
TISSUE = tissue(512, 512, MPP)
PIECE = shapely.box(200, 200, 712, 712)  # where `on_glass(TISSUE, 200)` has it
SPOILERS = {
    "melanin": lambda rgb, where: spoil.with_pigment(rgb, where, MPP, cover=0.8),
    "blur": lambda rgb, where: spoil.with_blur(rgb, where, MPP, 2),
    "ink": lambda rgb, where: spoil.with_ink(rgb, where, MPP, "green"),
}


def survey(source, workers=1, **quality):
    slide = slide_from_array(source, MPP) if isinstance(source, np.ndarray) else source
    return survey_slide(slide, TissueSettings(), QualitySettings(**quality), workers=workers)


def assert_clean(found, piece=PIECE):
    region = found.tissue_region()
    assert region.is_valid
    assert region.covers(piece.buffer(-1))
    assert piece.buffer(24, join_style="mitre").covers(region)
    assert (found.exclusion, sum(found.shares.values())) == (None, 0)


def share_left_out(found, where):
    usable = region_to_mask(found.tissue_region() - found.artefact_region(), where.shape, 1)
    return 1 - usable[where].mean()


@pytest.fixture(scope="module")
def real(data):
    """Pink and dark, pale and blue, and pink and sparse, mirrored to 0.5 mm."""
    paths = sorted((data / "labelled_cells/images").glob("*.png"))
    small = [np.asarray(Image.open(paths[n]).convert("RGB").reduce(2)) for n in (12, 57, 78)]
    return [np.pad(rgb[:240, :240], ((0, 272), (0, 272), (0, 0)), "reflect") for rgb in small]


@pytest.mark.parametrize("glass", [GLASS, (255, 255, 255), (190, 190, 190), (232, 222, 200)])
@pytest.mark.parametrize("strength", [0.25, 1])
def test_tissue_is_found_on_any_glass(glass, strength):
    rgb = on_glass(spoil.restained(TISSUE, strength), 200, (255, 255, 255))
    found = survey((rgb * (np.array(glass) / 255)).round().astype(np.uint8))
    assert_clean(found)
    assert found.glass == pytest.approx(np.mean(glass))


@pytest.mark.parametrize("fill", [0, 255])
@pytest.mark.parametrize("rim", [0, 100])
def test_unscanned_areas_are_glass(fill, rim):
    scanned = on_glass(TISSUE, rim, (225, 225, 225)) if rim else TISSUE
    found = survey(on_glass(scanned, 200 - rim, (fill,) * 3))
    assert found.tissue_region().symmetric_difference(PIECE).area < 0.1 * PIECE.area
    assert (found.exclusion, sum(found.shares.values())) == (None, 0)
    assert found.glass == 225 or not rim


def test_whitening_spares_black_nuclei():
    rgb = TISSUE.copy()
    rgb[:100], rgb[300:310, 300:310] = 0, 0
    before = rgb.copy()
    whiten_unscanned(rgb)
    assert (rgb[:100] == 255).all()
    assert np.array_equal(rgb[101:], before[101:])


@pytest.mark.parametrize("side", [20, 101, 509])
def test_an_image_that_is_all_tissue_is_kept_to_its_edges(side):
    found = survey(TISSUE[:side, :side])
    assert found.exclusion is None
    assert found.tissue_region().equals(shapely.box(0, 0, side, side))


@pytest.mark.parametrize("side", [1, 20, 300])
@pytest.mark.parametrize("value", [0, 200, 243, 255])
def test_a_blank_image_has_no_tissue(side, value):
    found = survey(np.full((side, side, 3), value, np.uint8))
    assert found.exclusion == "no tissue was found"
    assert found.tissue_region().is_empty
    assert found.artefact_region().is_empty


def test_fragments_and_fat_cells_are_tissue_but_specks_and_shadows_are_not():
    rgb = on_glass(TISSUE, 400)
    rgb[600:720, 600:720] = GLASS  # a fat cell
    rgb[50:130, 50:130] = TISSUE[:80, :80]
    rgb[1100:1130, 100:600] = TISSUE[:30, :500]  # a thin shave
    rgb[50:75, 1000:1025] = TISSUE[:25, :25]
    rgb[:, 1200:] = 205
    inside = shapely.contains_xy(
        survey(rgb).tissue_region(), [(660, 660), (90, 90), (300, 1115), (1010, 60), (1250, 600)]
    )
    assert inside.tolist() == [True, True, True, False, False]


@pytest.mark.parametrize("kind", SPOILERS)
def test_an_artefact_is_left_out_and_past_its_limit_excludes_the_slide(real, kind):
    for rgb in real:
        where = spoil.left_part(rgb.shape, 0.3)
        found = survey(SPOILERS[kind](rgb, where))
        assert found.exclusion is None
        assert found.shares[kind] == pytest.approx(0.3, abs=0.07)
        assert share_left_out(found, where) > 0.85
        worse = survey(SPOILERS[kind](rgb, spoil.left_part(rgb.shape, 0.8)))
        assert kind in worse.exclusion


@pytest.mark.parametrize("kind", SPOILERS)
def test_limits_are_settings_and_the_reason_says_how_to_overrule(kind):
    rgb = SPOILERS[kind](TISSUE, spoil.left_part(TISSUE.shape, 0.3))
    assert survey(rgb).exclusion is None
    for limit in (f"max_{kind}_share", "max_artefact_share"):
        reason = survey(rgb, **{limit: 0.2}).exclusion
        assert "past the limit of 20%" in reason
        assert "`include` in project.toml" in reason
    assert survey(rgb, enabled=False).artefact_region().is_empty


@pytest.mark.parametrize("kind", ["melanin", "blur"])
def test_a_wholly_spoilt_slide_is_excluded_for_that(kind):
    assert kind in survey(on_glass(SPOILERS[kind](TISSUE, TISSUE[..., 0] > 0), 100)).exclusion


@pytest.mark.parametrize("colour", spoil.INKS)
def test_pen_counts_on_tissue_but_not_on_glass(colour):
    rgb = on_glass(TISSUE, 200)
    across = spoil.band(rgb.shape, 90)
    found = survey(spoil.with_ink(rgb, across, MPP, colour))
    assert share_left_out(found, across) > 0.98
    assert 0.2 < found.shares["ink"] < 0.35
    assert_clean(survey(spoil.with_ink(rgb, spoil.left_part(rgb.shape, 0.15), MPP, colour)))


def test_a_fold_is_found_but_a_band_of_lymphocytes_is_not():
    where = spoil.band(TISSUE.shape, 80)
    found = survey(spoil.with_fold(TISSUE, where))
    assert found.shares["fold"] == pytest.approx(where.mean(), abs=0.06)
    crowded = spoil.dyed(TISSUE, where, (0.55, 0.6, 0.25))
    assert survey(crowded).artefact_region().is_empty


@pytest.mark.parametrize(
    ("mpp", "factors"), [(0.5, ()), (0.5, (4, 16)), (0.46, (3,)), (0.5, (2, 8))]
)
def test_any_pyramid_and_any_workers_give_the_same_survey(tmp_path, mpp, factors):
    rgb = tissue(2200, 1100, mpp)
    rgb[:, :600] = spoil.with_blur(rgb[:, :600], np.ones((1100, 600), bool), mpp, 2)
    slide = open_slide(write_svs(tmp_path / "a.svs", on_glass(rgb, 150), mpp, factors))
    alone, together = survey(slide), survey(slide, workers=3)
    assert alone.shares["blur"] == pytest.approx(600 / 2200, abs=0.08)
    assert alone.shares == together.shares
    assert np.array_equal(alone.thumbnail, together.thumbnail)


def test_other_stains_are_not_h_and_e():
    nuclei = TISSUE[..., 0] < 150
    stained = spoil.dyed(np.full_like(TISSUE, 240), nuclei, (0.5, 0.35, 0.15))
    stained = spoil.dyed(stained, nuclei & spoil.left_part(nuclei.shape, 0.3), (0.2, 0.45, 0.7))
    glowing = np.where(nuclei[..., None], (0, 20, 220), (0, 14, 3)).astype(np.uint8)
    assert survey(stained).exclusion.startswith("not H&E: it shows no eosin")
    assert survey(glowing).exclusion.startswith("not H&E: it is dark")
    assert survey(stained).tissue.all()  # for whoever includes it anyway


@pytest.mark.parametrize("name", ["OS-2-ndpi.ome.tif", "test3-TRITC-2-560.ndpi"])
def test_real_ki67_and_fluorescence_are_not_h_and_e(data, name):
    assert survey(open_slide(data / "small_slides" / name)).exclusion.startswith("not H&E")


def test_no_clean_image_is_excluded_or_loses_area(data):
    small = ("CMU-1-Small-Region.svs", "HE_example.tif", "OS-1-detail.ome.tif")
    paths = [*data.glob("labelled_cells/images/*"), *data.glob("melanoma/*.png")]
    paths += [*data.glob("slides/*"), *(data / "small_slides" / name for name in small)]
    slides = [open_slide(path, fallback_mpp=0.5) for path in paths]
    slides.append(open_slide(data / "melanoma/training_set_metastatic_roi_094.tif", mpp=0.23))
    assert len(slides) == 97
    while slides:
        found = survey(slide := slides.pop())
        assert found.exclusion is None, slide.path
        assert sum(found.shares.values()) < 0.01, slide.path
        assert slide.path.suffix != ".png" or found.tissue.mean() > 0.98, slide.path


def test_real_pen_marks_and_a_real_fold(data):
    def marked(name, mpp):
        return survey(open_slide(data / "pen_marks" / name, mpp=mpp))

    both = marked("high-nuclei-score-red-pen-level1.png", 1)
    assert both.artefacts["ink"][8, 32]
    assert both.artefacts["fold"][36, 30]
    assert not both.artefact_region().intersects(shapely.box(0, 380, 300, 512))
    assert marked("tcga-red-pen.png", 2).shares["ink"] > 0.2
    assert marked("no-tissue-green-pen.png", 1).exclusion == "no tissue was found"
    pen = np.asarray(Image.open(data / "pen_marks/histoqc_pen_green_mask.png"))
    assert share_left_out(marked("histoqc_pen_green.png", 2), pen) > 0.95


def test_a_saved_survey_loads_the_same_and_a_newer_one_is_refused(tmp_path):
    found = survey(on_glass(SPOILERS["ink"](TISSUE, spoil.left_part(TISSUE.shape, 0.7)), 50))
    found.save(path := tmp_path / "survey.npz")
    np.testing.assert_equal(vars(Survey.load(path)), vars(found))
    np.savez(path, format=99)
    with pytest.raises(MdssError, match="newer mdss"):
        Survey.load(path)
