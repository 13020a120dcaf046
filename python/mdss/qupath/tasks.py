"""What mdss asks of the process that holds a QuPath project open, and what it answers."""

from pathlib import Path

import msgspec

from mdss.qupath.scripts import ScriptImage


class Task(msgspec.Struct):
    """One slide: load its layers, if it has any, and export its corrections."""

    name: str
    image: ScriptImage
    entries: list[str]  # IDs of the project's images that show it; one is added if there are none
    corrections: str | None  # None: it is shown in another frame, so it must not have any


class Request(msgspec.Struct):
    project: str
    settings: str  # the file of the scripts' settings
    moved: dict[str, dict[str, str]]  # by entry ID, its old URI and the new one
    colors: dict[str, tuple[int, int, int]]  # of the classes that the project should offer
    tasks: list[Task]
    outcomes: str  # the file for the answer


class Outcome(msgspec.Struct):
    name: str
    stamps: dict[str, str] = {}  # by entry ID, of the data files that the corrections came from
    error: str | None = None


def data_stamp(data: Path) -> str:
    """Changes whenever QuPath saves the image."""
    try:
        status = data.stat()
    except FileNotFoundError:
        return ""
    return f"{status.st_size}:{status.st_mtime_ns}"
