"""Finding an installed QuPath, without starting it."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mdss.errors import MdssError
from mdss.settings.qupath import QuPathSettings

PATH_VARIABLE = "MDSS_QUPATH"
OLDEST_RELEASE = (0, 5, 0)
NEWEST_TESTED_RELEASE = (0, 7)

# The folder of jars and the launcher, in an installation on Linux, macOS and Windows.
LAYOUTS = (
    ("lib/app", "bin/QuPath"),
    ("Contents/app", "Contents/MacOS/QuPath*"),
    ("app", "QuPath*(console).exe"),
)
USUAL_PLACES = {
    "linux": ("/opt", "/usr/local", "~", "~/opt", "~/Applications", "~/.local", "~/.local/share"),
    "darwin": ("/Applications", "~/Applications"),
    "win32": ("~/AppData/Local", "C:/Program Files", "~"),
}
ANY_CASE = "[Qq]u[Pp]ath*"


@dataclass(frozen=True)
class QuPath:
    home: Path
    launcher: Path
    version: str

    @property
    def release(self) -> tuple[int, ...]:
        return release_of(self.version)


def release_of(version: str) -> tuple[int, ...]:
    """(0, 6, 0) for "0.6.0-rc1"."""
    return tuple(int(number) for number in re.findall(r"\d+", version)[:3])


def find_qupath(settings: QuPathSettings) -> QuPath | None:
    """The QuPath that the user named, or else the one on PATH, or else the newest installed."""
    if named := settings.path or os.environ.get(PATH_VARIABLE):
        return _named_qupath(Path(named).expanduser())
    return next((found for found in installations() if found.release >= OLDEST_RELEASE), None)


def installations() -> list[QuPath]:
    """Every QuPath on PATH or in the usual places, also those too old to use, best first."""
    launchers = filter(None, map(shutil.which, ("QuPath", "qupath")))
    on_path = filter(None, (_installation_of(Path(launcher)) for launcher in launchers))
    installed = filter(None, map(_installation_in, _usual_folders()))
    newest_first = sorted(installed, key=lambda found: found.release, reverse=True)
    return list(dict.fromkeys([*on_path, *newest_first]))


def _named_qupath(path: Path) -> QuPath:
    found = _installation_of(path) if path.exists() else None
    if found is None:
        raise MdssError(
            f"{path}: no QuPath is installed there; correct `path` under [qupath], "
            f"or {PATH_VARIABLE}"
        )
    if found.release < OLDEST_RELEASE:
        raise MdssError(f"{path}: QuPath {found.version} is too old; mdss needs 0.5 or later")
    return found


def _usual_folders() -> Iterator[Path]:
    for place in USUAL_PLACES.get(sys.platform, ()):
        yield from Path(place).expanduser().glob(ANY_CASE)
        # The Linux archive unpacks to QuPath-VERSION-Linux/QuPath.
        yield from Path(place).expanduser().glob(f"{ANY_CASE}/{ANY_CASE}")


def _installation_of(path: Path) -> QuPath | None:
    """The installation that a launcher, a link to one, or a folder stands for."""
    path = path.resolve()
    folders = [path, path / "QuPath"] if path.is_dir() else path.parents[:3]
    return next(filter(None, map(_installation_in, folders)), None)


def _installation_in(home: Path) -> QuPath | None:
    for jars, launchers in LAYOUTS:
        core = next(home.glob(f"{jars}/qupath-core-[0-9]*.jar"), None)
        launcher = min(home.glob(launchers), default=None)
        if core and launcher:
            return QuPath(home.resolve(), launcher.resolve(), core.stem.split("-", 2)[2])
    return None
