"""Exactly the results that depend on a change are redone."""

import json
import os

import numpy as np
import pyarrow.parquet as pq
import pytest
import shapely

import mdss
from mdss.cells.classes import IMMUNE, OTHER
from mdss.study import cell_stage
from mdss.study.project import open_project
from mdss.study.stages import process_slide
from tests.support.studies import edit, rewritten, write_areas, write_classifier, write_slide

SAMPLES = {"sequences.parquet", "tiles.parquet", "raster.bin", "patches.bin"}
CELLS = {"cells.parquet", "cells.geojson.gz"}
SCORES = {"slide.html", "marked_regions.geojson", "tumor_region.geojson"}


def process(project, goal="sequences"):
    job = open_project(project).job(
        project / "slides" / "p1.tif", "p1", goal=goal, engine="builtin"
    )
    process_slide(job)
    return job.folder.record()


def redone(project):
    return rewritten(project / "results" / "slides", lambda: process(project))


def cells_of(project):
    return mdss.read_cells(project / "results" / "slides" / "p1" / "cells.parquet")


def add_settings(project, text):
    study = project.parent / "study.toml"
    study.write_text(f"{study.read_text()}\n{text}\n")


@pytest.fixture
def no_detection(monkeypatch):
    monkeypatch.setattr(cell_stage, "detected", lambda *_: pytest.fail("detected again"))


def test_a_moved_project_starts_no_process_and_writes_nothing(sampled, monkeypatch):
    moved = sampled.parent.rename(sampled.parent.with_name("elsewhere")) / "one"
    monkeypatch.setattr("subprocess.Popen", lambda *_, **__: pytest.fail("started a process"))
    assert rewritten(moved, lambda: mdss.sample(project=moved)) == set()
    assert [(row.slide, row.stage) for row in mdss.status(moved)] == [("p1", "sequences")]


def test_a_touched_slide_is_recognised(sampled):
    os.utime(sampled / "slides" / "p1.tif", (1, 1))
    assert redone(sampled) == set()


def test_a_changed_slide_redoes_everything(sampled):
    write_slide(sampled / "slides" / "p1.tif", seed=9)
    assert mdss.status(sampled)[0].stage == "stale"
    assert redone(sampled) == {"survey.npz"} | CELLS | SCORES | SAMPLES


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("[features]\ncluster_radius_um = 14", {"tiles.parquet"}),
        ("[tumor_region]\nmargin_um = 60", SCORES),
        ("[quality]\nmax_ink_share = 0.4", {"survey.npz"} | SCORES),
        ("[evaluation]\nmin_sensitivity = 0.8", set()),
        ("[detection]\nthreshold = 0.2", CELLS | SCORES | SAMPLES),
    ],
)
def test_a_setting_redoes_what_depends_on_it(sampled, settings, expected):
    add_settings(sampled, settings)
    assert redone(sampled) == expected
    assert redone(sampled) == set()


def test_a_new_classifier_reclassifies_without_detecting(sampled, no_detection):
    before = cells_of(sampled)
    write_classifier(sampled.parent / "cells.json", largest_immune=40)
    assert redone(sampled) == CELLS | SCORES | SAMPLES
    after = cells_of(sampled)
    assert np.array_equal(after.nuclei.points, before.nuclei.points)
    assert np.array_equal(after.classes == IMMUNE, after.measurement("Nucleus: Area") <= 40)


def test_all_measurements_only_exports_again(sampled, no_detection):
    edit(sampled.parent / "study.toml", "engine", "all_measurements = true\nengine")
    assert redone(sampled) == CELLS


@pytest.mark.parametrize("lost", ["tiles.parquet", "raster.bin", "cells.geojson.gz", "slide.html"])
def test_a_lost_file_is_made_again(sampled, lost, no_detection):
    path = sampled / "results" / "slides" / "p1" / lost
    content = path.read_bytes()
    path.unlink()
    assert mdss.status(sampled)[0].stage == "stale"
    process(sampled)
    assert path.read_bytes() == content


def test_sequences_of_outdated_cells_are_removed(sampled):
    write_classifier(sampled.parent / "cells.json", largest_immune=40)
    assert process(sampled, "cells").sampling == {}
    assert not (sampled / "results" / "slides" / "p1" / "sequences.parquet").exists()


def test_an_ignored_area_steers_cells_and_patches(sampled):
    ignored = shapely.box(0, 0, 600, 2000)
    write_areas(sampled / "annotations" / "P1.geojson", Ignore=ignored)
    process(sampled)
    patches = pq.read_table(sampled / "results" / "slides" / "p1" / "sequences.parquet")
    assert cells_of(sampled).x.min() > 600
    assert min(patches["x"].to_pylist()) >= 600 + 125


def test_a_point_relabels_its_cell_through_a_new_detection_and_an_area_does_not(sampled):
    cells = cells_of(sampled)
    chosen = np.argmax(cells.measurement("Nucleus: Area"))
    point = shapely.Point(cells.x[chosen], cells.y[chosen])
    everything = shapely.box(0, 0, 2000, 2000)
    write_areas(sampled / "annotations" / "p1.geojson", Stroma=point, Tumor=everything)
    add_settings(sampled, "[detection]\nthreshold = 0.12")
    process(sampled)
    after = cells_of(sampled)
    [other] = np.flatnonzero(after.classes == OTHER)
    assert point.distance(shapely.Point(after.x[other], after.y[other])) < 4
    assert (after.classes == IMMUNE).any()


def test_tils_are_called_only_in_a_confirmed_region_by_a_melanoma_classifier(sampled):
    region = shapely.box(200, 200, 1200, 1000)
    write_areas(sampled / "annotations" / "p1.geojson", Tumor_region=region)
    til = process(sampled).til
    assert (til["region"], til["call"]) == ("confirmed", None)
    write_classifier(sampled.parent / "cells.json", tissue="melanoma")
    til, cells = process(sampled).til, cells_of(sampled)
    inside = cells.classes[shapely.intersects_xy(region, cells.x, cells.y)]
    assert til["eTILs"] == pytest.approx(100 * np.mean(inside == IMMUNE), abs=0.5)
    assert til["call"] == ("high" if til["eTILs"] >= 16.6 else "low")


def test_no_sequences_means_excluded(sampled):
    edit(sampled.parent / "study.toml", "[sampling]", "[sampling]\npatch_min_nuclei = 9999")
    record = process(sampled)
    assert record.status == "excluded"
    assert "sequence" in record.reason


def test_results_of_a_newer_release_are_refused_and_kept(sampled):
    path = sampled / "results" / "slides" / "p1" / "slide.json"
    path.write_text(newer := json.dumps(json.loads(path.read_text()) | {"format": 99}))
    with pytest.raises(mdss.MdssError, match="newer mdss"):
        mdss.segment(project=sampled)
    assert path.read_text() == newer
