"""Which images of a QuPath project have been saved since mdss last read or wrote them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from mdss.files import digest, write_json
from mdss.qupath.layer_names import ABOUT
from mdss.qupath.project_file import ProjectSlide
from mdss.qupath.tasks import Task, data_stamp

FORMAT = 1
STAMPS = ".exported.json"
LOADED = ".loaded.json"


class _Exported(msgspec.Struct):
    format: int
    images: dict[str, tuple[str, str]]  # by entry ID: its slide's file name, and its data's stamp
    files: list[str]


class _Loaded(msgspec.Struct):
    format: int
    keys: dict[str, str]  # by slide name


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


def unloaded(tasks: Sequence[Task], slides: Sequence[ProjectSlide], folder: Path) -> list[Task]:
    """The tasks whose layers are new, or whose images were saved or have moved, since loading."""
    try:
        loaded = msgspec.json.decode((folder / LOADED).read_bytes(), type=_Loaded).keys
    except (FileNotFoundError, msgspec.DecodeError):
        loaded = {}
    changed = changed_slides(slides, folder)
    settled = [slide for slide in slides if not slide.moved and slide not in changed]
    stamps = {slide.entry_id: data_stamp(slide.data) for slide in settled}
    return [task for task in tasks if loaded.get(task.name) != _load_key(task, stamps)]


def record_loaded(tasks: Sequence[Task], folder: Path) -> None:
    """With the stamps of the files that mdss wrote, so that a save since then shows."""
    stamps = exported_stamps(folder)
    keys = {
        task.name: _load_key(task, stamps) for task in tasks if stamps.keys() >= {*task.entries}
    }
    write_json(folder / LOADED, _Loaded(FORMAT, keys))


def _load_key(task: Task, stamps: Mapping[str, str]) -> str:
    layers = task.image.layers and data_stamp(Path(task.image.layers, ABOUT))
    return digest(layers, [(entry, stamps.get(entry)) for entry in task.entries])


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
