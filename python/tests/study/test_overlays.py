"""Studies and QuPath: the engine, projects as a source, overlays and corrections."""

import json
import shutil

import numpy as np
import pytest
import shapely

import mdss
from mdss.cells.classes import IMMUNE
from mdss.cells.store import read_cells
from mdss.model.prediction import Prediction
from mdss.qupath import finding
from mdss.sampling.sampled import SampledSlide
from tests.support.qupath import (
    as_pathologist,
    needs_qupath,
    objects_in,
    of_class,
    read_features,
    reading,
    replaying,
    seen_by,
    write_qpproj,
)
from tests.support.studies import edit, rewritten, run, write_areas

RESULTS = "results/slides/p1"
IGNORED = shapely.box(500, 500, 700, 700)


@pytest.fixture
def no_qupath(monkeypatch):
    monkeypatch.delenv(finding.PATH_VARIABLE, raising=False)
    monkeypatch.setattr(finding, "installations", list)


def test_auto_takes_qupath_says_so_and_the_study_keeps_it(sampled, tmp_path):
    before = read_cells(sampled / RESULTS / "cells.parquet")
    fake = replaying(tmp_path / "qp", sampled / RESULTS / "cells.geojson.gz", log="all went well")
    edit(sampled.parent / "study.toml", 'engine = "builtin"', "")
    shutil.rmtree(sampled.parent / "results")
    write_areas(sampled / "annotations/p1.geojson", Ignore=IGNORED)

    status, output = run("segment", "--project", sampled, env={"MDSS_QUPATH": str(fake.home)})
    assert status == 0 and "Engine: QuPath 0.7.0" in output
    assert read_cells(sampled / RESULTS / "cells.parquet").counts() == before.counts()
    assert "all went well" in (sampled / RESULTS / "qupath.log").read_text()
    seen = seen_by(fake)
    assert seen["settings"]["classifier"] == str(sampled.parent / "cells.json")
    region = shapely.geometry.shape(seen["region"]["features"][0]["geometry"])
    assert region.area > 0 and (region & IGNORED).area == 0
    with pytest.raises(mdss.MdssError, match="this study uses the qupath engine"):
        mdss.segment(project=sampled, engine="builtin")


def test_a_qupath_that_fails_silently_fails_the_slide_and_its_log_stays(sampled, tmp_path):
    fake = replaying(tmp_path / "qp", log="nothing to say")
    call = "segment", sampled / "slides/p1.tif", "--out", tmp_path / "out", "--engine", "qupath"
    status, output = run(*call, env={"MDSS_QUPATH": str(fake.home)})
    assert status == 1 and "exported nothing" in output
    assert json.loads((tmp_path / "out/p1/slide.json").read_text())["status"] == "failed"
    assert "nothing to say" in (tmp_path / "out/p1/qupath.log").read_text()
    assert not (tmp_path / "out/p1/cells.parquet").exists()


def test_a_missing_qupath_does_not_tie_the_study_to_it(sampled, no_qupath):
    edit(sampled.parent / "study.toml", 'engine = "builtin"', "")
    shutil.rmtree(sampled.parent / "results")
    with pytest.raises(mdss.MdssError, match="needs QuPath, which was not found"):
        mdss.segment(project=sampled, engine="qupath")
    assert mdss.segment(project=sampled)[0].engine == "builtin"
    assert "QuPath: not found" in mdss.doctor(sampled.parent / "study.toml")


def test_a_moved_qupath_project_is_a_source_and_its_annotations_are_never_skipped(
    sampled, tmp_path, no_qupath
):
    old = tmp_path / "lab"
    write_qpproj(old / "qupath/project.qpproj", reading(old / "scans/p1.tif"))
    (sampled / "slides").rename(old / "scans")
    lab = old.rename(tmp_path / "moved")
    (sampled / "project.toml").write_text('slides = "../../moved/qupath/project.qpproj"')
    assert [(record.name, record.status) for record in mdss.sample(project=sampled)] == [
        ("p1", "ok")
    ]

    (lab / "qupath/data/1").mkdir(parents=True)
    (lab / "qupath/data/1/data.qpdata").write_text("saved by a pathologist")
    with pytest.raises(mdss.MdssError, match="reading its annotations needs QuPath"):
        mdss.sample(project=sampled)


