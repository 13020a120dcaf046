"""`mdss segment`: from slides to classified cells."""

import filecmp
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from mdss.errors import MdssError
from mdss.settings.study import Engine, Settings
from mdss.slides.formats import slide_name
from mdss.study.engines import choose_engine
from mdss.study.job import Job
from mdss.study.planning import (
    MakeJob,
    find_slides,
    lack_of_space,
    name_clashes,
    plan_jobs,
    refuse,
    without_companions,
)
from mdss.study.project import STUDY_FILE, Study, open_study
from mdss.study.record import SlideRecord
from mdss.study.runner import Runner

Paths = Path | str | Sequence[Path | str]


def segment(
    slides: Paths = (),
    *,
    out: Path | str | None = None,
    project: Path | str | None = None,
    engine: Engine = "auto",
    mpp: float | None = None,
    classifier: Path | str | None = None,
    region: Path | str | None = None,
    all_measurements: bool = False,
    ignore_quality: bool = False,
    settings: Path | str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> list[SlideRecord]:
    """Detect and classify the cells of some slides into `out`, or those of a project.

    Only what is stale is redone. A slide that fails does not raise: its record says why.

    >>> [record] = segment("slide.svs", out="results")  # doctest: +SKIP
    >>> record.counts, record.til["eTILs"]  # doctest: +SKIP
    """
    if bool(project) == bool(slides) or bool(slides) != bool(out) or (project and settings):
        raise MdssError("give either slides with --out DIR, or --project NAME alone")
    files = slide_paths(slides)
    if region and len(files) != 1:
        raise MdssError("--region fits one slide; in a project, put NAME.geojson in annotations/")
    options: dict[str, object] = {
        "classifier": classifier and existing_file(classifier),
        "region": region and existing_file(region),
        **mpp_option(mpp, files),
        "keep": ignore_quality,
    }

    def with_options(job: Job) -> Job:
        if all_measurements:
            job = job.but(settings=job.settings.model_copy(update={"all_measurements": True}))
        return job.but(**{name: value for name, value in options.items() if value})

    with Runner(workers, scheduler) as runner:
        if project:
            from mdss.study.checking import check_project
            from mdss.study.preprocessing import preprocess

            findings = check_project(project, "cells", engine, runner.worker, with_options)
            return preprocess(findings.accept(), runner)
        study, folder = loose_study(settings), Path(out or "").absolute()
        detector = choose_engine(engine, study.settings)
        template = Job(
            slide=files[0],
            out=folder,
            goal="cells",
            settings=study.settings,
            engine=detector,
            classifier=existing_file(study.classifier),
        )
        jobs = plan_loose(files, each_into(folder, with_options(template)), runner)
        return runner.run(jobs)


def each_into(out: Path, template: Job) -> MakeJob:
    return lambda slide, name: template.but(slide=slide, out=out / name)


def plan_loose(files: Sequence[Path], make_job: MakeJob, runner: Runner) -> list[Job]:
    plan = plan_jobs(files, make_job, runner.worker)
    space = lack_of_space(plan.jobs[0].out.parent, plan.needed_bytes)
    refuse([*name_clashes(plan.jobs), *taken_folders(plan.jobs), *space])
    return plan.jobs


def taken_folders(jobs: Sequence[Job]) -> Iterator[str]:
    """Results of another slide of the same name, from an earlier call, are not ours to replace."""
    for job in jobs:
        record = job.folder.record()
        earlier = record.source.locate(job.out) if record and record.stages else None
        if earlier and not earlier.samefile(job.slide) and not filecmp.cmp(earlier, job.slide):
            yield f"{job.out}: holds the results of {earlier}, not {job.slide}; use another --out"


def loose_study(settings: Path | str | None) -> Study:
    return open_study(settings) if settings else Study(Path(STUDY_FILE), Settings())


def slide_paths(slides: Paths) -> list[Path]:
    """Files as given and the slides inside folders, each once."""
    files = []
    for path in as_paths(slides):
        found = find_slides(path) if path.is_dir() else [existing_file(path)]
        if not found:
            raise MdssError(f"{path}: holds no slides")
        files += found
    if nameless := [file for file in files if not slide_name(file).strip(". ")]:
        raise MdssError(f"{nameless[0]}: has no name to give its result folder; rename it")
    return without_companions(list(dict.fromkeys(files)))


def as_paths(given: Paths) -> list[Path]:
    names = [given] if isinstance(given, str | os.PathLike) else given
    return [Path(name).absolute() for name in names]


def existing_file(name: Path | str) -> Path:
    if not Path(name).is_file():
        raise MdssError(f"{name}: no such file")
    return Path(name).absolute()


def mpp_option(mpp: float | None, files: Sequence[Path]) -> dict[str, float | None]:
    """In a batch it is meant for the slides that lack a size, and must not rescale the others."""
    return {"mpp" if len(files) == 1 else "fallback_mpp": checked_mpp(mpp)}


def checked_mpp(mpp: float | None) -> float | None:
    if mpp is not None and not 0 < mpp < float("inf"):
        raise MdssError(f"--mpp must be a positive number of micrometres, not {mpp}")
    return mpp
