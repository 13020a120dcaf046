"""On a Leica SCN, whose pixels start at OpenSlide's bounds box, every engine shares one frame."""

from dataclasses import replace

import numpy as np
import openslide
import pytest
import shapely
from PIL import Image

from mdss.cells.classes import TUMOR
from mdss.cells.exports import check_cells_fit, read_export
from mdss.cells.geojson_writer import GeoJsonWriter
from mdss.cells.table import concatenate
from mdss.errors import MdssError
from mdss.qupath.engine import detect_with_qupath
from mdss.sampling.sampled import SampledSlide
from mdss.sampling.sampler import sample_slide
from mdss.settings.cells import ClassSettings
from mdss.settings.detection import DetectionSettings
from mdss.settings.qupath import QuPathSettings
from mdss.settings.sampling import FeatureSettings, SamplingSettings
from mdss.settings.slides import QualitySettings, TissueSettings
from mdss.slides.opening import open_slide
from mdss.slides.survey import survey_slide
from mdss.watershed.detect import detect_cells
from tests.support.qupath import QUPATH, needs_qupath, replaying


@pytest.fixture
def slide(data):
    with open_slide(data / "qupath/bounds/synthetic_leica.scn") as slide:
        yield slide


def exported(path):
    return concatenate(read_export(path, mpp=0.5, classes=ClassSettings(), require_classes=False))


def detected(engine, slide, folder):
    if engine == "builtin":
        return detect_cells(slide, None, DetectionSettings())
    recording = slide.path.with_name("cropped_default.geojson.gz")
    qupath = QUPATH if engine == "qupath" else replaying(folder / "fake", recording)
    settings = DetectionSettings(), ClassSettings(), QuPathSettings()
    return detect_with_qupath(qupath, slide, None, *settings, classifier=None, log=folder / "log")


@pytest.mark.parametrize(
    "engine", ["builtin", "replay", pytest.param("qupath", marks=needs_qupath)]
)
def test_cells_and_patches_land_on_the_pixels_that_openslide_has_there(slide, tmp_path, engine):
    with GeoJsonWriter(tmp_path / "cells.geojson") as writer:
        for batch in detected(engine, slide, tmp_path):
            writer.write(batch)
    cells = exported(tmp_path / "cells.geojson")
    with openslide.OpenSlide(slide.path) as reference:
        origin = [int(reference.properties[f"openslide.bounds-{axis}"]) for axis in "xy"]
        scanned = reference.read_region(origin, 0, (512, 512)).convert("RGB")
    assert min(origin) > 0

    red = np.array(scanned)[..., 0]  # hematoxylin absorbs red
    x, y = cells.x.astype(int), cells.y.astype(int)
    assert len(cells) == pytest.approx(492, abs=5)
    assert red[y, x].mean() < red[y, (x + 12) % 512].mean() - 30

    tumor = replace(cells, classes=np.full(len(cells), TUMOR, np.int8))
    settings = {"sampling": SamplingSettings(), "features": FeatureSettings()}
    sample_slide(slide, tumor, shapely.box(0, 0, 512, 512), tmp_path, name="scn", **settings)
    sampled = SampledSlide(tmp_path)
    for (x, y), patch in zip(sampled.centres[0], sampled.patches([0])[0], strict=True):
        box = np.clip([x - 125, y - 125, x + 125, y + 125], 0, 512).tolist()
        expected = np.array(scanned.resize((100, 100), Image.Resampling.BOX, box))
        assert np.corrcoef(patch.ravel(), expected.ravel())[0, 1] > 0.95


def test_an_export_made_without_the_bounds_box_is_refused(slide):
    export = slide.path.with_name("no_crop.geojson.gz")
    survey = survey_slide(slide, TissueSettings(), QualitySettings())
    with pytest.raises(MdssError, match="no_crop"):
        check_cells_fit(exported(export), slide, survey, export)
