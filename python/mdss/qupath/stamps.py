"""Which images of a QuPath project have been saved since their corrections were exported."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from mdss.files import write_json
from mdss.qupath.project_file import ProjectSlide
from mdss.qupath.tasks import data_stamp

FORMAT = 1
STAMPS = ".exported.json"


class _Exported(msgspec.Struct):
    format: int
    images: dict[str, tuple[str, str]]  # by entry ID: its slide's file name, and its data's stamp
    files: list[str]


def exported_stamps(folder: Path) -> dict[str, str]:
    return {entry: stamp for entry, (_, stamp) in _recorded(folder).items()}


def changed_slides(slides: Sequence[ProjectSlide], folder: Path) -> list[ProjectSlide]:
    """Every image of each file that has an image saved, added or removed since the export."""
    now = _named(slides, {slide.entry_id: data_stamp(slide.data) for slide in slides})
    changed = {name for _, (name, _) in now.items() ^ _recorded(folder).items()}
    return [slide for slide in slides if slide.path.name in changed and slide.path.is_file()]


def record_stamps(slides: Sequence[ProjectSlide], stamps: Mapping[str, str], folder: Path) -> None:
    files = sorted(path.name for path in folder.glob("*.geojson"))
    write_json(folder / STAMPS, _Exported(FORMAT, _named(slides, stamps), files))


def _named(slides: Sequence[ProjectSlide], stamps: Mapping[str, str]) -> dict[str, tuple[str, str]]:
    """An image that has never been saved has no stamp, and nothing to export."""
    return {
        slide.entry_id: (slide.path.name, stamps[slide.entry_id])
        for slide in slides
        if stamps.get(slide.entry_id)
    }


def _recorded(folder: Path) -> dict[str, tuple[str, str]]:
    """Nothing, if the record cannot be trusted: that only costs another export."""
    try:
        exported = msgspec.json.decode((folder / STAMPS).read_bytes(), type=_Exported)
    except (FileNotFoundError, msgspec.DecodeError):
        return {}
    intact = exported.format == FORMAT and all((folder / name).exists() for name in exported.files)
    return exported.images if intact else {}
