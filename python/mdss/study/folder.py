"""One slide's folder of results. A stage's files appear together, or not at all."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mdss.files import write_json
from mdss.study.record import SlideRecord, Stage, StageName, read_record

RECORD = "slide.json"
SURVEY = "survey.npz"
CELLS = "cells.parquet"
GEOJSON = "cells.geojson.gz"
MARKED_REGIONS = "marked_regions.geojson"
TUMOR_PROPOSAL = "tumor_region.geojson"
PAGE = "slide.html"
QUPATH_LOG = "qupath.log"
UNFINISHED = "its last run was interrupted"


@dataclass(frozen=True)
class SlideFolder:
    path: Path

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    def record(self) -> SlideRecord | None:
        return read_record(self / RECORD) if (self / RECORD).exists() else None

    def save(self, record: SlideRecord) -> None:
        write_json(self / RECORD, record)

    def holds(self, stage: Stage, name: str) -> bool:
        path = self / name
        return path.is_file() and path.stat().st_size == stage.files.get(name)

    def holds_all(self, stage: Stage) -> bool:
        return all(self.holds(stage, name) for name in stage.files)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Where a stage writes. What a killed run left there is cleared first."""
        scratch = self / ".scratch"
        shutil.rmtree(scratch, ignore_errors=True)
        for partial in self.path.glob(".partial-*"):
            partial.unlink()
        scratch.mkdir(parents=True)
        try:
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def commit(self, record: SlideRecord, name: StageName, stage: Stage, scratch: Path) -> None:
        """Move a stage's files in. Meanwhile the record disowns it, so a kill leaves it stale."""
        earlier = record.stages.pop(name, None)
        record.status, record.reason, record.finished = "failed", UNFINISHED, {}
        self.save(record)
        stage.files = {path.name: path.stat().st_size for path in sorted(scratch.iterdir())}
        self.remove(earlier.files if earlier else ())
        try:
            for file in stage.files:
                (scratch / file).replace(self / file)
            record.stages[name] = stage
            self.save(record)
        except OSError:
            self.remove(stage.files)
            raise

    def drop(self, record: SlideRecord, *names: StageName) -> None:
        """Remove results that no longer follow from the slide, so that nothing reads them."""
        for name in names:
            if name in record.stages:
                self.remove(record.stages.pop(name).files)

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            (self / name).unlink(missing_ok=True)


def exporter_of(export: Path) -> SlideRecord | None:
    """The record of the run that wrote this GeoJSON, if it and its table are as they were left."""
    folder = SlideFolder(export.parent)
    record = folder.record() if export.name == GEOJSON else None
    stage = record.stages.get("cells") if record else None
    return record if stage and folder.holds(stage, GEOJSON) and folder.holds(stage, CELLS) else None
