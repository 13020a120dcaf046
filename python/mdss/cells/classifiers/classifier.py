"""What every kind of cell classifier offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

import msgspec

from mdss.arrays import Ints
from mdss.cells.table import Cells

if TYPE_CHECKING:
    from mdss.slides.slide import Slide

FORMAT = 1
MELANOMA, UNKNOWN_TISSUE = "melanoma", "unknown"


class Origin(msgspec.Struct, frozen=True):
    """What mdss records in a classifier that it trains."""

    format: int = FORMAT
    tissue: str = UNKNOWN_TISSUE
    credit: str = ""  # to those who labelled the public data that it learnt from


@dataclass(frozen=True)
class Classifier(ABC):
    kind: ClassVar[Literal["qupath", "network"]]
    path: Path
    tissue: str

    @abstractmethod
    def classify(self, cells: Cells, slide: "Slide") -> Ints:
        """The class code of each cell. Threads may call this at the same time."""

    @property
    def notice(self) -> str | None:
        """What every result made with this classifier must say."""
        if self.tissue == MELANOMA:
            return None
        if self.tissue == UNKNOWN_TISSUE:
            fact = "does not record the tissue it was trained on"
        else:
            fact = f"was trained on {self.tissue} tissue, not on melanoma"
        return (
            f"The cell classifier {fact}, so check its classes by eye. To replace it, run "
            "`mdss train-classifier --tissue melanoma` on your own labels or on the public PUMA "
            "set, and give the file as --classifier, or as `classifier` in study.toml."
        )
