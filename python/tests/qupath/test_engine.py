"""The engine against a fake launcher that replays what QuPath wrote."""

import json

import numpy as np
import psutil
import pytest
import shapely

from mdss.cells.classes import UNCLASSIFIED
from mdss.cells.measurements import MEASUREMENTS
from mdss.cells.table import concatenate
from mdss.errors import SlideError
from mdss.qupath.engine import detect_with_qupath
from mdss.qupath.scripts import plugin_parameters
from mdss.settings.cells import ClassSettings
from mdss.settings.detection import DetectionSettings
from mdss.settings.qupath import QuPathSettings
from tests.support.array_slides import slide_from_array
from tests.support.qupath import class_of, read_features, replaying, seen_by

ERROR = "10:00:00.000 [main] [ERROR] "


@pytest.fixture
def detect(tmp_path):
    def run(fake, region=None, *, mpp=0.5, classifier=tmp_path / "forest.json", minutes=1):
        batches = detect_with_qupath(
            fake,
            slide_from_array(np.zeros((8, 8, 3), np.uint8), mpp),
            region,
            DetectionSettings(),
            ClassSettings(),
            QuPathSettings(time_limit_minutes=minutes),
            classifier=classifier,
            log=tmp_path / "out/qupath.log",
            workers=3,
        )
        return concatenate(batches)

    return run


@pytest.fixture
def recording(data):
    return data / "qupath/classifiers/applied_none.geojson.gz"


def test_a_recorded_export_becomes_the_cells_table(detect, recording, tmp_path):
    probing = ERROR + "q.l.i.s.o.OpenslideServerBuilder - Unable to open it with OpenSlide"
    cells = detect(replaying(tmp_path / "qp", recording, before=probing, log="all went well"))

    features = read_features(recording)
    nuclei = [shapely.geometry.shape(each["nucleusGeometry"]).centroid for each in features]
    assert np.column_stack([cells.x, cells.y]) == pytest.approx(shapely.get_coordinates(nuclei))
    assert cells.counts()["Tumor"] == sum(class_of(each) == "Tumor" for each in features) > 0
    assert set(cells.measurements) == set(MEASUREMENTS)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["qupath.log"]
    assert "all went well" in (tmp_path / "out/qupath.log").read_text()


def test_the_default_parameters_are_those_that_qupath_recorded(data):
    recorded = json.loads((data / "qupath/detections/cmu_default.params.json").read_text())
    assert plugin_parameters(DetectionSettings()) == recorded["params"]


def test_the_job_has_the_region_the_workers_and_a_whole_downsample(detect, data, tmp_path):
    fake = replaying(tmp_path / "qp", data / "qupath/geojson/empty_collection.geojson")
    region = shapely.box(0, 0, 8, 8) - shapely.box(2, 2, 4, 4)
    assert len(detect(fake, region, mpp=0.2528)) == 0

    seen = seen_by(fake)
    job = seen["settings"]["job"]
    assert job["workers"] == 3
    assert job["image"]["plugin"] == {"requestedPixelSizeMicrons": 2 * 0.2528}
    assert shapely.geometry.shape(seen["region"]["features"][0]["geometry"]).equals(region)


def test_without_a_classifier_the_cells_are_unclassified(detect, data, tmp_path):
    fake = replaying(tmp_path / "qp", data / "qupath/geojson/collection.geojson")
    assert set(detect(fake, classifier=None).classes) == {UNCLASSIFIED}


def test_an_empty_region_starts_nothing(detect, tmp_path):
    assert len(detect(replaying(tmp_path / "qp", status=1), shapely.Polygon())) == 0


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (ERROR + "qupath.QuPath - An error has occurred, please type -h", "please type -h"),
        ("", "exported nothing"),
        (ERROR + "qupath.ScriptCommand - Error running script for image: a", "running script"),
        (ERROR + "qupath.lib.scripting.QP - Unable to run plugin Watershed", "run plugin"),
    ],
    ids=["unknown option", "no image matches", "exception in a project run", "failed plugin"],
)
def test_exit_status_0_without_output_is_a_failure(detect, tmp_path, log, cause):
    with pytest.raises(SlideError, match=f"^array: QuPath .*{cause}.*qupath.log"):
        detect(replaying(tmp_path / "qp", log=log))


@pytest.mark.parametrize(
    "log",
    [
        ERROR + "q.lib.plugins.AbstractTaskRunner - Error running plugin: unreadable tile",
        'Exception in thread "task-runner-1" java.lang.OutOfMemoryError: Java heap space',
    ],
)
def test_a_lost_tile_fails_the_slide_though_there_is_an_export(detect, recording, tmp_path, log):
    with pytest.raises(SlideError, match=log[-15:]):
        detect(replaying(tmp_path / "qp", recording, log=log))


def test_a_classifier_that_did_nothing_is_a_failure(detect, data, tmp_path):
    with pytest.raises(SlideError, match="class"):
        detect(replaying(tmp_path / "qp", data / "qupath/geojson/collection.geojson"))


def test_missing_measurements_are_reported_in_the_scripts_words(detect, tmp_path):
    message = "The classifier forest.json needs measurements that the cells lack: Cell: Area"
    with pytest.raises(SlideError, match=message):
        detect(replaying(tmp_path / "qp", log=f"{ERROR}qupath.ScriptCommand - {message}", status=1))


def test_an_export_that_is_cut_short_is_a_failure(detect, data, recording, tmp_path):
    with pytest.raises(SlideError, match="detected 9999 cells, but"):
        detect(replaying(tmp_path / "qp", recording, cells=9999))
    cut = tmp_path / "cut.geojson"
    cut.write_bytes((data / "qupath/geojson/classified.geojson").read_bytes()[:50_000])
    with pytest.raises(SlideError, match=r"^array: "):
        detect(replaying(tmp_path / "qp", cut))


def test_a_crash_and_a_launcher_that_cannot_start_are_named(detect, tmp_path):
    fake = replaying(tmp_path / "qp", status=134)
    with pytest.raises(SlideError, match="exit status 134"):
        detect(fake)
    fake.launcher.chmod(0o644)
    with pytest.raises(SlideError, match=r"does not start .*mdss doctor"):
        detect(fake)


def test_the_time_limit_stops_qupath(detect, tmp_path):
    with pytest.raises(SlideError, match=r"stopped after 0\.01 minutes"):
        detect(replaying(tmp_path / "qp", seconds=600), minutes=0.01)
    assert not [c for c in psutil.Process().children() if str(tmp_path) in " ".join(c.cmdline())]
