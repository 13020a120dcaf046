"""Commands on slides and cells."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, echo

import mdss
from mdss.cli import options
from mdss.cli.printing import finish, print_each, print_lines, print_slides


def segment(
    slides: Annotated[
        list[Path] | None, Argument(metavar="[SLIDE]...", help="Slides, or folders of them.")
    ] = None,
    out: options.Out = None,
    project: options.Project = None,
    engine: options.Engine = "auto",
    mpp: options.Mpp = None,
    classifier: Annotated[
        Path | None, Option(metavar="FILE", help="A cell classifier, from mdss or QuPath.")
    ] = None,
    region: Annotated[
        Path | None, Option(metavar="GEOJSON", help="Analyse this region, not all the tissue.")
    ] = None,
    all_measurements: Annotated[
        bool, Option("--all-measurements", help="Put all 41 measurements into the GeoJSON.")
    ] = False,
    ignore_quality: options.IgnoreQuality = False,
    settings: options.Settings = None,
    watch: Annotated[
        bool, Option("--watch", help="Keep running, and take each new slide of the project.")
    ] = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Detect and classify cells, and score TILs."""
    if watch:
        others = (slides, out, mpp, classifier, region, all_measurements, ignore_quality, settings)
        if not project or any(others):
            raise mdss.MdssError("--watch needs --project NAME, and takes its settings from there")
        print_each(mdss.watch(project, engine=engine, workers=workers, scheduler=scheduler))
    records = mdss.segment(
        slides or (),
        out=out,
        project=project,
        engine=engine,
        mpp=mpp,
        classifier=classifier,
        region=region,
        all_measurements=all_measurements,
        ignore_quality=ignore_quality,
        settings=settings,
        workers=workers,
        scheduler=scheduler,
    )
    print_slides(records)
    if not out:
        echo("Open results/index.html in the project's folder.")
    elif shown := [record for record in records if record.status != "failed"]:
        echo(f"Open {out / (shown[0].name if len(records) == 1 else 'NAME') / 'slide.html'}")
    finish(records, name_failures=False)


def sample(
    geojson: Annotated[
        Path | None, Option(metavar="FILE", help="Classified cells, exported by mdss or QuPath.")
    ] = None,
    slide: Annotated[
        Path | None, Option(metavar="FILE", help="Their slide, if it cannot be found from them.")
    ] = None,
    out: options.Out = None,
    project: options.Project = None,
    mpp: options.Mpp = None,
    seed: Annotated[int | None, Option(metavar="N", help="Seed of the patch positions.")] = None,
    ignore_quality: options.IgnoreQuality = False,
    settings: options.Settings = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Build the tile mask, patch sequences and features."""
    records = mdss.sample(
        geojson,
        slide=slide,
        out=out,
        project=project,
        mpp=mpp,
        seed=seed,
        ignore_quality=ignore_quality,
        settings=settings,
        workers=workers,
        scheduler=scheduler,
    )
    print_slides(records)
    finish(records, name_failures=False)


def train_classifier(
    out: Annotated[Path, Option(metavar="FILE", help="Where to save the classifier.")],
    sources: Annotated[
        list[Path] | None,
        Argument(metavar="[FOLDER]...", help="Slides with QuPath's GeoJSON, PUMA or BRCA-M2C."),
    ] = None,
    project: options.Project = None,
    kind: Annotated[
        Literal["forest", "paper", "network"],
        Option(help="mdss's forest, the paper's plain one, or a convolutional network."),
    ] = "forest",
    tissue: Annotated[
        str | None, Option(metavar="NAME", help="What the labels show, such as melanoma.")
    ] = None,
    mpp: Annotated[
        float | None, Option(metavar="X", help="Micrometres per pixel, where an image has none.")
    ] = None,
    settings: options.Settings = None,
    seed: Annotated[int, Option(metavar="N", min=0)] = 0,
    validate: Annotated[bool, Option(help="Cross-validate by patient.")] = True,
    workers: options.Workers = None,
) -> None:
    """Train a cell classifier on labelled images."""
    report = mdss.train_classifier(
        sources or (),
        out=out,
        project=project,
        kind=kind,
        tissue=tissue,
        mpp=mpp,
        settings=settings,
        seed=seed,
        validate=validate,
        workers=workers,
    )
    echo(report.text())


def overlay(
    folders: Annotated[
        list[Path] | None, Argument(metavar="[FOLDER]...", help="Results of `mdss segment`.")
    ] = None,
    project: options.Project = None,
    workers: options.Workers = None,
) -> None:
    """Show the results in QuPath."""
    result = mdss.overlay(folders or (), project=project, workers=workers)
    if result.qupath_project:
        echo(f"Open {result.qupath_project} in QuPath.")
    else:
        echo("Drag the GeoJSON files in these folders onto their slide in QuPath:")
        print_lines(result.layers)
    finish(result.slides)
