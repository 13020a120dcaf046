"""Which files are slides, and which belong together. No pixels are read here."""

import re
from pathlib import Path

# Longest first, so that `.ome.tif` is one extension.
SLIDE_SUFFIXES = (
    ".ome.tiff", ".ome.tif", ".ome.btf", ".svslide", ".tiff", ".ndpi", ".mrxs", ".jpeg",
    ".svs", ".scn", ".tif", ".btf", ".bif", ".vms", ".vmu", ".czi", ".dcm", ".avs", ".png", ".jpg",
)  # fmt: skip
# Photographs of the whole glass and of its label, which can show a patient's name.
PHOTOGRAPH = re.compile(r"(?<![a-z])(label|macro|overview|thumbnail|preview)(?![a-z])", re.I)


def is_slide(name: str) -> bool:
    """Some scanners save those photographs as pictures beside the slide."""
    if name.lower().endswith((".png", ".jpg", ".jpeg")):
        return not PHOTOGRAPH.search(name)
    return name.lower().endswith(SLIDE_SUFFIXES)


def slide_name(path: Path) -> str:
    """The file's name less its extension."""
    for suffix in SLIDE_SUFFIXES:
        if path.name.lower().endswith(suffix):
            return path.name[: -len(suffix)]
    return path.stem


def slide_files(path: Path) -> list[Path]:
    """The slide's own file, then the files that hold its pixels, if the format has any."""
    suffix = path.suffix.lower()
    if suffix == ".mrxs":
        return [path, *sorted(path.with_suffix("").glob("*"))]
    if suffix in (".vms", ".vmu") and path.is_file():
        # The index is an INI file, some of whose values name files beside it.
        lines = path.read_text(encoding="utf-8", errors="replace").splitlines()
        named = {line.partition("=")[2].strip() for line in lines}
        return [path, *sorted(file for file in path.parent.iterdir() if file.name in named)]
    if suffix == ".dcm" and path.is_file():
        from mdss.slides.dicom_series import others_of_series

        return [path, *others_of_series(path)]
    return [path]
