"""Projects and the script editor's scripts, in a real QuPath."""

import json
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
import shapely

from mdss.cells.annotations import read_annotations
from mdss.cells.classes import CLASS_NAMES, IMMUNE, OTHER, TUMOR
from mdss.cells.classifiers.loading import load_classifier
from mdss.cells.classifiers.shipped import SHIPPED_FOREST
from mdss.cells.exports import read_export
from mdss.cells.measurements import MEASUREMENTS
from mdss.cells.table import concatenate
from mdss.demo.drawing import MPP
from mdss.errors import MdssError
from mdss.qupath.layers import write_layers
from mdss.qupath.project import Overlay, corrections_are_current, export_corrections, update_project
from mdss.qupath.project_file import project_slides
from mdss.sampling.sampled import SampledSlide
from mdss.settings.cells import ClassSettings
from mdss.settings.detection import DetectionSettings
from mdss.settings.qupath import QuPathSettings
from tests.support.qupath import (
    QUPATH,
    as_pathologist,
    class_of,
    draw_slide,
    needs_qupath,
    objects_in,
    of_class,
    read_features,
    run_script,
    write_results,
)

pytestmark = needs_qupath

NAME = "é [1], \"a\" '${b}' 5%+"
CORRECT = """
    def plane = ImagePlane.defaultPlane
    def annotate = { roi, name -> addObject(PathObjects.createAnnotationObject(roi, getPathClass(name))) }
    annotate(ROIs.createRectangleROI(700, 100, 200, 200, plane), 'Ignore*')
    annotate(ROIs.createPointsROI(300, 300, plane), 'Other')
    addObject(PathObjects.createDetectionObject(ROIs.createEllipseROI(5, 5, 9, 9, plane), getPathClass('Mitosis')))
    getAnnotationObjects().find { it.pathClass.name == 'Proposed tumor region' }.pathClass = getPathClass('Tumor region')
    getCellObjects().findAll { it.pathClass.name == 'Tumor' }.min { it.ROI.centroidX }.pathClass = getPathClass('Immune cells')
    resolveHierarchy()
"""  # noqa: E501
# What the editor's Run button does, with its default imports turned off.
AS_SCRIPT_EDITOR = """
    def file = new File(args[0])
    qupath.lib.gui.scripting.languages.GroovyLanguage.getInstance().execute(
        qupath.lib.scripting.ScriptParameters.builder().setFile(file).setScript(file.getText('UTF-8'))
            .setProject(getProject()).setImageData(getCurrentImageData()).useCompiled(true).build())
"""


class Study:
    def __init__(self, root):
        self.root = root
        self.slide = root / "slides" / f"{NAME}.tif"
        self.qpproj = root / "qupath/project.qpproj"
        self.corrections = root / "corrections" / f"{NAME}.geojson"
        self.scripts = root / "qupath/scripts/mdss"
        self.data = root / "qupath/data/1/data.qpdata"

    def analyse(self, section, shift=0.0):
        self.cells = write_results(self.slide, section, self.root / "results", shift=shift)
        risks = np.linspace(0, 1, len(SampledSlide(self.root / "results")))
        write_layers(self.root / "results", self.root / "overlay", probabilities=risks)

    def overlay(self):
        update_project(
            QUPATH,
            self.qpproj,
            [Overlay(self.slide, 0, MPP, self.root / "overlay")],
            corrections=self.corrections.parent,
            detection=DetectionSettings(),
            classes=ClassSettings(),
            classifier=SHIPPED_FOREST,
            settings=QuPathSettings(),
        )

    def export(self):
        export_corrections(QUPATH, self.qpproj, self.corrections.parent)

    def objects(self):
        return objects_in(self.qpproj)[NAME]

    def run(self, *arguments):
        return run_script(f"--project={self.qpproj}", f"--image={NAME}", "--save", *arguments)

    def run_in_editor(self, script):
        return self.run(f"--args={self.scripts / script}", f"--cmd={AS_SCRIPT_EDITOR}")


