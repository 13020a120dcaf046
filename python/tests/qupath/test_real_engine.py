"""The engine and its script, in a real QuPath."""

import json
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
import shapely
import tifffile

from mdss.cells.annotations import read_annotations
from mdss.cells.classifiers.loading import load_classifier
from mdss.cells.classifiers.shipped import SHIPPED_FOREST
from mdss.cells.exports import read_export
from mdss.cells.table import concatenate
from mdss.errors import MdssError, SlideError
from mdss.files import write_json
from mdss.qupath.engine import STARTED, detect_with_qupath
from mdss.qupath.project import export_corrections
from mdss.qupath.scripts import SCRIPTS, script_settings
from mdss.settings.cells import ClassSettings
from mdss.settings.detection import DetectionSettings
from mdss.settings.qupath import QuPathSettings
from mdss.slides.opening import open_slide
from mdss.watershed.detect import detect_cells
from tests.support.qupath import QUPATH, needs_qupath, run_script
from tests.support.slides import corrupt_tiles, tissue, write_scn, write_svs

pytestmark = needs_qupath


@pytest.fixture
def detect(tmp_path):
    def run(slide, region=None, *, classifier=None, **changes):
        settings = DetectionSettings(**changes), ClassSettings(), QuPathSettings()
        log = tmp_path / "qupath.log"
        return concatenate(
            detect_with_qupath(QUPATH, slide, region, *settings, classifier=classifier, log=log)
        )

    return run


def share_matched(cells, others):
    distances = np.hypot(cells.x[:, None] - others.x, cells.y[:, None] - others.y)
    return (distances.min(axis=1) < 1).sum() / max(len(cells), len(others))


def test_it_finds_the_recorded_cells_and_labels_them_as_mdss_does(detect, data):
    with open_slide(data / "qupath/bounds/synthetic_leica.scn") as slide:
        cells = detect(slide, classifier=SHIPPED_FOREST)
    recording = data / "qupath/bounds/cropped_default.geojson.gz"
    recorded = read_export(recording, mpp=0.5, classes=ClassSettings(), require_classes=False)
    assert share_matched(cells, concatenate(recorded)) == 1
    assert len(set(cells.classes)) > 1
    assert (load_classifier(None, ClassSettings()).classify(cells, None) == cells.classes).all()


def second_region(folder):
    regions = [(tissue(400, 400, seed=n), 0.5, (100 + 900 * n, 300)) for n in range(2)]
    return open_slide(write_scn(folder / "two.scn", regions), image=1)


def ome_tiff(folder):
    size = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    tifffile.imwrite(folder / "a.ome.tif", tissue(400, 400), tile=(128, 128), metadata=size)
    return open_slide(folder / "a.ome.tif")


def no_pixel_size_and_an_odd_name(folder):
    path = write_svs(folder / "[é,'a' \"${b}\"] 5%.svs", tissue(800, 800, 0.25), mpp=None)
    return open_slide(path, fallback_mpp=0.2528)


@pytest.mark.parametrize("make", [second_region, ome_tiff, no_pixel_size_and_an_odd_name])
def test_both_engines_see_the_same_pixels(detect, tmp_path, make):
    with make(tmp_path) as slide:
        side = slide.width
        region = shapely.box(0, 0, side, side) - shapely.Point(side / 2, side / 3).buffer(side / 5)
        cells = detect(slide, region)
        builtin = concatenate(detect_cells(slide, region, DetectionSettings()))
    assert len(cells) > 50
    assert shapely.contains_xy(region, cells.x, cells.y).all()
    assert share_matched(cells, builtin) > 0.9


def test_missing_measurements_throw(detect, tmp_path):
    with ome_tiff(tmp_path) as slide, pytest.raises(SlideError, match="cells lack: "):
        detect(slide, classifier=SHIPPED_FOREST, cell_expansion_um=0)


def test_a_tile_that_cannot_be_read_throws(detect, tmp_path):
    path = write_svs(tmp_path / "a.svs", tissue(2048, 2048))
    corrupt_tiles(path, [0])
    with open_slide(path) as slide, pytest.raises(SlideError, match="detection failed"):
        detect(slide, shapely.box(0, 0, 300, 300))


