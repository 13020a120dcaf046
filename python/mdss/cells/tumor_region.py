"""A proposal for the tumor region, for a pathologist to confirm.

Cell classifiers call keratinocytes tumor, and epidermis is as dense as any tumor. What tells them
apart is shape: a tumor is a mass, while epidermis, follicles and ducts are sheets and tubes.
"""

import math

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mdss.arrays import Mask
from mdss.cells.classes import TUMOR
from mdss.cells.table import Cells
from mdss.settings.cells import TumorRegionSettings
from mdss.slides.filters import dilate, keep_pieces, windows_over
from mdss.slides.masks import mask_to_region
from mdss.slides.survey import Survey

# Wide enough to see across the stroma between nests.
WINDOW_UM = 180.0
# Open spaces are mostly clear over this width, which is more than a fat cell's.
OPEN_SPACE_UM = 120.0
CLEAR_SHARE_OF_GLASS = 0.9
# How far the region follows tumor cells out from the mass, into its ragged edge.
FRINGE_UM = 200.0
# Stroma and lymphocytes in gaps up to this wide belong to the tumor, as TIL scores require.
GAP_UM = 200.0
MAX_HOLE_UM2 = 1e6
# A band of tumor cells that runs this far along the surface, outside any mass, is epidermis.
EPIDERMIS_LENGTH_UM = 1000.0
# A mass this much smaller than the largest is more likely a sebaceous gland or a follicle.
MIN_SHARE_OF_LARGEST = 0.1


def propose_tumor_region(
    cells: Cells, survey: Survey, mpp: float, settings: TumorRegionSettings
) -> BaseGeometry:
    """The masses of tumor cells, with the stroma in them and without the epidermis over them."""
    # Each tumor cell covers 3 x 3 squares. Scattered at the least density, they cover half of all.
    step_um = 1000 * math.sqrt(math.log(2) / settings.min_cells_per_mm2) / 3
    tissue = _resampled(survey.tissue, survey, step_um / mpp)
    solid = tissue & ~_resampled(_open_spaces(survey, mpp), survey, step_um / mpp)
    covered = dilate(_tumor_squares(cells, tissue.shape, step_um / mpp), 1) & solid
    dense = _mostly(covered, round(WINDOW_UM / 2 / step_um)) & solid

    radius = round(settings.min_thickness_um / 2 / step_um) + 1  # the cover adds one square
    epidermis = _epidermis(
        covered, _masses(dense, radius), tissue, step_um, settings.epidermis_depth_um
    )
    masses = _masses(dense & ~epidermis, radius)
    tumor = _spread(masses, round(FRINGE_UM / step_um), within=(dense | covered) & ~epidermis)
    tumor = _spread(_filled(tumor, step_um), round(settings.margin_um / step_um)) & ~epidermis
    return _outline(tumor & tissue, step_um / mpp) & shapely.box(0, 0, *survey.size)


def _open_spaces(survey: Survey, mpp: float) -> Mask:
    """Clefts, lumina and loose keratin, which the tissue mask takes in."""
    clear = survey.thumbnail[..., 1] > CLEAR_SHARE_OF_GLASS * survey.glass
    return _mostly(clear, round(OPEN_SPACE_UM / 2 / (survey.downsample * mpp)))


def _resampled(mask: Mask, survey: Survey, step: float) -> Mask:
    columns, rows = (
        (np.arange(0, size, step) + step / 2).clip(max=size - 1) // survey.downsample
        for size in survey.size
    )
    return np.asarray(mask[rows.astype(int)][:, columns.astype(int)])


def _masses(dense: Mask, radius: int) -> Mask:
    """Wherever a disc fits. At the image's border half of one will do: the tissue goes on."""
    return _spread(~_spread(~dense, radius), radius)


def _tumor_squares(cells: Cells, shape: tuple[int, ...], step: float) -> Mask:
    tumor = cells.classes == TUMOR
    rows = (cells.y[tumor] / step).clip(0, shape[0] - 1).astype(int)
    columns = (cells.x[tumor] / step).clip(0, shape[1] - 1).astype(int)
    squares = np.zeros(shape, np.bool_)
    squares[rows, columns] = True
    return squares


def _mostly(mask: Mask, radius: int) -> Mask:
    """A majority vote. Unlike a mean density, it does not widen a thin and crowded band."""
    return windows_over(mask.astype(np.float32) - np.float32(0.5), radius, 0.0)


def _spread(mask: Mask, steps: int, within: Mask | None = None) -> Mask:
    """Grow by an octagon, which is near enough a disc. Nothing grows in from the image's border."""
    for step in range(steps):
        wider = mask.copy()
        wider[:, 1:] |= mask[:, :-1]
        wider[:, :-1] |= mask[:, 1:]
        # Diagonal moves in two steps of five give the diagonals about the reach of the axes.
        source = wider.copy() if step % 5 in (1, 3) else mask
        wider[1:] |= source[:-1]
        wider[:-1] |= source[1:]
        mask = wider if within is None else mask | (wider & within)
    return mask


def _filled(tumor: Mask, step_um: float) -> Mask:
    radius = round(GAP_UM / 2 / step_um)
    closed = ~_spread(~_spread(tumor, radius), radius)
    border = np.pad(np.zeros(tumor.shape, np.bool_), 1, constant_values=True)
    outside = keep_pieces(np.pad(~closed, 1, constant_values=True), 1, counting=border)[1:-1, 1:-1]
    return ~(outside | keep_pieces(~closed, MAX_HOLE_UM2 / step_um**2))


def _epidermis(covered: Mask, mass: Mask, tissue: Mask, step_um: float, depth_um: float) -> Mask:
    """The surface layer, wherever a band of tumor cells in it also runs on beyond the masses.

    That follows epidermis across a melanoma, and spares tumor at a cut edge.
    """
    depth = round(depth_um / step_um)
    surface = _spread(~tissue, depth) & tissue
    least = EPIDERMIS_LENGTH_UM / step_um * depth / 2
    band = keep_pieces(covered & surface, least, counting=~mass)
    return _spread(band, depth) & (surface | ~tissue)


def _outline(tumor: Mask, step: float) -> BaseGeometry:
    pieces = shapely.get_parts(mask_to_region(tumor, step))
    areas = shapely.area(pieces)
    large = shapely.MultiPolygon(list(pieces[areas >= MIN_SHARE_OF_LARGEST * areas.max(initial=0)]))
    return large.simplify(step).buffer(0)  # simplified pieces can overlap
