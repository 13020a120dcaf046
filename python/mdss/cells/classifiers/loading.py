"""Opening a classifier file of either kind."""

from pathlib import Path

from mdss.cells.classifiers.classifier import Classifier
from mdss.cells.classifiers.qupath_classifier import parse_qupath_classifier
from mdss.cells.classifiers.shipped import SHIPPED_FOREST
from mdss.errors import MdssError
from mdss.settings.cells import ClassSettings

# A forest that QuPath grew on 100,000 cells takes about a third of this.
MAX_FILE_MIB = 512
JAVA_SERIALISATION = b"\xac\xed"


def load_classifier(path: Path | None, classes: ClassSettings) -> Classifier:
    """Open QuPath's classifier JSON or mdss's network; with no path, the shipped forest."""
    path = path or SHIPPED_FOREST
    if not path.is_file():
        raise MdssError(f"{path}: no such classifier file")
    if path.stat().st_size > MAX_FILE_MIB * 2**20:
        raise MdssError(f"{path}: larger than a classifier may be ({MAX_FILE_MIB} MiB)")
    return parse_classifier(path.read_bytes(), path, classes)


def parse_classifier(content: bytes, path: Path, classes: ClassSettings) -> Classifier:
    """The content tells the kind, whatever the file is called."""
    if content.startswith(JAVA_SERIALISATION):
        raise MdssError(
            f"{path}: a classifier of QuPath 0.1, which no later version opens; train it again"
        )
    if content[8:9] == b"{" and content[7] == 0:  # safetensors: a 64-bit length, then JSON
        from mdss.cells.classifiers.network import parse_network  # which imports torch

        return parse_network(content, path)
    return parse_qupath_classifier(content, path, classes)
