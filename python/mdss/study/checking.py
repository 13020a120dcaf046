"""One pass over projects before any long work, which finds every problem at once."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mdss.errors import MdssError
from mdss.settings.study import Engine
from mdss.study.cohort import Adjust, Cohort, prepare_cohort, unchanged
from mdss.study.engines import study_engine, write_pin
from mdss.study.isolation import Worker
from mdss.study.leaks import repeated_patients, repeated_slides
from mdss.study.planning import lack_of_space, refuse
from mdss.study.project import DEFAULT_STUDY, Project, Study, open_project, open_study
from mdss.study.record import Goal

# A table such as TCGA's lists hundreds of patients whose slides were never downloaded.
MAX_NOTES_BEFORE_A_RUN = 20
log = logging.getLogger("mdss")


@dataclass(frozen=True)
class Findings:
    cohorts: list[Cohort]
    problems: list[str]  # each stops the run

    @property
    def notes(self) -> list[str]:
        """Slides that will fail, and slides and patients that nothing matches."""
        return [note for cohort in self.cohorts for note in cohort.notes()]

    def accept(self, *, tell_notes: bool = True) -> list[Cohort]:
        """The cohorts, ready to run. From here on the study is tied to its engine."""
        notes = self.notes if tell_notes else []
        for note in notes[:MAX_NOTES_BEFORE_A_RUN]:
            log.warning(note)
        if len(notes) > MAX_NOTES_BEFORE_A_RUN:
            log.warning(f"... and {len(notes) - MAX_NOTES_BEFORE_A_RUN} more; see `mdss check`")
        refuse(self.problems)
        for cohort in self.cohorts:
            if cohort.jobs and (engine := cohort.jobs[0].engine) in ("builtin", "qupath"):
                write_pin(cohort.project.study.engine_pin, engine)
        return self.cohorts


def check(study: Path | str = DEFAULT_STUDY, *, project: Path | str | None = None) -> Findings:
    """Find every problem of a study, or of one project, and change nothing."""
    with Worker() as worker:
        if project:
            return check_project(project, "sequences", "auto", worker)
        return check_study(study, worker)


def check_project(
    name: Path | str, goal: Goal, engine: Engine, worker: Worker, adjust: Adjust = unchanged
) -> Findings:
    problems: list[str] = []
    project = open_project(name, problems)
    return examine(project.study, [project], goal, engine, worker, problems, adjust)


def check_study(file: Path | str, worker: Worker, *, only_training: bool = False) -> Findings:
    problems: list[str] = []
    study, projects = open_study(file, problems), []
    try:
        names = [
            name for name, role in study.roles().items() if role == "train" or not only_training
        ]
    except MdssError as error:
        return Findings([], [*problems, str(error)])
    for name in names:
        try:
            projects.append(study.project(name, problems))
        except MdssError as error:
            problems.append(str(error))
    findings = examine(study, projects, "sequences", "auto", worker, problems)
    for cohort in findings.cohorts:
        if cohort.missing_table:
            name = cohort.project.name
            problems.append(f"{name} has no clinical table: put it at {cohort.missing_table}")
    problems += [*repeated_patients(findings.cohorts), *repeated_slides(findings.cohorts)]
    return findings


def examine(
    study: Study,
    projects: Sequence[Project],
    goal: Goal,
    engine: Engine,
    worker: Worker,
    problems: list[str],
    adjust: Adjust = unchanged,
) -> Findings:
    detector = study_engine(engine, study.settings, study.engine_pin)
    cohorts = [prepare_cohort(project, goal, detector, worker, adjust) for project in projects]
    problems += [problem for cohort in cohorts for problem in cohort.problems]
    problems += lack_of_space(study.file.parent, sum(cohort.needed_bytes for cohort in cohorts))
    return Findings(cohorts, problems)
