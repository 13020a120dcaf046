import tomllib

import numpy as np
import openslide
import pytest
from sklearn.metrics import roc_auc_score

from mdss.cells.annotations import read_annotations
from mdss.cells.classes import IMMUNE, TUMOR
from mdss.demo.cohorts import SITES, write_demo_cohorts
from mdss.demo.outcomes import invent_patients
from mdss.demo.tissue import lay_out
from mdss.settings.cells import ClassSettings
from mdss.settings.clinical import ClinicalSettings, EvaluationSettings
from mdss.settings.slides import QualitySettings, TissueSettings
from mdss.slides.opening import open_slide
from mdss.slides.survey import survey_slide
from mdss.study.clinical import read_clinical
from mdss.study.clinical_slides import match_slides


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("demo")
    write_demo_cohorts(root, seed=1, workers=2, patients=(2, 8, 2))
    return root


def test_every_slide_belongs_to_a_patient_of_its_table(root):
    project = root / "site-b"
    columns = ClinicalSettings(**tomllib.loads((project / "project.toml").read_text())["clinical"])
    table = read_clinical(project / columns.table, columns, EvaluationSettings())
    matching = match_slides(table, [path.stem for path in project.glob("slides/*.tif")], columns)
    assert not matching.exclusions
    assert sorted(map(len, matching.slides.values())) == [1] * 7 + [2]
    assert {patient.label for patient in table.patients.values()} == {True, False}


@pytest.mark.parametrize("site", SITES)
def test_slides_are_pyramids_that_pass_quality_control(root, site):
    path = min((root / site / "slides").iterdir())
    assert openslide.OpenSlide(path).level_count > 1
    with open_slide(path) as slide:
        survey = survey_slide(slide, TissueSettings(), QualitySettings())
    assert survey.exclusion is None
    assert sum(survey.shares.values()) < 0.02
    assert 1.3 < survey.tissue_region().area * slide.mpp**2 / 1e6 < 1.8


def test_annotated_points_lie_on_drawn_nuclei(root):
    points = read_annotations(root / "site-a/annotations/A001.geojson", ClassSettings()).points
    with open_slide(root / "site-a/slides/A001.tif") as slide:
        red = slide.read_level(0, 0, 0, slide.width, slide.height)[..., 0]
    under = np.array([red[int(point.y), int(point.x)] for point in points.shapes])
    assert set(points.codes) == {0, 1, 2}
    assert np.quantile(under, 0.99) < np.quantile(red, 0.15)
    assert np.median(under[points.codes == IMMUNE]) < np.median(under[points.codes == TUMOR])


def test_the_same_seed_draws_the_same_files_with_any_workers(root, tmp_path):
    write_demo_cohorts(tmp_path, seed=1, workers=1, patients=(2, 1, 1))
    for name in ("clinical.csv", "slides/A002.tif", "annotations/A002.geojson"):
        assert (tmp_path / "site-a" / name).read_bytes() == (root / "site-a" / name).read_bytes()


@pytest.mark.parametrize("seed", range(3))
def test_outcomes_follow_the_lymphocytes_with_noise(seed):
    random = np.random.default_rng(seed)
    patients = invent_patients("A", 42, random)
    sections = [lay_out((1800, 1080), patient.risk, random) for patient in patients]
    scarcity = [-(section.classes == IMMUNE).mean() for section in sections]
    rows = [patient.row for patient in patients]
    assert 0.94 < roc_auc_score([row["dmr"] for row in rows], scarcity) < 1
    assert all(row["dmr_months"] <= row["follow_up_months"] for row in rows if row["dmr"])
    assert all(row["dmr"] and row["death"] for row in rows if row["melanoma_death"])
    assert sum(row["follow_up_months"] < 24 and not row["dmr"] for row in rows) == 2
