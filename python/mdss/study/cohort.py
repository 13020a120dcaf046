"""A project as one run sees it: its jobs, its patients, and what is wrong with it."""

import difflib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from mdss.errors import MdssError
from mdss.slides.formats import slide_name
from mdss.study.clinical import find_table, read_clinical
from mdss.study.clinical_records import ClinicalTable, Exclusion
from mdss.study.clinical_slides import Matching, match_slides
from mdss.study.engines import Detector
from mdss.study.isolation import Worker
from mdss.study.job import Job
from mdss.study.planning import name_clashes, plan_jobs
from mdss.study.project import EXCLUDED_BY_USER, PROJECT_FILE, Project, names_of
from mdss.study.record import Goal, SlideRecord

Adjust = Callable[[Job], Job]  # how a command departs from the study's settings


def unchanged(job: Job) -> Job:
    return job


@dataclass
class Cohort:
    project: Project
    results: Path
    jobs: list[Job] = field(default_factory=list)
    table: ClinicalTable | None = None
    missing_table: Path | None = None  # where it was sought
    matching: Matching = field(default_factory=lambda: Matching({}, []))
    problems: list[str] = field(default_factory=list)  # each stops the run
    needed_bytes: float = 0.0
    records: dict[str, SlideRecord] = field(default_factory=dict)  # by image name, once run

    def notes(self) -> Iterator[str]:
        """What costs a slide or a patient, but lets the rest go on."""
        yield from (job.fault for job in self.jobs if job.fault)
        for left_out in self.matching.exclusions:
            if left_out.reason != EXCLUDED_BY_USER:
                yield f"{self.project.name}: {left_out.kind} {left_out.name}: {left_out.reason}"

    def folder_of(self, name: str) -> Path:
        return next(job.out for job in self.jobs if job.out.name == name)

    def records_of(self, patient: str) -> list[SlideRecord]:
        return [
            self.records[name] for name in self.matching.slides[patient] if name in self.records
        ]

    def site_of(self, patient: str) -> str:
        stated = self.table.patients[patient].site if self.table else ""
        return stated or self.project.settings.site

    def label_of(self, patient: str) -> bool | None:
        return self.table.patients[patient].label if self.table else None


def prepare_cohort(
    project: Project,
    goal: Goal,
    engine: Detector,
    worker: Worker | None,
    adjust: Adjust = unchanged,
    *,
    slides: Sequence[Path] | None = None,
) -> Cohort:
    """Look at everything, and note each problem instead of stopping at the first."""
    cohort = Cohort(project, project.results)
    try:
        files = list(project.all_slides) if slides is None else slides
    except MdssError as error:
        return replace(cohort, problems=[str(error)])
    if not files and slides is None:
        cohort.problems.append(f"{project.name} has no slides: put them in {project.source}")
    wanted = [slide for slide in files if not project.excludes(slide, slide_name(slide))]

    def make_job(slide: Path, name: str) -> Job:
        return adjust(project.job(slide, name, goal=goal, engine=engine))

    plan = plan_jobs(wanted, make_job, worker)
    cohort.jobs = [job for job in plan.jobs if not project.excludes(job.slide, job.out.name)]
    cohort.needed_bytes = plan.needed_bytes
    cohort.problems += name_clashes(cohort.jobs)
    if (classifier := make_job(Path(), "").classifier) and not classifier.is_file():
        cohort.problems.append(f"{classifier}: no such classifier file")
    if slides is None and files:
        cohort.problems += misnamed_slides(project, plan.jobs)
    read_table(cohort)
    match_patients(cohort)
    left_out = {slide_name(slide) for slide in set(files) - set(wanted)}
    left_out |= {job.out.name for job in plan.jobs} - {job.out.name for job in cohort.jobs}
    cohort.matching.exclusions.extend(
        Exclusion("slide", name, EXCLUDED_BY_USER) for name in sorted(left_out)
    )
    return cohort


def read_table(cohort: Cohort) -> None:
    project, columns = cohort.project, cohort.project.settings.clinical
    try:
        path = find_table(project.folder, columns)
        if path and path.exists():
            cohort.table = read_clinical(path, columns, project.study.settings.evaluation)
        else:
            cohort.missing_table = path or project.folder / "clinical.csv"
    except MdssError as error:
        cohort.problems.append(str(error))


def match_patients(cohort: Cohort) -> None:
    names = {job.out.name: slide_name(job.slide) for job in cohort.jobs}
    try:
        if names:
            cohort.matching = match_slides(cohort.table, names, cohort.project.settings.clinical)
    except MdssError as error:
        cohort.problems.append(str(error))


def misnamed_slides(project: Project, jobs: Sequence[Job]) -> Iterator[str]:
    """A correction or an exclusion that names no slide would silently do nothing."""
    known = {name for job in jobs for name in names_of(job.slide, job.out.name)}
    known |= {name for slide in project.all_slides for name in names_of(slide, slide.name)}
    settings, file = project.settings, project.folder / PROJECT_FILE
    uses = {
        name: f"{file}: {key} lists {name!r}, which"
        for key in ("include", "exclude", "slide_mpp")
        for name in getattr(settings, key)
    }
    for name, paths in project.annotation_files.items():
        excluded = name.rpartition("_region")[0] in map(str.casefold, settings.exclude)
        if paths[0].parent != project.corrections and not excluded:
            uses[name] = f"{paths[0]}: its name"
    for name, use in uses.items():
        if name.casefold() not in known:
            nearest = difflib.get_close_matches(name.casefold(), known, n=1, cutoff=0)
            yield f"{use} matches no slide; did you mean {nearest[0]}?"
