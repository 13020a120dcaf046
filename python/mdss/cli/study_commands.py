"""Commands on patients and studies."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, echo

import mdss
from mdss.cli import options
from mdss.cli.printing import finish, metrics_line, print_evaluation, print_lines

Column = Annotated[str | None, Option(metavar="COL", help="A column of --table.")]


def train(
    study: options.Study = options.DEFAULT_STUDY,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Train the recurrence model on a study's training cohort."""
    result = mdss.train(study, workers=workers, scheduler=scheduler)
    echo(f"Model: {result.model}")
    finish(result.slides)


def predict(
    sources: Annotated[
        list[Path] | None,
        Argument(metavar="[SLIDE|FOLDER]...", help="Slides, or results of segment or sample."),
    ] = None,
    out: options.Out = None,
    project: options.Project = None,
    model: Annotated[
        Path | None, Option(metavar="FILE", help="The model; by default the study's.")
    ] = None,
    engine: options.Engine = "auto",
    mpp: options.Mpp = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Score patients, and write a page for each."""
    result = mdss.predict(
        sources or (),
        out=out,
        project=project,
        model=model,
        engine=engine,
        mpp=mpp,
        workers=workers,
        scheduler=scheduler,
    )
    print_lines(result.notices)
    for each in result.patients:
        p = each.prediction
        share = "" if p.score is None else f"score {p.score:.3f} ({p.low:.3f} to {p.high:.3f}), "
        call = f"no call: {p.no_call}" if p.no_call else f"{each.risk} risk"
        echo(f"{each.patient}: {share}{call}")
    echo(f"Scores: {result.table}, with a page for each patient beside it")
    finish(result.slides)


def evaluate(
    study: Annotated[
        Path | None, Argument(metavar="[STUDY.toml]", help=f"[default: {options.DEFAULT_STUDY}]")
    ] = None,
    table: Annotated[
        Path | None, Option(metavar="FILE", help="Judge a score column of this table instead.")
    ] = None,
    score: Column = None,
    time: Column = None,
    event: Column = None,
    event_value: Annotated[
        str | None, Option(metavar="V", help="The value of --event that is the event.")
    ] = None,
    competing_value: Annotated[
        str | None, Option(metavar="V", help="The value of --event for a death of another cause.")
    ] = None,
    time_unit: Annotated[
        Literal["days", "months", "years"] | None, Option(case_sensitive=False)
    ] = None,
    label: Annotated[
        str | None, Option(metavar="COL", help="A yes or no column, for the ROC curve.")
    ] = None,
    cutoff: Annotated[
        float | None, Option(metavar="X", help="Least high-risk score; by default the median.")
    ] = None,
    covariates: Annotated[str, Option(metavar="A,B", help="Columns for the Cox models.")] = "",
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    out: options.Out = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Run a whole study and report it, or judge any table's score."""
    for_table = (table, score, time, event, event_value, competing_value, time_unit, label, sheet)
    if not any((*for_table, covariates, out)) and cutoff is None:
        result = mdss.evaluate(study or options.DEFAULT_STUDY, workers=workers, scheduler=scheduler)
        print_evaluation(result)
        finish(result.slides)
        return
    if study or not (table and score and time and event and out):
        raise mdss.MdssError(
            "give either a study, or all of --table, --score, --time, --event, --out"
        )
    metrics = mdss.evaluate_table(
        table,
        score=score,
        time=time,
        event=event,
        out=out,
        event_value=event_value,
        competing_value=competing_value,
        time_unit=time_unit,
        sheet=sheet,
        label=label,
        cutoff=cutoff,
        covariates=[name.strip() for name in covariates.split(",") if name.strip()],
    )
    echo(f"{metrics_line(metrics)}\nReport: {out / 'report.html'}")


def tune(
    study: options.Study = options.DEFAULT_STUDY,
    radius: Annotated[
        list[float] | None, Option(metavar="UM", help="A Delaunay radius to try; may repeat.")
    ] = None,
    min_size: Annotated[
        list[int] | None, Option(metavar="N", help="A least cluster size to try; may repeat.")
    ] = None,
    workers: options.Workers = None,
) -> None:
    """Search the cluster settings on the training patients."""
    result = mdss.tune(study, radii_um=radius or (), min_sizes=min_size or (), workers=workers)
    best = max(result.auc, key=result.auc.__getitem__)
    echo(f"Out-of-fold AUC from {min(result.auc.values()):.3f} to {result.auc[best]:.3f}.")
    echo(f"To take the best, put this in {study}:\n\n[features]")
    print_lines(f"{name} = {value}" for name, value in best)
    echo(f"\nHeat map: {result.heat_map}")
    finish(result.slides)


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="An empty or new folder.")] = Path("demo"),
    seed: Annotated[int, Option(metavar="N", min=0)] = 0,
    workers: options.Workers = None,
) -> None:
    """Run the whole study on synthetic cohorts."""
    result = mdss.run_demo(out, seed=seed, workers=workers)
    print_evaluation(result)
    finish(result.slides)
