"""Carrying a cohort's slides to their goal, and the summaries of a project."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from mdss.files import digest
from mdss.study.cohort import Cohort
from mdss.study.engines import require_qupath
from mdss.study.folder import PAGE
from mdss.study.freshness import is_current, locked, making
from mdss.study.record import SlideRecord
from mdss.study.runner import Runner

INDEX, TIL_TABLE = "index.html", "til_scores.csv"
log = logging.getLogger("mdss")


def preprocess(cohorts: Sequence[Cohort], runner: Runner) -> list[SlideRecord]:
    for cohort in cohorts:
        take_corrections(cohort)
    records = runner.run([job for cohort in cohorts for job in cohort.jobs])
    remaining = iter(records)
    for cohort in cohorts:
        cohort.records = {job.out.name: next(remaining) for job in cohort.jobs}
        summarise(cohort)
    return records


def take_corrections(cohort: Cohort) -> None:
    """Copy out of the QuPath project what pathologists have drawn there since the last run."""
    project = replace(cohort.project)  # a copy lists the annotation files anew
    qpproj, settings, search = project.qupath_project, project.study.settings, project.slide_places
    if not qpproj.exists():
        return
    from mdss.qupath.project import corrections_are_current, export_corrections

    if corrections_are_current(qpproj, project.corrections, search):
        return
    log.info(f"Reading the annotations of {qpproj}")
    qupath = require_qupath(settings, f"{qpproj}: reading its annotations")
    export_corrections(qupath, qpproj, project.corrections, settings=settings.qupath, search=search)
    cohort.jobs = [
        job.but(annotations=project.annotations_of(job.slide, job.out.name)) for job in cohort.jobs
    ]


def summarise(cohort: Cohort) -> None:
    results, records = cohort.results, list(cohort.records.values())
    pages = [job.folder / PAGE for job in cohort.jobs]
    key = digest(records, cohort.matching.slides, [page.parts[-3] for page in pages])
    if is_current(results / INDEX, key) and (results / TIL_TABLE).exists():
        return
    from mdss.report.slide_index import write_slide_index
    from mdss.study.til_summary import write_til_table

    with locked(results), making(results / INDEX, key):
        linked = [
            (record, None if record.status == "failed" else page)
            for record, page in zip(records, pages, strict=True)
        ]
        write_slide_index(results / INDEX, cohort.project.name, linked)
        patients = {patient: cohort.records_of(patient) for patient in cohort.matching.slides}
        write_til_table(results / TIL_TABLE, records, patients)
