"""`mdss overlay`: results as layers for QuPath."""

import logging
from dataclasses import dataclass
from pathlib import Path

from mdss.arrays import Floats
from mdss.cells.classifiers.loading import load_classifier
from mdss.errors import MdssError
from mdss.files import digest, located
from mdss.parallel import progress
from mdss.qupath.finding import QuPath, find_qupath
from mdss.qupath.layers import write_layers
from mdss.qupath.project import Overlay, update_project
from mdss.study.checking import check_project
from mdss.study.cohort import Cohort
from mdss.study.folder import SlideFolder
from mdss.study.freshness import is_current, making
from mdss.study.job import input_digest
from mdss.study.predicting import result_folders
from mdss.study.preprocessing import preprocess
from mdss.study.record import SlideRecord
from mdss.study.runner import Runner
from mdss.study.scoring import predict_cohort
from mdss.study.segmenting import Paths, as_paths
from mdss.study.trained import TrainedModel

LAYERS = "overlay"
log = logging.getLogger("mdss")


@dataclass(frozen=True)
class Overlays:
    layers: list[Path]  # a folder of GeoJSON and PNG files for each slide
    qupath_project: Path | None
    slides: list[SlideRecord]


def overlay(
    folders: Paths = (), *, project: Path | str | None = None, workers: int | None = None
) -> Overlays:
    """Write the layers of result folders, or of a project and then its QuPath project too."""
    if bool(project) == bool(folders):
        raise MdssError("give either result folders or --project NAME")
    if not project:
        return Overlays([layers_of(folder, None) for folder in found(folders)], None, [])
    with Runner(workers) as runner:
        [cohort] = check_project(project, "sequences", "auto", runner.worker).accept()
        records = preprocess([cohort], runner)
    risks = sequence_risks(cohort)
    overlays = [
        Overlay(
            job.slide, job.image, record.pixel_size_um, layers_of(job.out, risks.get(record.name))
        )
        for job, record in progress(list(zip(cohort.jobs, records, strict=True)), "Layers")
        if record.status != "failed" and "cells" in record.stages and record.pixel_size_um
    ]
    layers = [each.layers for each in overlays]
    qupath = find_qupath(cohort.project.study.settings.qupath)
    if not qupath or not overlays:
        return Overlays(layers, None, records)
    return Overlays(layers, fill_project(qupath, cohort, overlays), records)


def found(paths: Paths) -> list[Path]:
    for path in as_paths(paths):
        if not result_folders(path):
            raise MdssError(f"{path}: holds no results of `mdss segment`")
    folders = [folder for path in as_paths(paths) for folder in result_folders(path)]
    return [f for f in folders if (record := SlideFolder(f).record()) and "cells" in record.stages]


def layers_of(folder: Path, probabilities: Floats | None) -> Path:
    record = SlideFolder(folder).record()
    key = digest(
        record and record.stages, None if probabilities is None else probabilities.tolist()
    )
    if not is_current(folder / LAYERS, key):
        with making(folder / LAYERS, key):
            write_layers(folder, folder / LAYERS, probabilities=probabilities)
    return folder / LAYERS


def sequence_risks(cohort: Cohort) -> dict[str, Floats]:
    """By slide, if the study has a model that fits these very sequences."""
    study = cohort.project.study
    if not study.model.exists():
        return {}
    model = TrainedModel(study.model)
    try:
        model.require_settings(study.settings, study.file)
        if (note := model.provenance.classifier) and note.digest != input_digest(study.classifier):
            raise MdssError(f"{study.model}: was trained with another cell classifier")
    except MdssError as error:
        log.warning(f"{error}. The tiles show no risk until `mdss train` has run.")
        return {}
    return {
        slide: probabilities
        for prediction in predict_cohort(cohort, model).values()
        if not prediction.no_call
        for slide, probabilities in prediction.probabilities.items()
    }


def fill_project(qupath: QuPath, cohort: Cohort, overlays: list[Overlay]) -> Path:
    project, settings = cohort.project, cohort.project.study.settings
    classifier = load_classifier(project.study.classifier, settings.classes)
    qpproj = located(project.qupath_project)
    log.info(f"Updating {qpproj} with QuPath {qupath.version}")
    update_project(
        qupath,
        qpproj,
        overlays,
        corrections=project.corrections,
        detection=settings.detection,
        classes=settings.classes,
        classifier=classifier.path if classifier.kind == "qupath" else None,
        settings=settings.qupath,
        search=project.slide_places,
    )
    return qpproj