@pytest.mark.parametrize(
    ("mpp", "change", "cause"),
    [
        (None, {}, "has no pixel size"),
        (0.5, {"sigmaMicron": 2}, "Cell detection failed"),
        (0.5, {"detectionImageBrightfield": "Haematoxylin"}, "Unable to set parameter"),
    ],
)
def test_on_an_open_image_the_script_throws_where_qupath_would_go_on(tmp_path, mpp, change, cause):
    settings = script_settings(DetectionSettings(), ClassSettings(), None)
    write_json(tmp_path / "mdss.json", settings | {"plugin": settings["plugin"] | change})
    slide = write_svs(tmp_path / "a.svs", tissue(300, 300), mpp=mpp)
    script = SCRIPTS / "detect_cells.groovy"
    select_and_run = """createFullImageAnnotation(true)
        binding.setVariable(ScriptAttributes.FILE_PATH, args[1])
        evaluate(new File(args[1]))"""
    arguments = f"--args={tmp_path / 'mdss.json'}", f"--args={script}"
    done = run_script(f"--image={slide}", *arguments, f"--cmd={select_and_run}")
    assert done.returncode == 1 and f"{cause}" in done.stdout.partition("ScriptException")[2]


def test_annotations_go_to_their_own_region_and_never_to_another_frame(tmp_path):
    second_region(tmp_path).close()
    (tmp_path / "project").mkdir()
    add = """def project = Projects.createProject(new File(args[0]), BufferedImage)
        def uri = new File(args[1]).toURI()
        for (options in [['--series', '2'], ['--series', '1', '--rotate', 'ROTATE_180']]) {
            def server = qupath.lib.images.servers.ImageServers.buildServer(
                uri, '--classname', 'BioFormatsServerBuilder', *options)
            def entry = project.addImage(server.builder)
            entry.imageName = 'series ' + options[1]
            def imageData = entry.readImageData()
            imageData.hierarchy.addObject(PathObjects.createAnnotationObject(
                ROIs.createRectangleROI(1, 2, 30, 40, ImagePlane.defaultPlane), getPathClass('Ignore*')))
            entry.saveImageData(imageData)
        }
        project.syncChanges()"""  # noqa: E501
    arguments = f"--args={tmp_path / 'project'}", f"--args={tmp_path / 'two.scn'}"
    assert run_script(*arguments, f"--cmd={add}").returncode == 0

    with pytest.raises(MdssError, match="series 1: QuPath shows it rotated"):
        export_corrections(QUPATH, tmp_path / "project/project.qpproj", tmp_path / "out")
    (exported,) = (tmp_path / "out").glob("*.geojson")
    assert exported.name == "two_region2.geojson"
    assert read_annotations(exported, ClassSettings()).ignore.bounds == (1, 2, 31, 42)


def test_qupath_ends_when_mdss_is_killed(tmp_path):
    slide, log = write_svs(tmp_path / "a.svs", tissue(3000, 3000)), tmp_path / "qupath.log"
    program = f"""if True:
        from pathlib import Path
        from mdss.qupath.engine import *
        from mdss.qupath.finding import find_qupath
        from mdss.slides.opening import open_slide
        settings = DetectionSettings(), ClassSettings(), QuPathSettings()
        slide, log = open_slide(Path({json.dumps(str(slide))})), Path({json.dumps(str(log))})
        list(detect_with_qupath(find_qupath(settings[2]), slide, None, *settings, classifier=None, log=log))
    """  # noqa: E501
    with subprocess.Popen([sys.executable, "-c", program]) as mdss:
        while not (log.exists() and STARTED in log.read_text()):
            assert mdss.poll() is None
            time.sleep(0.05)
        started = psutil.Process(mdss.pid).children(recursive=True)
        mdss.kill()
    assert started and not psutil.wait_procs(started, timeout=60)[1]
    assert not list(tmp_path.rglob("receipt.json"))


def test_a_users_neural_network_labels_alike_in_qupath_and_mdss(data, tmp_path):
    network = data / "qupath/from_users/aung_melanoma_etil_ANNSEP24.json"
    classify = """def cells = PathIO.readObjects(new File(args[0]))
        qupath.lib.classifiers.object.ObjectClassifiers.readClassifier(new File(args[1]).toPath())
            .classifyObjects(null, cells, true)
        exportObjectsToGeoJson(cells, args[2], 'FEATURE_COLLECTION')"""
    unlabelled = data / "qupath/detections/metastatic_roi_076_halfres.geojson.gz"
    arguments = [f"--args={path}" for path in (unlabelled, network, tmp_path / "cells.geojson")]
    assert run_script(*arguments, f"--cmd={classify}").returncode == 0
    cells = concatenate(read_export(tmp_path / "cells.geojson", mpp=0.5, classes=ClassSettings()))
    assert len(set(cells.classes)) > 1
    assert (load_classifier(network, ClassSettings()).classify(cells, None) == cells.classes).all()
