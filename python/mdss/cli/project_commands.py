"""Commands that set projects up and look at them."""

from itertools import groupby
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, echo

import mdss
from mdss.cli import options
from mdss.cli.printing import print_lines, tally


def init(
    name: Annotated[str, Argument(metavar="NAME", help="The new folder of projects/, or a path.")],
    slides: Annotated[
        Path | None, Option(metavar="DIR", help="The folder of slides, or a QuPath project.")
    ] = None,
    table: Annotated[Path | None, Option(metavar="FILE", help="The clinical table.")] = None,
) -> None:
    """Lay out a project from a folder of slides and a table."""
    file = mdss.init(name, slides=slides, table=table)
    echo(f"Wrote {file}. Name the table's columns there, under [clinical].")
    echo(f"Give it a role in {file.parent.with_name('study.toml')}, then run `mdss check`.")


def check(study: options.Study = options.DEFAULT_STUDY, project: options.Project = None) -> None:
    """Report every problem of a study or a project."""
    findings = mdss.check(study, project=project)
    print_lines(findings.notes)
    for cohort in findings.cohorts:
        patients = len(cohort.matching.slides)
        echo(f"{cohort.project.name}: {len(cohort.jobs)} slides, {patients} patients")
    if findings.problems:
        raise mdss.MdssError("\n".join(findings.problems))
    if any(job.fault for cohort in findings.cohorts for job in cohort.jobs):
        raise Exit(1)


def status(project: options.Project = None) -> None:
    """Show each slide's stage, and why any failed."""
    rows = mdss.status(project)
    if not rows:
        echo("No slides yet. Put them in the slides/ folder of a project.")
    for name, group in groupby(rows, lambda row: row.project):
        slides = list(group)
        width = max(len(row.slide) for row in slides)
        echo(f"{name}: {tally(row.stage for row in slides)}")
        print_lines(f"  {r.slide:{width}}  {r.stage:9}  {r.reason or ''}".rstrip() for r in slides)


def doctor(settings: options.Settings = None) -> None:
    """Show what was found, and how to get what is missing."""
    print_lines(mdss.doctor(settings))
