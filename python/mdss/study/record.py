"""slide.json: what is known about one slide, and which inputs each of its results came from."""

import os
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from mdss.errors import MdssError
from mdss.files import located, require_format

# Raise this when a stored result changes meaning: every stage's key depends on it.
FORMAT = 1

Goal = Literal["cells", "sequences"]
StageName = Literal["survey", "cells", "scores", "sequences", "features"]


class Source(Struct):
    """The slide file. It is found again after it has moved with its results, or without them."""

    path: str
    relative_path: str
    image: int = 0
    images: list[str] = []  # the names of all the file's scanned regions
    stamp: str = ""  # sizes and times, which spare reading the file to know that it is the same
    digest: str = ""

    @classmethod
    def of(cls, slide: Path, folder: Path) -> "Source":
        path = str(located(slide))
        same_drive = Path(path).anchor == folder.resolve().anchor
        return cls(path, os.path.relpath(path, folder.resolve()) if same_drive else path)

    def locate(self, folder: Path) -> Path | None:
        places = (Path(os.path.normpath(folder.resolve() / self.relative_path)), Path(self.path))
        return next((place for place in places if place.is_file()), None)


class ClassifierNote(Struct):
    name: str
    digest: str
    tissue: str
    notice: str | None


class Stage(Struct):
    key: str  # digest of everything that the stage's files depend on
    files: dict[str, int] = {}  # name: size
    basis: str = ""  # the part of the key that later runs compare by itself
    warning: str | None = None


class SlideRecord(Struct, kw_only=True):
    format: int = FORMAT
    name: str
    status: Literal["ok", "excluded", "failed"] = "failed"
    reason: str | None = None
    warnings: list[str] = []
    overruled: bool = False  # whether quality control may not exclude it
    source: Source
    width: int | None = None
    height: int | None = None
    pixel_size_um: float | None = None
    engine: str | None = None
    classifier: ClassifierNote | None = None
    counts: dict[str, int] = {}
    til: dict[str, Any] = {}  # the five scores, `counts`, `region`, `call` and `why_no_call`
    quality: dict[str, float] = {}
    sampling: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    versions: dict[str, str] = {}
    stages: dict[StageName, Stage] = {}
    finished: dict[Goal, str] = {}  # the job that last reached each goal


def read_record(path: Path) -> SlideRecord:
    try:
        fields = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
        require_format(path, fields.get("format"), FORMAT)
        return msgspec.convert(fields, SlideRecord)
    except (OSError, msgspec.DecodeError) as error:
        raise MdssError(f"{path}: cannot be read as a slide's record ({error})") from error
