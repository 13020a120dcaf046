import base64
import io
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import shapely
from PIL import Image

from mdss.cells.classes import IMMUNE
from mdss.cells.store import CellsWriter
from mdss.cells.table import concatenate
from mdss.cells.til import count_tils
from mdss.model.patients import Patient
from mdss.model.prediction import Prediction
from mdss.report.patient_page import write_patient_page
from mdss.report.pictures import View, mean_over_patches
from mdss.report.slide_index import write_slide_index
from mdss.report.slide_page import write_slide_page
from mdss.settings.slides import QualitySettings, TissueSettings
from mdss.slides.survey import survey_slide
from mdss.study.record import ClassifierNote, SlideRecord, Source
from mdss.study.til_summary import til_summary
from tests.support.array_slides import slide_from_array
from tests.support.sampled import MPP, make_sampled, scattered_cells

NAME = '<b>=1+1 & "é"'
TISSUE = shapely.box(0, 0, 2000, 500)
NOTE = ClassifierNote("forest.json", "0", "breast", "Trained on <i>breast</i> tissue")


def record_of(name=NAME, **fields):
    return SlideRecord(name=name, source=Source("a", "a"), **fields)


def pixels_of(image):
    encoded = image.get_attribute("src").split(",")[1]
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(encoded)))).astype(int)


def assert_sound(page):
    assert page.locator("b, i").count() == 0
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


@pytest.fixture(scope="module")
def slide():
    return slide_from_array(np.full((500, 2000, 3), (200, 130, 180), np.uint8), MPP)


@pytest.fixture(scope="module")
def survey(slide):
    survey = survey_slide(slide, TissueSettings(), QualitySettings())
    clean = {name: np.zeros_like(mask) for name, mask in survey.artefacts.items()}
    return replace(survey, tissue=np.ones_like(survey.tissue), artefacts=clean)


def test_slide_pages(tmp_path, open_page, slide, survey):
    infiltrate = scattered_cells(shapely.box(1500, 0, 2000, 500), immune=1, other=0)
    cells = concatenate([scattered_cells(shapely.box(0, 0, 1000, 500), immune=0), infiltrate])
    with CellsWriter(tmp_path / "cells.parquet") as writer:
        writer.write(cells)
    til = til_summary(count_tils(cells, TISSUE, MPP), False, "breast")
    record = record_of(status="ok", counts=cells.counts(), til=til, classifier=NOTE)
    write_slide_page(
        tmp_path / "ok.html",
        record,
        slide,
        survey,
        cells=cells,
        cells_file=tmp_path / "cells.parquet",
        tumor_region=TISSUE,
    )
    page = open_page(tmp_path / "ok.html")
    assert_sound(page)
    assert page.inner_text("h1") == f"Slide {NAME}"
    assert page.inner_text("#notice") == NOTE.notice
    assert f"{(cells.classes == IMMUNE).sum():,}" in page.inner_text("#counts")
    assert f"eTILs\t{til['eTILs']:.1f}" in page.inner_text("#til")
    assert "not called high or low" in page.inner_text("body")
    heat = pixels_of(page.get_by_alt_text("Density map: Immune cells"))
    assert np.ptp(heat[:, :300], axis=2).mean() < 3 < 40 < np.ptp(heat[:, 420:], axis=2).mean()
    assert page.locator(".close-ups img").count() == 3

    inked = replace(survey, artefacts={"ink": survey.tissue})
    record = record_of(status="excluded", reason="<i>ink</i> covers it", quality={"ink": 1.0})
    write_slide_page(tmp_path / "excluded.html", record, slide, inked)
    page = open_page(tmp_path / "excluded.html")
    assert_sound(page)
    assert page.inner_text("#status") == "Excluded: <i>ink</i> covers it"
    assert "ink\t100.0%" in page.inner_text("#quality")
    assert pixels_of(page.locator("img")).mean(axis=(0, 1)).argmax() == 1

    blank = replace(survey, tissue=~survey.tissue)
    record = record_of(status="excluded", reason="no tissue", counts=concatenate([]).counts())
    write_slide_page(tmp_path / "blank.html", record, slide, blank, cells=concatenate([]))
    assert "0.00 mm² of tissue" in open_page(tmp_path / "blank.html").inner_text("body")


