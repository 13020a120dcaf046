"""The slides that a .qpproj file lists, read without QuPath."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

import msgspec

from mdss.errors import MdssError
from mdss.files import located

MICROMETRES = ("µm", "um")
# What QuPath has, through Bio-Formats, for some files that record no pixel size.
PLACEHOLDER_MPP = 1.0


class _Length(msgspec.Struct):
    value: float
    unit: str


class _Calibration(msgspec.Struct, rename="camel"):
    pixel_width: _Length
    pixel_height: _Length


class _Metadata(msgspec.Struct, rename="camel"):
    width: int
    height: int
    pixel_calibration: _Calibration | None = None


class _Builder(msgspec.Struct):
    """Either reads a file, or wraps another builder to rotate, crop or recolour its image."""

    uri: str = ""
    args: list[str] = []
    metadata: _Metadata | None = None
    builder: "_Builder | None" = None


class _Entry(msgspec.Struct, rename="camel"):
    server_builder: _Builder
    id: int = msgspec.field(name="entryID")
    image_name: str = ""


class _Project(msgspec.Struct):
    images: list[_Entry]
    version: str = ""
    uri: str = ""


@dataclass(frozen=True)
class ProjectSlide:
    """One image of a QuPath project. Regions and duplicates of a slide are images of one file."""

    path: Path  # where the file is now, or where it was if it cannot be found
    uri: str  # where the project says that it is
    entry_id: str
    title: str  # its name in QuPath
    data: Path  # the file of its objects, once it has been saved
    size: tuple[int, int] | None
    mpp: float | None  # as QuPath has it: the file's, unless someone set another
    series: int | None
    uncropped: bool  # OpenSlide's bounds box is not applied
    transformed: bool

    @property
    def moved(self) -> bool:
        return self.path.is_file() and self.path != _path_of(self.uri)


def project_slides(qpproj: Path, search: Sequence[Path] = ()) -> list[ProjectSlide]:
    """A slide that has moved is sought where it lay relative to the project, then by its name
    below the project's folder and those in `search`.
    """
    project = _read(qpproj)
    slides = [_slide(qpproj, project.uri, entry) for entry in project.images]
    lost = {slide.path.name for slide in slides if not slide.path.is_file()}
    found = _files_named(lost, [*search, qpproj.parent]) if lost else {}
    return [
        replace(slide, path=found[slide.path.name])
        if slide.path.name in found and not slide.path.is_file()
        else slide
        for slide in slides
    ]


def project_version(qpproj: Path) -> str:
    """The version of QuPath that last saved it."""
    return _read(qpproj).version


def _read(qpproj: Path) -> _Project:
    try:
        return msgspec.json.decode(qpproj.read_bytes(), type=_Project)
    except OSError as error:
        raise MdssError(f"{qpproj}: cannot be read ({error.strerror})") from error
    except (msgspec.DecodeError, RecursionError) as error:
        raise MdssError(f"{qpproj}: is not a project of QuPath 0.2 or later ({error})") from error


def _slide(qpproj: Path, project_uri: str, entry: _Entry) -> ProjectSlide:
    outer = reader = entry.server_builder
    while reader.builder:
        reader = reader.builder
    options = dict(zip(reader.args, reader.args[1:], strict=False))
    series = options.get("--series", "")
    metadata = outer.metadata
    return ProjectSlide(
        path=_locate(reader.uri, project_uri, qpproj) if reader.uri else Path(entry.image_name),
        uri=reader.uri,
        entry_id=str(entry.id),
        title=entry.image_name,
        data=qpproj.parent / "data" / str(entry.id) / "data.qpdata",
        size=(metadata.width, metadata.height) if metadata else None,
        mpp=_pixel_size(metadata.pixel_calibration) if metadata else None,
        series=int(series) if series.isdecimal() else None,
        uncropped="--no-crop" in reader.args,
        transformed=outer is not reader,
    )


def _pixel_size(calibration: _Calibration | None) -> float | None:
    if calibration is None or calibration.pixel_width.unit not in MICROMETRES:
        return None
    mpp = (calibration.pixel_width.value + calibration.pixel_height.value) / 2
    return None if mpp == PLACEHOLDER_MPP else mpp


def _path_of(uri: str) -> Path:
    return Path(url2pathname(urlsplit(uri).path))


def _locate(uri: str, project_uri: str, qpproj: Path) -> Path:
    written = _path_of(uri)
    if written.is_file() or not project_uri:
        return written
    old_slide, old_project = (unquote(urlsplit(each).path) for each in (uri, project_uri))
    relative = posixpath.relpath(old_slide, posixpath.dirname(old_project))
    moved = located(qpproj.parent / relative)
    return moved if moved.is_file() else written


def _files_named(names: set[str], folders: Sequence[Path]) -> dict[str, Path]:
    """A name that two files have is left out, since either might be the wrong slide."""
    places: dict[str, dict[Path, Path]] = defaultdict(dict)
    for folder in folders:
        for path in folder.rglob("*"):
            if path.name in names and path.is_file():
                places[path.name].setdefault(path.resolve(), located(path))
    return {name: paths.popitem()[1] for name, paths in places.items() if len(paths) == 1}
