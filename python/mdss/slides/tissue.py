"""From stained pixels to pieces of tissue."""

from mdss.arrays import Mask
from mdss.settings.slides import TissueSettings
from mdss.slides.filters import dilate, erode, keep_pieces

# Loose stroma and the walls of fat cells show as dots, which gaps of twice this still join.
BRIDGE_UM = 24.0


def join_tissue(stained: Mask, mpp: float, settings: TissueSettings) -> Mask:
    """Bridge gaps, drop specks and fill holes. One pixel is added all round, for edge cells."""
    bridge = round(BRIDGE_UM / mpp)
    joined = erode(dilate(stained, bridge), bridge - 1)
    # An image that is all tissue is no speck, and one that is all glass no hole, however small.
    quarter = stained.size / 4
    pieces = keep_pieces(joined, min(settings.min_area_um2 / mpp**2, quarter), counting=stained)
    return ~keep_pieces(~pieces, min(settings.max_hole_um2 / mpp**2, quarter))
