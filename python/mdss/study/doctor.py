"""`mdss doctor`: what this machine offers."""

import platform
from importlib import metadata
from pathlib import Path

from mdss.parallel import core_count
from mdss.qupath.doctor import diagnose
from mdss.settings.study import Settings
from mdss.study.project import DEFAULT_STUDY, open_study
from mdss.version import VERSION


def doctor(settings: Path | str | None = None) -> list[str]:
    """What mdss finds on this machine, under some settings or those of projects/study.toml."""
    named = settings or (DEFAULT_STUDY if DEFAULT_STUDY.exists() else None)
    chosen = open_study(named).settings if named else Settings()
    libraries = ("openslide-bin", "tifffile", "numba", "torch", "lifelines", "paquo")
    return [
        f"mdss {VERSION} on Python {platform.python_version()}, {core_count()} cores",
        "Libraries: " + ", ".join(f"{name} {metadata.version(name)}" for name in libraries),
        *diagnose(chosen.qupath),
    ]
