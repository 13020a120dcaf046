"""All that is needed to process one slide, here or on another machine."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from mdss.files import digest, file_digest
from mdss.settings.base import Section
from mdss.settings.study import Settings
from mdss.slides.formats import slide_files
from mdss.study.folder import SlideFolder
from mdss.study.record import FORMAT, Goal, SlideRecord, Source

if TYPE_CHECKING:
    from mdss.slides.slide import Slide

CELL_TABLES = ("tissue", "quality", "detection", "classes", "tumor_region")
SEQUENCE_TABLES = ("sampling", "features")


class Job(Section):
    slide: Path
    image: int = 0
    images: tuple[str, ...] = ()  # the names of all the file's scanned regions
    out: Path  # the slide's own folder
    goal: Goal
    settings: Settings
    # "export" reads the cells from `export`; "stored" leaves the folder's as they are.
    engine: Literal["builtin", "qupath", "export", "stored"]
    export: Path | None = None
    classifier: Path | None = None
    mpp: float | None = None
    fallback_mpp: float | None = None
    region: Path | None = None
    annotations: tuple[Path, ...] = ()
    keep: bool = False  # overrule quality control
    fault: str | None = None  # why the slide could not be opened, if that is known already
    threads: int = 1
    quiet: bool = False

    @property
    def folder(self) -> SlideFolder:
        return SlideFolder(self.out)

    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)

    def open_slide(self) -> "Slide":
        from mdss.slides.opening import open_slide

        return open_slide(
            self.slide, image=self.image, mpp=self.mpp, fallback_mpp=self.fallback_mpp
        )

    def key(self, goal: Goal, slide_digest: str) -> str:
        """Digest of every input. No path enters it, so results stay valid when folders move."""
        tables = CELL_TABLES + (SEQUENCE_TABLES if goal == "sequences" else ())
        files = (self.export, self.classifier, self.region, *self.annotations)
        return digest(
            FORMAT,
            slide_digest,
            self.model_dump(include={"image", "engine", "mpp", "fallback_mpp", "keep"}),
            self.settings.tables(*tables, "all_measurements", "min_tumor_cells"),
            [file and input_digest(file) for file in files],
        )

    def is_unchanged_since(self, record: SlideRecord) -> bool:
        return self.slide.exists() and record.source.stamp == stamp(slide_files(self.slide))

    def finished_record(self) -> SlideRecord | None:
        """The slide's record, if it is plain without opening the slide that nothing is stale."""
        record = self.folder.record()
        if (
            record
            and self.is_unchanged_since(record)
            and record.finished.get(self.goal) == self.key(self.goal, record.source.digest)
            and all(self.folder.holds_all(stage) for stage in record.stages.values())
        ):
            return record
        return None

    def start_record(self) -> SlideRecord:
        """The stored record or a new one, pointing at where the slide is now."""
        source = Source.of(self.slide, self.out)
        source.image, source.images = self.image, list(self.images)
        record = self.folder.record() or SlideRecord(name=self.out.name, source=source)
        source.stamp, source.digest = record.source.stamp, record.source.digest
        record.source = source
        return record

    def record_failure(self, reason: str) -> SlideRecord:
        record = self.start_record()
        record.status, record.reason, record.finished = "failed", reason, {}
        self.folder.save(record)
        return record


def stamp(files: list[Path]) -> str:
    return digest([(stat.st_size, stat.st_mtime_ns) for stat in map(Path.stat, files)])


def input_digest(path: Path) -> str:
    return remembered_digest(path, stamp([path]))


@cache
def remembered_digest(path: Path, _stamp: str) -> str:
    """Hundreds of jobs share one classifier, which is read once for all of them."""
    return file_digest(path)
