"""Results as lines for a terminal."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    from mdss.study.evaluating import Evaluation
    from mdss.study.record import SlideRecord

# With more slides than this, only those that need attention get a line.
MAX_LISTED_SLIDES = 20
ROLES = {"train": "training, out of fold", "cutoff": "held out, set the cutoff", "test": "held out"}


def print_slide(record: "SlideRecord") -> None:
    if record.status != "ok":
        typer.echo(
            f"{record.name}: {record.status}: {record.reason}", err=record.status == "failed"
        )
        return
    classes = ", ".join(f"{count:,} {name.lower()}" for name, count in record.counts.items())
    facts = [f"{record.pixel_size_um:.4g} um/px", classes]
    if (etils := record.til.get("eTILs")) is not None:
        facts.append(f"eTILs {etils:.1f} in the {record.til['region']} tumor region")
    if record.sampling:
        facts.append(f"{record.sampling['sequences']:,} sequences")
    typer.echo(f"{record.name}: {'; '.join(facts)}")
    for warning in record.warnings:
        typer.echo(f"  {warning}")


def print_slides(records: Sequence["SlideRecord"]) -> None:
    print_each([r for r in records if r.status != "ok" or len(records) <= MAX_LISTED_SLIDES])
    if len(records) > 1:
        typer.echo(f"{len(records)} slides: {tally(record.status for record in records)}")
    print_lines({r.classifier.notice for r in records if r.classifier and r.classifier.notice})


def print_each(records: Iterable["SlideRecord"]) -> None:
    for record in records:
        print_slide(record)


def print_lines(lines: Iterable[object]) -> None:
    for line in lines:
        typer.echo(line)


def tally(words: Iterable[str]) -> str:
    return ", ".join(f"{count} {word}" for word, count in Counter(words).most_common())


def metrics_line(metrics: Mapping[str, Any]) -> str:
    facts = [f"{metrics['n']} patients", f"{metrics['events']} events"]
    if (auc := metrics["auc"]) and auc["value"] is not None:
        interval = "" if auc["low"] is None else f" ({auc['low']:.3f} to {auc['high']:.3f})"
        facts.append(f"AUC {auc['value']:.3f}{interval}")
    if metrics["c_index"] is not None:
        facts.append(f"C-index {metrics['c_index']:.3f}")
    return ", ".join(facts)


def print_evaluation(result: "Evaluation") -> None:
    print_lines(result.notices)
    for name, role in result.roles.items():
        typer.echo(f"{name} ({ROLES[role]}): {metrics_line(result.metrics[name])}")
    typer.echo(f"Cutoff: {result.cutoff:.3f}\nReport: {result.report}")


def finish(records: Sequence["SlideRecord"], *, name_failures: bool = True) -> None:
    """End with status 1 if any slide failed."""
    if failed := [record for record in records if record.status == "failed"]:
        print_each(failed if name_failures else ())
        raise typer.Exit(1)
