"""`mdss train-classifier`: from labels, wherever users keep them, to a cell classifier."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from mdss.cells.classifiers.labelled import LabelledImage, find_labelled_images
from mdss.cells.classifiers.training import train_classifier as train_on_images
from mdss.cells.classifiers.validation import ClassifierReport
from mdss.errors import MdssError
from mdss.parallel import core_count
from mdss.study.checking import check_project
from mdss.study.cohort import Cohort
from mdss.study.isolation import Worker
from mdss.study.job import Job
from mdss.study.planning import refuse
from mdss.study.preprocessing import take_corrections
from mdss.study.segmenting import Paths, as_paths, checked_mpp, loose_study


def train_classifier(
    sources: Paths = (),
    *,
    out: Path | str,
    project: Path | str | None = None,
    kind: Literal["forest", "paper", "network"] = "forest",
    tissue: str | None = None,
    mpp: float | None = None,
    settings: Path | str | None = None,
    seed: int = 0,
    validate: bool = True,
    workers: int | None = None,
) -> ClassifierReport:
    """Train on folders of labelled images and on a project's annotations, validated by patient."""
    if not sources and not project:
        raise MdssError("give folders of labelled images, or --project NAME, or both")
    study, mpp = loose_study(settings), checked_mpp(mpp)
    images: list[LabelledImage] = []
    if project:
        with Worker() as worker:
            findings = check_project(project, "cells", "auto", worker, without_classifier)
        refuse(findings.problems)
        images += labelled_images(findings.cohorts[0])
        study = study if settings else findings.cohorts[0].project.study
    with TemporaryDirectory(prefix="mdss-") as scratch:
        for folder in as_paths(sources):
            images += find_labelled_images(folder, Path(scratch))
        return train_on_images(
            with_mpp(images, mpp),
            Path(out),
            kind=kind,
            tissue=tissue,
            detection=study.settings.detection,
            classes=study.settings.classes,
            seed=seed,
            workers=workers or core_count(),
            validate=validate,
        )


def with_mpp(images: Sequence[LabelledImage], mpp: float | None) -> list[LabelledImage]:
    """Beside a user's own images, a public set keeps the pixel size that it is known to have."""
    mixed = not all(image.public_set for image in images)
    return [
        image
        if image.fallback_mpp or (mixed and image.public_set)
        else replace(image, fallback_mpp=mpp)
        for image in images
    ]


def without_classifier(job: Job) -> Job:
    """The study may already name the classifier that is about to be trained."""
    return job.but(classifier=None)


def labelled_images(cohort: Cohort) -> Iterator[LabelledImage]:
    take_corrections(cohort)
    patients = {
        name: patient for patient, names in cohort.matching.slides.items() for name in names
    }
    annotated = [job for job in cohort.jobs if job.annotations]
    if not annotated:
        raise MdssError(
            f"{cohort.project.folder}: has no labels; mark cells in its QuPath project, or put "
            "QuPath's export of each slide in annotations/NAME.geojson"
        )
    for job in annotated:
        patient = patients.get(job.out.name, job.slide.name)
        for file in job.annotations:
            yield LabelledImage(
                job.slide, file, patient, job.image, job.mpp, fallback_mpp=job.fallback_mpp
            )
