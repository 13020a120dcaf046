"""What `mdss doctor` says about QuPath."""

import os

from mdss.errors import MdssError
from mdss.qupath.finding import (
    NEWEST_TESTED_RELEASE,
    PATH_VARIABLE,
    QuPath,
    find_qupath,
    installations,
)
from mdss.settings.qupath import QuPathSettings

HOW_TO_GET_IT = (
    "Without QuPath, mdss uses its built-in detector and writes overlays as GeoJSON and PNG.",
    "For the QuPath engine and QuPath projects, install 0.5 or later from https://qupath.github.io",
    f"If it is installed in an unusual place, set `path` under [qupath], or {PATH_VARIABLE}.",
)


def diagnose(settings: QuPathSettings) -> list[str]:
    """Lines that say which QuPath mdss will use, or how to get one."""
    try:
        qupath = find_qupath(settings)
    except MdssError as error:
        return [f"QuPath: {error}"]
    if qupath:
        return [f"QuPath: {qupath.version} in {qupath.home}", *_faults(qupath)]
    too_old = [f"QuPath {old.version} in {old.home} is too old." for old in installations()]
    return ["QuPath: not found", *too_old, *HOW_TO_GET_IT]


def _faults(qupath: QuPath) -> list[str]:
    faults = []
    if not os.access(qupath.launcher, os.X_OK):
        faults.append(f"Its launcher is not executable. Run: chmod u+x '{qupath.launcher}'")
    if qupath.release[:2] > NEWEST_TESTED_RELEASE:
        faults.append("It is newer than any QuPath that mdss has been tested with (0.5 to 0.7).")
    return faults
