"""A DICOM slide is a series of files in one folder, each of which opens the whole slide."""

import os
import warnings
from functools import lru_cache
from pathlib import Path

from pydicom.filereader import read_partial

SERIES_UID = 0x0020000E


def others_of_series(path: Path) -> list[Path]:
    own = _series(path)
    with os.scandir(path.parent) as entries:
        names = sorted(entry.name for entry in entries if entry.name.lower().endswith(".dcm"))
    beside = (path.with_name(name) for name in names if name != path.name)
    return [file for file in beside if own and file.is_file() and _series(file) == own]


def _series(path: Path) -> str | None:
    stat = path.stat()
    return _stated_series(path, stat.st_size, stat.st_mtime_ns)


@lru_cache(maxsize=100_000)
def _stated_series(path: Path, _size: int, _changed: int) -> str | None:
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            header = read_partial(file, lambda tag, *_: tag > SERIES_UID)
            return str(header[SERIES_UID].value)
    except Exception:  # a damaged file stands alone, and fails with its reason when it is opened
        return None
