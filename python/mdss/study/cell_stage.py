"""Getting a slide's cells from an engine, an export or an earlier run, and storing them."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from mdss.cells.annotations import Annotations
from mdss.cells.classes import UNCLASSIFIED
from mdss.cells.classifiers.classifier import Classifier
from mdss.cells.geojson_writer import GeoJsonWriter
from mdss.cells.store import CellsWriter, iter_cells, read_cells
from mdss.cells.table import Cells
from mdss.parallel import map_in_threads
from mdss.slides.slide import Slide
from mdss.study.areas import Areas
from mdss.study.folder import CELLS, GEOJSON, QUPATH_LOG
from mdss.study.job import Job


def detected(job: Job, slide: Slide, areas: Areas, classifier: Classifier) -> Iterator[Cells]:
    settings = job.settings
    if areas.searched.is_empty:
        return iter(())
    if job.engine == "builtin":
        from mdss.watershed.detect import detect_cells

        batches = detect_cells(slide, areas.searched, settings.detection, workers=job.threads)
        return classified(batches, classifier, slide, job.threads)

    from mdss.qupath.engine import detect_with_qupath
    from mdss.study.engines import require_qupath

    runs_in_qupath = classifier.kind == "qupath"
    batches = detect_with_qupath(
        require_qupath(settings),
        slide,
        areas.searched,
        settings.detection,
        settings.classes,
        settings.qupath,
        classifier=classifier.path if runs_in_qupath else None,
        log=job.folder / QUPATH_LOG,
        workers=job.threads,
    )
    return batches if runs_in_qupath else classified(batches, classifier, slide, job.threads)


def classified(
    batches: Iterable[Cells], classifier: Classifier, slide: Slide, threads: int
) -> Iterator[Cells]:
    def classify(cells: Cells) -> Cells:
        return replace(cells, classes=classifier.classify(cells, slide))

    return map_in_threads(classify, filter(len, batches), threads)


def corrected(
    batches: Iterable[Cells], marks: Annotations, mpp: float, scratch: Path
) -> Iterator[Cells]:
    """Give the cells that a pathologist clicked or relabelled their class."""
    if not len(marks.points):
        yield from batches
        return
    # A point belongs to the nearest of all cells, so they wait on disk until all are known.
    waiting = scratch / "uncorrected.parquet"
    with CellsWriter(waiting) as writer:
        for cells in batches:
            writer.write(cells)
    labels = marks.labels_for(positions(waiting), mpp, areas=False)
    for cells in iter_cells(waiting):
        own, labels = np.split(labels, [len(cells)])
        yield replace(cells, classes=np.where(own == UNCLASSIFIED, cells.classes, own))
    waiting.unlink()


def store(batches: Iterable[Cells], job: Job, scratch: Path) -> None:
    with ExitStack() as stack:
        writers: list[CellsWriter | GeoJsonWriter] = [
            stack.enter_context(CellsWriter(scratch / CELLS))
        ]
        if not is_own_place(job):
            writer = GeoJsonWriter(
                scratch / GEOJSON, all_measurements=job.settings.all_measurements
            )
            writers.append(stack.enter_context(writer))
        for cells in batches:
            for each in writers:
                each.write(cells)


def is_own_place(job: Job) -> bool:
    """Whether the user's export lies where ours would be written, and so must be spared."""
    return job.export is not None and job.export.resolve() == (job.folder / GEOJSON).resolve()


def positions(path: Path) -> Cells:
    return read_cells(path, measurements=(), outlines=False)
