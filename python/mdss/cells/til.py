"""Scores of tumor-infiltrating lymphocytes (TILs) in a tumor region."""

from dataclasses import astuple, dataclass
from typing import Literal

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mdss.cells.classes import IMMUNE, OTHER, TUMOR
from mdss.cells.classifiers.classifier import MELANOMA
from mdss.cells.measurements import CELL_AREA, NUCLEUS_AREA
from mdss.cells.table import Cells

# The measurements that `count_tils` reads.
TIL_MEASUREMENTS = (CELL_AREA, NUCLEUS_AREA)
# The published prognostic cutoff for melanoma.
ETILS_CUTOFF = 16.6
# With fewer cells, chance alone moves an eTILs near the cutoff by over 7 points (95% limits).
MIN_CELLS_FOR_CALL = 100

TIL_MEANINGS = {
    "eTILs": "immune cells, as a percentage of immune and tumor cells",
    "etTILs": "immune cells, as a percentage of all cells",
    "esTILs": "immune cells, as a percentage of the cells that are not tumor",
    "eaTILs": "immune cells per mm² of the region",
    "easTILs": "immune cells' area, as a percentage of the area that tumor cells leave free",
}


@dataclass(frozen=True)
class TilCounts:
    """What lies in a tumor region. Add the counts of a patient's slides to pool them."""

    tumor: int = 0
    immune: int = 0
    other: int = 0
    region_mm2: float = 0.0
    tumor_cells_mm2: float = 0.0
    immune_cells_mm2: float = 0.0

    def __add__(self, more: "TilCounts") -> "TilCounts":
        return TilCounts(*(a + b for a, b in zip(astuple(self), astuple(more), strict=True)))


def count_tils(cells: Cells, region: BaseGeometry, mpp: float) -> TilCounts:
    """Count cells by their centroids. A cell that has no area of its own has its nucleus's."""
    shapely.prepare(region)
    inside = shapely.intersects_xy(region, cells.x, cells.y)
    classes = cells.classes[inside]
    whole, nuclei = (cells.measurement(name)[inside] for name in TIL_MEASUREMENTS)
    areas_mm2 = np.where(np.isnan(whole), nuclei, whole).astype(np.float64) / 1e6
    return TilCounts(
        tumor=int((classes == TUMOR).sum()),
        immune=int((classes == IMMUNE).sum()),
        other=int((classes == OTHER).sum()),
        region_mm2=region.area * mpp**2 / 1e6,
        tumor_cells_mm2=float(np.nansum(areas_mm2[classes == TUMOR])),
        immune_cells_mm2=float(np.nansum(areas_mm2[classes == IMMUNE])),
    )


def til_scores(counts: TilCounts) -> dict[str, float | None]:
    """The five scores of TIL_MEANINGS. One whose denominator is not positive is None."""
    tumor, immune, other = counts.tumor, counts.immune, counts.other
    fractions = {
        "eTILs": (100 * immune, immune + tumor),
        "etTILs": (100 * immune, immune + tumor + other),
        "esTILs": (100 * immune, immune + other),
        "eaTILs": (immune, counts.region_mm2),
        "easTILs": (100 * counts.immune_cells_mm2, counts.region_mm2 - counts.tumor_cells_mm2),
    }
    return {name: top / bottom if bottom > 0 else None for name, (top, bottom) in fractions.items()}


def til_call(counts: TilCounts, *, confirmed: bool, tissue: str) -> Literal["high", "low"] | None:
    """eTILs against the published cutoff, or None for the reason that `why_no_call` gives.

    `confirmed` says that a pathologist chose the region, `tissue` what the classifier learnt on.
    """
    if why_no_call(counts, confirmed=confirmed, tissue=tissue):
        return None
    return "high" if (til_scores(counts)["eTILs"] or 0) >= ETILS_CUTOFF else "low"


def why_no_call(counts: TilCounts, *, confirmed: bool, tissue: str) -> str | None:
    obstacles = {
        "the tumor region has not been confirmed in QuPath": not confirmed,
        "the cell classifier was not trained on melanoma": tissue.strip().lower() != MELANOMA,
        f"the region holds fewer than {MIN_CELLS_FOR_CALL} tumor and immune cells": (
            counts.tumor + counts.immune < MIN_CELLS_FOR_CALL
        ),
    }
    return "; ".join(reason for reason, applies in obstacles.items() if applies) or None
