"""`mdss status`: how far each slide has come. No slide is opened."""

from dataclasses import dataclass
from pathlib import Path

from mdss.errors import MdssError
from mdss.study.engines import read_pin
from mdss.study.job import Job
from mdss.study.planning import plan_jobs
from mdss.study.project import EXCLUDED_BY_USER, PROJECT_FILE, PROJECTS, Project, open_project


@dataclass(frozen=True)
class SlideStatus:
    project: str
    slide: str
    stage: str  # new, stale, failed, excluded, cells or sequences
    reason: str | None = None


def status(project: Path | str | None = None) -> list[SlideStatus]:
    """The slides of one project, or of all in projects/."""
    names = [project] if project else sorted(PROJECTS.glob(f"*/{PROJECT_FILE}"))
    if not names:
        raise MdssError(f"{PROJECTS}: holds no project; give --project, or start with `mdss init`")
    return [row for name in names for row in project_status(open_project(name))]


def project_status(project: Project) -> list[SlideStatus]:
    study = project.study
    named = None if study.settings.engine == "auto" else study.settings.engine
    engine = named or read_pin(study.engine_pin) or "builtin"

    def make_job(slide: Path, name: str) -> Job:
        return project.job(slide, name, goal="sequences", engine=engine)

    return [
        SlideStatus(project.name, job.out.name, *stage_of(job, project))
        for job in plan_jobs(list(project.all_slides), make_job, None).jobs
    ]


def stage_of(job: Job, project: Project) -> tuple[str, str | None]:
    if project.excludes(job.slide, job.out.name):
        return "excluded", EXCLUDED_BY_USER
    for goal in ("sequences", "cells"):
        if record := job.but(goal=goal).finished_record():
            return (goal if record.status == "ok" else record.status), record.reason
    record = job.folder.record()
    if record is None:
        return "new", None
    if record.status == "failed":
        return "failed", record.reason
    return "stale", "the slide, its annotations or the settings have changed"