@pytest.fixture
def study(tmp_path):
    study = Study(tmp_path / "étude 1+1")
    study.section = draw_slide(study.slide)
    study.analyse(study.section)
    study.overlay()
    return study


def census(features):
    return Counter(map(class_of, features))


def test_a_new_project_has_every_layer_and_no_corrections(study):
    features = study.objects()
    layers = [
        f for path in (study.root / "overlay").glob("*.geojson*") for f in read_features(path)
    ]
    assert census(features) == census(layers)
    assert {*CLASS_NAMES, "Kept tile", "Patch", "Proposed tumor region"} < set(census(features))
    assert tuple(of_class(features, "Tumor")[0]["properties"]["measurements"]) == MEASUREMENTS
    measured = of_class(features, "Kept tile")[0]["properties"]["measurements"]
    assert measured["Risk"] == pytest.approx(0.5)
    assert of_class(features, "Dropped tile")[0]["properties"]["name"]

    (slide,) = project_slides(study.qpproj)
    assert (slide.path, slide.mpp) == (study.slide, pytest.approx(MPP))
    assert "Tumor region" in (study.qpproj.parent / "classifiers/classes.json").read_text()
    assert corrections_are_current(study.qpproj, study.corrections.parent)
    assert not study.corrections.exists()

    saved = study.data.stat()
    study.overlay()
    assert study.data.stat().st_mtime_ns == saved.st_mtime_ns


def test_corrections_come_back_outlive_new_results_and_go_when_deleted(study):
    as_pathologist(study.qpproj, CORRECT)
    assert not corrections_are_current(study.qpproj, study.corrections.parent)
    saved = study.data.read_bytes()
    study.export()
    assert study.data.read_bytes() == saved

    marks = read_annotations(study.corrections, ClassSettings())
    assert marks.ignore.equals(shapely.box(700, 100, 900, 300))
    assert marks.tumor.equals(shapely.box(200, 200, 600, 500))
    assert sorted(marks.points.codes) == [IMMUNE, OTHER]
    relabelled = np.argmin(np.where(study.cells.classes == TUMOR, study.cells.x, np.inf))
    assert marks.labels_for(study.cells, MPP)[relabelled] == IMMUNE

    exported, before = study.corrections.read_bytes(), census(study.objects())
    study.analyse(study.section, shift=1.5)
    study.overlay()
    assert census(study.objects()) == before
    assert before["Mitosis"] == 1 and "Proposed tumor region" not in before
    assert study.corrections.read_bytes() == exported

    shutil.rmtree(study.qpproj.parent)
    study.overlay()
    assert census(study.objects()) == before - Counter(["Mitosis"])

    as_pathologist(study.qpproj, "removeObjects(getAnnotationObjects(), true)")
    study.export()
    assert [class_of(each) for each in read_features(study.corrections)] == ["Immune cells"]
    as_pathologist(study.qpproj, "removeObjects(getCellObjects(), true)")
    study.export()
    assert not study.corrections.exists()


def test_any_edit_of_mdsss_objects_stays_also_after_everything_has_moved(study, tmp_path):
    edits = """getAnnotationObjects()[0].with { it.ROI = it.ROI.translate(50, 0) }
        getCellObjects()[0].name = 'mitosis?'
        getTileObjects().find { it.pathClass.name == 'Patch' }.pathClass = getPathClass('Tumor')
        getTileObjects().find { it.pathClass.name == 'Kept tile' }.pathClass = getPathClass('Ignore*')"""  # noqa: E501
    as_pathologist(study.qpproj, edits)
    moved = Study(study.root.rename(tmp_path / "elsewhere"))
    moved.overlay()
    features = moved.objects()
    assert sum(each["properties"].get("name") == "mitosis?" for each in features) == 1
    assert len(of_class(features, *CLASS_NAMES)) == len(study.cells)
    marks = read_annotations(moved.corrections, ClassSettings())
    assert marks.ignore.bounds[:3] == (0, 0, 1250)
    assert not (marks.tumor or len(marks.points) or len(marks.areas))
    (proposal,) = of_class(features, "Proposed tumor region")
    assert shapely.geometry.shape(proposal["geometry"]).bounds == (250, 200, 650, 500)
    assert [(slide.path, slide.moved) for slide in project_slides(moved.qpproj)] == [
        (moved.slide, False)
    ]