def test_the_index_puts_the_worst_first_and_links_any_name(tmp_path, open_page):
    target = tmp_path / "slides" / "a #1?%é" / "slide.html"
    target.parent.mkdir(parents=True)
    target.write_text("<p>found</p>")
    slides = [
        (record_of("clean", status="ok", quality={"blur": 0.0}, classifier=NOTE), None),
        (record_of(status="ok", quality={"blur": 0.2}), target),
        (record_of("dark", status="excluded", reason="melanin", quality={"blur": 0.1}), None),
        (record_of("broken", status="failed", reason="<i>truncated</i>"), None),
    ]
    write_slide_index(tmp_path / "index.html", "ysm", slides)
    page = open_page(tmp_path / "index.html")
    assert_sound(page)
    assert page.locator("td.name").all_inner_texts() == ["broken", "dark", NAME, "clean"]
    assert "<i>truncated</i>" in page.inner_text("tr.failed")
    assert page.inner_text(".warning") == NOTE.notice
    page.click("a")
    assert page.inner_text("p") == "found"


def test_the_index_loads_no_array_library():
    code = "import sys, mdss.report.slide_index; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_patient_pages(tmp_path, open_page, survey):
    sampled = make_sampled(tmp_path / "a", name=NAME, tiles=(1, 4))
    votes = np.where(sampled.tiles[:, 1] < 2, 0.03, 0.96).astype(np.float32)
    called = Prediction(
        0.5,
        0.25,
        0.75,
        warnings=["<i>small</i>"],
        probabilities={NAME: votes},
        votes={NAME: votes.round()},
    )

    def show(prediction, cutoff, slides=(sampled,)):
        patient, path = Patient(NAME, slides), tmp_path / "patient.html"
        notices = ["Synthetic model"]
        write_patient_page(
            path, patient, prediction, cutoff, surveys={NAME: survey}, notices=notices
        )
        page = open_page(path)
        assert_sound(page)
        return page

    page = show(called, 0.5)
    assert page.inner_text("h1") == f"Patient {NAME}"
    assert page.inner_text("#result").startswith("High risk")
    assert "0.50 (95% interval 0.25 to 0.75)" in page.inner_text("#result")
    assert page.locator(".warning").all_inner_texts() == ["Synthetic model", "<i>small</i>"]
    assert page.inner_text("#highest").count("Probability 0.96") == 3
    assert page.inner_text("#lowest").count("Probability 0.03") == 3
    assert "24 sequences, with 50.0% of their votes" in page.inner_text(".map")
    red, _, blue = np.moveaxis(pixels_of(page.locator(".map img")), 2, 0)
    assert (blue - red)[:, :200].mean() > 30 < (red - blue)[:, -200:].mean()

    assert show(called, 0.51).inner_text("#result").startswith("Low risk")
    page = show(replace(called, no_call="unlike the training tissue"), 0.5)
    assert page.inner_text("#result") == "No call: unlike the training tissue"
    page = show(Prediction(no_call="no sequences"), 0.5, ())
    assert page.locator("img").count() == 0


def test_the_risk_map_averages_the_patches_over_each_pixel():
    random = np.random.default_rng(0)
    centres, values = 2.0 * random.integers(5, 50, (6, 3, 2)), random.random(6)
    found = mean_over_patches(View((40, 30), 2, (10, 20)), centres, 20, values)
    for row, col in np.ndindex(found.shape):
        covers = (np.abs(centres - (11 + 2 * col, 21 + 2 * row)) < 10).all(axis=2).sum(axis=1)
        expected = np.average(values, weights=covers) if covers.any() else np.nan
        assert found[row, col] == pytest.approx(expected, nan_ok=True)
