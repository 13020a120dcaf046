"""From the class names that people and other programs use to the paper's three classes."""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from mdss.cells.classes import CLASS_NAMES, IMMUNE, OTHER, TUMOR
from mdss.errors import MdssError
from mdss.settings.cells import ClassSettings

# QuPath's, PUMA's and PanNuke's names, and everyday ones. As in TIL scoring, only lymphocytes and
# plasma cells are immune.
USUAL_NAMES = {
    TUMOR: ("tumor", "tumour", "melanoma", "neoplastic", "cancer", "malignant"),
    IMMUNE: ("immune", "lymphocyte", "lymph", "TIL", "plasma cell", "inflammatory"),
    OTHER: (
        *("other", "stroma", "stromal", "connective", "fibroblast", "endothelium", "endothelial"),
        *("epithelium", "epithelial", "epidermis", "keratinocyte"),
        *("histiocyte", "macrophage", "melanophage", "neutrophil", "eosinophil", "red blood cell"),
        *("apoptosis", "necrosis", "dead", "melanin", "pigment", "debris", "artefact", "artifact"),
        *("false detection", "ignore"),
    ),
}


def plain_name(name: str) -> str:
    """A name less its letter case, separators, plural, and the words "nuclei" and "cell"."""
    words = re.sub(r"([\s_*]|-(?=\w))+", " ", name.casefold()).strip()
    return re.sub(r"^nuclei | cells?$|s$", "", words)


def _parts(name: str) -> tuple[str, ...]:
    return tuple(plain_name(part) for part in name.split(":"))


@lru_cache
def _codes(classes: ClassSettings) -> dict[tuple[str, ...], int]:
    chosen: dict[tuple[str, ...], int] = {}
    for code, names in ((TUMOR, classes.tumor), (IMMUNE, classes.immune), (OTHER, classes.other)):
        for name in names:
            if chosen.setdefault(_parts(name), code) != code:
                raise MdssError(f"the [classes] settings list {name!r} under two classes")
    return {_parts(name): code for code, names in USUAL_NAMES.items() for name in names} | chosen


@lru_cache
def class_code(name: str, classes: ClassSettings) -> int | None:
    """None if the name is unknown. "Tumor: Positive" counts as its base class, unless listed."""
    codes, parts = _codes(classes), _parts(name)
    for length in range(min(len(parts), max(map(len, codes))), 0, -1):
        if parts[:length] in codes:
            return codes[parts[:length]]
    return None


def unknown_classes(source: Path, names: Iterable[str]) -> MdssError:
    listed = ", ".join(repr(name[:60]) for name in sorted(names)[:10])
    return MdssError(
        f"{source}: unknown cell class {listed}; rename it to one of {', '.join(CLASS_NAMES)}, "
        "or list it under tumor, immune or other in the [classes] settings"
    )
