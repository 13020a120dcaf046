"""A proposal for the tumor region, for a pathologist to confirm."""

import numpy as np
from shapely.geometry.base import BaseGeometry

from mdss.cells.classes import TUMOR
from mdss.cells.table import Cells
from mdss.settings.cells import TumorRegionSettings
from mdss.slides.filters import dilate, erode, window_sums
from mdss.slides.masks import mask_to_region
from mdss.slides.survey import Survey

WINDOW_UM = 100.0


def propose_tumor_region(
    cells: Cells, survey: Survey, mpp: float, settings: TumorRegionSettings
) -> BaseGeometry:
    """Where tumor cells are dense in a mass that is thicker than epidermis."""
    step_um = survey.downsample * mpp
    tumor = cells.classes == TUMOR
    height, width = survey.tissue.shape
    counts = np.zeros((height, width), np.float32)
    rows = np.clip(cells.y[tumor] // survey.downsample, 0, height - 1).astype(int)
    columns = np.clip(cells.x[tumor] // survey.downsample, 0, width - 1).astype(int)
    np.add.at(counts, (rows, columns), 1)
    reach = round(WINDOW_UM / step_um / 2)
    window_mm2 = window_sums(np.ones_like(counts), reach) * step_um**2 / 1e6
    dense = window_sums(counts, reach) >= settings.min_cells_per_mm2 * window_mm2
    radius = round(settings.min_thickness_um / step_um / 2) + reach
    mask = dilate(erode(dense, radius), radius + round(settings.margin_um / step_um))
    return mask_to_region(mask, survey.downsample) & survey.tissue_region()