def test_data_that_is_half_saved_or_from_a_newer_qupath_is_left_alone(study):
    half = study.data.read_bytes()[:-5000]
    study.data.write_bytes(half)
    for step in (study.export, study.overlay):
        with pytest.raises(MdssError, match="being saved or is damaged"):
            step()
    study.qpproj.write_text(json.dumps(json.loads(study.qpproj.read_text()) | {"version": "1.0.0"}))
    with pytest.raises(MdssError, match=r"saved by QuPath 1\.0\.0"):
        study.overlay()
    study.qpproj.unlink()
    with pytest.raises(MdssError, match="its folder is not empty"):
        study.overlay()
    assert study.data.read_bytes() == half


def test_a_save_in_an_open_qupath_during_the_overlay_is_not_overwritten(study):
    saved = study.data.read_bytes()
    study.analyse(study.section, shift=1.5)
    with ThreadPoolExecutor(1) as pool:
        overlay = pool.submit(study.overlay)
        while wait([overlay], timeout=0.01).not_done:
            study.data.touch()
    with pytest.raises(MdssError, match="saved in QuPath meanwhile"):
        overlay.result()
    assert study.data.read_bytes() == saved


def test_the_load_script_restores_the_layers_and_refuses_another_slides(study):
    before = census(study.objects())
    as_pathologist(study.qpproj, "removeObjects(getCellObjects(), true)")
    assert study.run_in_editor("load_results.groovy").returncode == 0
    assert census(study.objects()) == before

    about = study.root / "overlay/layers.json"
    about.write_text(json.dumps(json.loads(about.read_text()) | {"width": 7}))
    done = study.run(f"--args={about.parent}", study.scripts / "load_results.groovy")
    assert done.returncode == 1 and "belongs to an image of 7 x" in done.stdout


def test_a_forest_trained_by_the_script_labels_alike_in_qupath_and_mdss(study):
    train = [f"--args={study.qpproj}", study.scripts / "train_classifier.groovy"]
    assert "Label cells of two or more" in run_script(*train).stdout

    truth = study.cells
    for code, name in enumerate(("Tumour", "Lymphocytes", "Stroma")):
        x, y = (values[truth.classes == code][:150].tolist() for values in (truth.x, truth.y))
        points = f"ROIs.createPointsROI({x} as double[], {y} as double[], ImagePlane.defaultPlane)"
        annotation = f"PathObjects.createAnnotationObject({points}, getPathClass('{name}'))"
        as_pathologist(study.qpproj, f"addObject({annotation})")
    done = study.run_in_editor("train_classifier.groovy")
    assert done.returncode == 0, done.stdout
    (forest,) = (study.qpproj.parent / "classifiers/object_classifiers").iterdir()

    settings = json.loads((study.scripts / "mdss.json").read_text()) | {"classifier": str(forest)}
    (study.scripts / "mdss.json").write_text(json.dumps(settings))
    done = study.run_in_editor("detect_cells.groovy")
    assert done.returncode == 0, done.stdout
    (export,) = (study.qpproj.parent / "exports").iterdir()
    cells = concatenate(read_export(export, mpp=MPP, classes=ClassSettings()))
    assert (load_classifier(forest, ClassSettings()).classify(cells, None) == cells.classes).all()
    nearest = np.hypot(cells.x[:, None] - truth.x, cells.y[:, None] - truth.y).argmin(axis=1)
    assert len(cells) == pytest.approx(len(truth), rel=0.2)
    assert (truth.classes[nearest] == cells.classes).mean() > 0.8

    study.export()
    assert len(read_features(study.corrections)) == 3  # no detected cell passes for a label
