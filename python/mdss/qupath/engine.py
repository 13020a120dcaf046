"""The QuPath engine: QuPath detects and classifies, and its export becomes a Cells table."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from shapely.geometry.base import BaseGeometry

from mdss.cells.exports import read_export
from mdss.cells.table import Cells
from mdss.errors import MdssError, SlideError
from mdss.files import write_json
from mdss.qupath.features import feature, write_features
from mdss.qupath.finding import QuPath
from mdss.qupath.layer_names import TISSUE
from mdss.qupath.process import QuPathFailure, logged_error, run_java
from mdss.qupath.scripts import SCRIPTS, SETTINGS_FILE, ScriptImage, script_settings
from mdss.settings.cells import ClassSettings
from mdss.settings.detection import DetectionSettings
from mdss.settings.qupath import QuPathSettings
from mdss.slides.slide import Slide

# The script prints this once the slide is open. Errors before it come from readers that QuPath
# only tried; any after it mean lost cells, whatever the exit status.
STARTED = "mdss: the slide is open"
REGION, EXPORT, RECEIPT = "region.geojson", "cells.geojson", "receipt.json"


class Receipt(msgspec.Struct):
    """The last thing that the script writes."""

    cells: int


def detect_with_qupath(
    qupath: QuPath,
    slide: Slide,
    region: BaseGeometry | None,
    detection: DetectionSettings,
    classes: ClassSettings,
    settings: QuPathSettings,
    *,
    classifier: Path | None,
    log: Path,
    workers: int = 1,
) -> Iterator[Cells]:
    """The cells in a region, or in the whole slide. Without a classifier they are unclassified."""
    if region is not None and region.is_empty:
        return
    log.parent.mkdir(parents=True, exist_ok=True)
    # Beside the results, since an export can be larger than a temporary folder held in memory.
    with TemporaryDirectory(prefix=".qupath-", dir=log.parent.absolute()) as name:
        folder = Path(name)
        job = _job(folder, ScriptImage.of(slide, detection), region, workers)
        shared = script_settings(detection, classes, classifier)
        write_json(folder / SETTINGS_FILE, shared | {"job": job})
        try:
            expected = _run_script(qupath, folder, log, settings.time_limit_minutes)
            batches = read_export(
                folder / EXPORT, mpp=slide.mpp, classes=classes, require_classes=bool(classifier)
            )
            yield from _counted(batches, expected) if expected else ()
        except MdssError as error:
            cause = str(error).removeprefix(f"{folder / EXPORT}: ")
            raise SlideError(f"{slide.path}: {cause} (see {log.name})") from error


def _job(
    folder: Path, image: ScriptImage, region: BaseGeometry | None, workers: int
) -> dict[str, object]:
    if region is not None:
        write_features(folder / REGION, [feature(region, TISSUE)])
    return {
        "image": image,
        "region": None if region is None else str(folder / REGION),
        "workers": workers,
        "started": STARTED,
        "cells": str(folder / EXPORT),
        "receipt": str(folder / RECEIPT),
    }


def _run_script(qupath: QuPath, folder: Path, log: Path, minutes: float) -> int:
    """How many cells QuPath exported. It exits with 0 after several kinds of failure."""
    script = SCRIPTS / "detect_cells.groovy"
    command = [qupath.launcher, "script", f"--args={SETTINGS_FILE}", script]
    run_java(list(map(str, command)), folder=folder, log=log, minutes=minutes)
    if error := logged_error(log, after=STARTED):
        raise QuPathFailure(f"QuPath failed: {error}")
    if not ((folder / RECEIPT).is_file() and (folder / EXPORT).is_file()):
        raise QuPathFailure("QuPath ended without an error, but exported nothing")
    return msgspec.json.decode((folder / RECEIPT).read_bytes(), type=Receipt).cells


def _counted(batches: Iterator[Cells], expected: int) -> Iterator[Cells]:
    count = 0
    for cells in batches:
        count += len(cells)
        yield cells
    if count != expected:
        raise QuPathFailure(f"QuPath detected {expected} cells, but its export holds {count}")