def test_without_qupath_the_layers_are_files_and_are_redone_only_when_stale(sampled, no_qupath):
    result = mdss.overlay(project=sampled)
    assert (result.qupath_project, result.layers) == (None, [sampled / RESULTS / "overlay"])
    written = {path.name for path in result.layers[0].iterdir()}
    assert written >= {"cells.geojson.gz", "cells.png", "tiles.geojson", "tiles.png"}
    assert not rewritten(sampled, lambda: mdss.overlay(project=sampled))
    assert not rewritten(sampled, lambda: mdss.overlay(sampled / "results/slides"))

    write_areas(sampled / "annotations/p1.geojson", Ignore=IGNORED)
    mdss.overlay(project=sampled)
    patches = read_features(result.layers[0] / "patches.geojson")
    shapes = [shapely.geometry.shape(patch["geometry"]) for patch in patches]
    assert shapes and not shapely.intersects(IGNORED, shapely.centroid(shapes)).any()


def test_tiles_show_the_patients_risk_only_under_a_model_that_fits(evaluated, no_qupath, caplog):
    def risks():
        mdss.overlay(project=evaluated / "second")
        tiles = read_features(evaluated / "second/results/slides/007/overlay/tiles.geojson")
        measured = [tile["properties"]["measurements"] for tile in tiles]
        return [(each["Risk"], each["Sequences"]) for each in measured if "Risk" in each]

    prediction = Prediction.load(evaluated / "second/results/patients/007.json")
    values, weights = zip(*risks(), strict=True)
    assert np.average(values, weights=weights) == pytest.approx(
        prediction.probabilities["007"].mean()
    )

    edit(evaluated / "study.toml", "sequence_length = 4", "sequence_length = 5")
    assert not risks() and "The tiles show no risk" in caplog.text


@needs_qupath
def test_corrections_in_qupath_steer_the_next_run_survive_it_and_train(sampled):
    qpproj = mdss.overlay(project=sampled).qupath_project
    as_pathologist(
        qpproj,
        """def plane = ImagePlane.defaultPlane
        def annotate = { roi, name -> addObject(PathObjects.createAnnotationObject(roi, getPathClass(name))) }
        annotate(ROIs.createRectangleROI(500, 500, 200, 200, plane), 'Ignore*')
        annotate(ROIs.createRectangleROI(0, 0, 1100, 1240, plane), 'Region*')
        def tumor = getCellObjects().findAll { it.pathClass.name == 'Tumor' && it.ROI.centroidX < 480 }
        [Tumor: tumor[0..<30], Other: tumor[30..<50]].each { name, cells ->
            def rois = cells*.nucleusROI
            annotate(ROIs.createPointsROI(rois*.centroidX as double[], rois*.centroidY as double[], plane), name)
        }
        tumor.takeRight(25).each { it.pathClass = getPathClass('Immune cells') }""",  # noqa: E501
    )
    edit(sampled.parent / "study.toml", "[sampling]", "[detection]\nsigma_um = 1.4\n[sampling]")
    mdss.overlay(project=sampled)

    cells = read_cells(sampled / RESULTS / "cells.parquet")
    assert cells.x.max() < 1100 and not shapely.contains_xy(IGNORED, cells.x, cells.y).any()
    centres = SampledSlide(sampled / RESULTS).centres.reshape(-1, 2)
    assert not shapely.contains_xy(IGNORED, *centres.T).any()
    corrections = read_features(sampled / "corrections/p1.geojson")
    relabelled = [
        shapely.geometry.shape(cell["nucleusGeometry"]).centroid
        for cell in of_class(corrections, "Immune cells")
    ]
    nearest = [np.hypot(cells.x - point.x, cells.y - point.y).argmin() for point in relabelled]
    assert len(nearest) == 25 and (cells.classes[nearest] == IMMUNE).all()
    shown = objects_in(qpproj)["p1"]
    assert len(of_class(shown, "Ignore*", "Region*")) == 2
    assert len(of_class(shown, "Immune cells")) == cells.counts()["Immune cells"]

    report = mdss.train_classifier(project=sampled, out=sampled / "new.json", validate=False)
    assert "30 Tumor, 25 Immune cells, 20 Other" in report.text()
