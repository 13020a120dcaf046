"""`mdss predict`: a score and a page for each patient, with or without outcomes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mdss.errors import MdssError
from mdss.settings.study import Engine, ProjectSettings, Settings
from mdss.study.checking import check_project
from mdss.study.cohort import Cohort, match_patients
from mdss.study.engines import choose_engine
from mdss.study.folder import RECORD, SlideFolder
from mdss.study.job import Job, input_digest
from mdss.study.planning import name_clashes, refuse
from mdss.study.preprocessing import preprocess
from mdss.study.project import DEFAULT_STUDY, Project, Study, open_project
from mdss.study.record import SlideRecord
from mdss.study.runner import Runner
from mdss.study.sampling import stored_job
from mdss.study.scoring import SCORES, PatientResult, predict_cohort, publish
from mdss.study.segmenting import Paths, as_paths, each_into, mpp_option, plan_loose, slide_paths
from mdss.study.trained import TrainedModel

# Where a project's slides are processed again for a model that has another cell classifier.
FOR_MODEL = "slides-for-model"
log = logging.getLogger("mdss")


@dataclass(frozen=True)
class Scores:
    patients: list[PatientResult]
    table: Path
    slides: list[SlideRecord]
    notices: list[str]


def predict(
    sources: Paths = (),
    *,
    out: Path | str | None = None,
    project: Path | str | None = None,
    model: Path | str | None = None,
    engine: Engine = "auto",
    mpp: float | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Scores:
    """Score a project's patients, or some slides or result folders, each file as one patient.

    The model is the study's unless one is given. Cells are classified by the model's classifier.
    """
    if bool(project) == bool(sources) or bool(sources) != bool(out) or (project and mpp):
        raise MdssError("give either slides or result folders with --out DIR, or --project NAME")
    study = open_project(project, []).study if project else Study(DEFAULT_STUDY, Settings())
    trained = TrainedModel(Path(model) if model else study.model)
    with Runner(workers, scheduler) as runner:
        if project:
            [cohort] = check_project(project, "sequences", engine, runner.worker).accept()
            fit_project(cohort, trained)
        else:
            cohort = loose_cohort(sources, Path(out or "").absolute(), trained, engine, mpp, runner)
        records = preprocess([cohort], runner)
    results = publish(cohort, predict_cohort(cohort, trained), trained)
    return Scores(results, cohort.results / SCORES, records, list(trained.notices()))


def fit_project(cohort: Cohort, model: TrainedModel) -> None:
    study, theirs = cohort.project.study, model.provenance.classifier
    model.require_settings(study.settings, study.file)
    if theirs and theirs.digest != input_digest(study.classifier):
        folder = cohort.results / FOR_MODEL
        log.info(f"The model has a cell classifier of its own, so its cells are kept in {folder}")
        classifier = model.unpack_classifier(folder)
        cohort.jobs = [
            job.but(out=folder / job.out.name, classifier=classifier) for job in cohort.jobs
        ]


def loose_cohort(
    sources: Paths,
    out: Path,
    model: TrainedModel,
    engine: Engine,
    mpp: float | None,
    runner: Runner,
) -> Cohort:
    paths = as_paths(sources)
    folders = [folder for path in paths for folder in result_folders(path)]
    files = slide_paths([path for path in paths if not result_folders(path)])
    jobs = [job_of_folder(folder, out, model) for folder in folders]
    if files:
        template = Job(
            slide=files[0],
            out=out,
            goal="sequences",
            settings=model.settings,
            engine=choose_engine(engine, model.settings),
            classifier=model.unpack_classifier(out / "slides"),
        ).but(**mpp_option(mpp, files))
        jobs += plan_loose(files, each_into(out / "slides", template), runner)
    refuse(name_clashes(jobs))
    project = Project(out, ProjectSettings(), Study(DEFAULT_STUDY, model.settings))
    cohort = Cohort(project, out, jobs)
    match_patients(cohort)
    return cohort


def result_folders(path: Path) -> Sequence[Path]:
    """The folder itself if it holds one slide's results, or else those inside it that do."""
    records = [path / RECORD] if (path / RECORD).exists() else sorted(path.glob(f"*/{RECORD}"))
    return [record.parent for record in records]


def job_of_folder(folder: Path, out: Path, model: TrainedModel) -> Job:
    """Go on from a folder's cells, or find them again in `out` if another classifier named them."""
    record = SlideFolder(folder).record()
    slide = record.source.locate(folder) if record else None
    if not record or not slide:
        raise MdssError(f"{folder}: the slide of these results has moved; give the slide itself")
    job = stored_job(record, folder, slide)
    if "cells" not in record.stages:
        return job.but(fault=record.reason if record.status == "failed" else None, keep=False)
    if "features" not in record.stages:
        sequences = {"sampling": model.settings.sampling, "features": model.settings.features}
        job = job.but(settings=job.settings.model_copy(update=sequences))
    model.require_settings(job.settings, folder)
    ours, theirs = record.classifier, model.provenance.classifier
    if not ours or not theirs or ours.digest == theirs.digest:
        return job
    log.info(f"{record.name}: finding its cells again, for the model's own classifier")
    return job.but(
        out=out / FOR_MODEL / record.name,
        engine="qupath" if record.engine == "qupath" else "builtin",
        classifier=model.unpack_classifier(out / FOR_MODEL),
        settings=job.settings.model_copy(update={"classes": model.settings.classes}),
    )
