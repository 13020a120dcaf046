"""Choosing the cell detector."""

import logging
from pathlib import Path
from typing import Literal

import msgspec

from mdss.errors import MdssError
from mdss.files import require_format, write_json
from mdss.qupath.finding import QuPath, find_qupath
from mdss.settings.study import Engine, Settings

FORMAT = 1
Detector = Literal["builtin", "qupath"]
log = logging.getLogger("mdss")


class Pin(msgspec.Struct):
    format: int
    engine: Detector


def require_qupath(settings: Settings, purpose: str = "the qupath engine") -> QuPath:
    if qupath := find_qupath(settings.qupath):
        return qupath
    raise MdssError(
        f"{purpose} needs QuPath, which was not found; `mdss doctor` says how to get it"
    )


def choose_engine(asked: Engine, settings: Settings) -> Detector:
    """The command line's choice, or else the settings', or else QuPath if it is installed."""
    if asked == "qupath":
        require_qupath(settings)  # before a study is tied to an engine that cannot run
    engine = settings.engine if asked == "auto" else asked
    if engine == "auto":
        qupath = find_qupath(settings.qupath)
        log.info(
            f"Engine: QuPath {qupath.version} (--engine builtin finds the same cells faster)"
            if qupath
            else "Engine: built-in (QuPath was not found)"
        )
        return "qupath" if qupath else "builtin"
    return engine


def study_engine(asked: Engine, settings: Settings, pin: Path) -> Detector:
    """A study keeps the engine that it began with, until its settings name another."""
    pinned = read_pin(pin) if settings.engine == "auto" else settings.engine
    if pinned and asked not in ("auto", pinned):
        raise MdssError(
            f"this study uses the {pinned} engine; to detect all its slides again with the other, "
            f'set engine = "{asked}" in study.toml'
        )
    return pinned or choose_engine(asked, settings)


def read_pin(path: Path) -> Detector | None:
    if not path.exists():
        return None
    try:
        pin = msgspec.json.decode(path.read_bytes(), type=Pin)
    except msgspec.DecodeError as error:
        raise MdssError(f"{path}: is damaged ({error})") from error
    require_format(path, pin.format, FORMAT)
    return pin.engine


def write_pin(path: Path, engine: Detector) -> None:
    if read_pin(path) != engine:
        write_json(path, Pin(FORMAT, engine))
