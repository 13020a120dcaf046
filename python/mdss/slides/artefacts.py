"""Where a thumbnail shows melanin, blur, folds or ink, and whether it is H&E at all."""

import numpy as np

from mdss.arrays import Floats, Mask
from mdss.slides.colours import Colour, Colours
from mdss.slides.filters import count, dilate, erode, keep_pieces, windows_over
from mdss.slides.overview import DETAIL_PER_PIXEL, Overview

FOCUS_RADIUS_UM = 40.0

# A few melanophages hide nothing. Melanin counts where it covers this much of a neighbourhood.
MELANIN_RADIUS_UM, MELANIN_COVER = 24.0, 0.25

# A fold is three layers of section, so it has at least twice the usual amount of both stains.
FOLD_FACTOR = 2.0
MIN_FOLD_DENSITY = 0.6  # of green; through a paler fold the nuclei still show
MIN_FOLD_UM2, MAX_FOLD_WIDTH_UM = 6_000.0, 300.0

MIN_INK_UM2 = 1_000.0  # of unmistakable colour, in one mark
MAX_STROKE_UM = 600.0  # the widest that tissue is taken to continue under
MIN_SHOWING_UM2 = 5_000.0  # less sharp detail under ink may be dust
MIN_VIOLET_INK_DENSITY, MIN_RED_INK_DENSITY = 0.45, 0.15
# Blue's density over green's: about 1 in red ink, and in this range in eosin, by scanner.
EOSIN_BLUE_PART = (0.58, 0.8)
RED_INK_EXCESS = 0.14

MIN_TELLING_SHARE = 0.1  # of the marked pixels; with fewer, the stain is not judged
MIN_EOSIN_SHARE = 0.05  # of the telling ones; clean H&E, however blue, has ten times as many
DARK_FIELD_DENSITY = 0.8


def in_focus(overview: Overview) -> Mask:
    """Where the neighbourhood holds sharp detail. Glass and pen strokes hold none."""
    radius = round(FOCUS_RADIUS_UM / overview.mpp)
    return windows_over(overview.sharpness, radius, 1.0)  # what was not measured sums to about 0


def find_blur(sharp: Mask, stained: Mask, mpp: float) -> Mask:
    # Any sharp edge rules the neighbourhoods that reach it, so a blurred area is found too small.
    radius = round(FOCUS_RADIUS_UM / mpp)
    return dilate(erode(stained & ~sharp, 2), radius + 2)


def find_melanin(colours: Colours, overview: Overview) -> Mask:
    full = DETAIL_PER_PIXEL**2
    brown = np.where(colours.where(Colour.BROWN), full, overview.brown)
    radius = round(MELANIN_RADIUS_UM / overview.mpp)
    covered = windows_over(brown, radius, MELANIN_COVER * full * (2 * radius + 1) ** 2)
    # The densest melanin is black.
    return keep_pieces(covered | colours.where(Colour.BLACK), 1, counting=covered)


def find_ink(colours: Colours, sharp: Mask, mpp: float) -> Mask:
    """On tissue or on glass: marks of a sure colour, with the doubtful colours that adjoin them."""
    cool = colours.where(Colour.BLUE_OR_GREEN, Colour.BLACK) | _violet_ink(colours, sharp)
    ink = np.zeros_like(sharp)
    for sure, doubtful in ((cool, colours.where(Colour.BLUISH)), _red_ink(colours)):
        cores = erode(sure, 1)
        if cores.any():
            marks = dilate(erode(sure | doubtful, 1), 1)
            ink |= keep_pieces(marks, MIN_INK_UM2 / mpp**2, counting=cores)
    return dilate(ink, 2)


def _red_ink(colours: Colours) -> tuple[Mask, Mask]:
    """Sure and doubtful. Eosin's hue varies between scanners, so the slide's own is the measure."""
    sure, doubtful = colours.where(Colour.RED), colours.where(Colour.RED)
    if not sure.any():
        return sure, doubtful
    _, green, blue = colours.sample(colours.where(Colour.PINK, Colour.RED))
    own = np.clip(np.median(blue / green), *EOSIN_BLUE_PART)
    _, green, blue = colours.densities(sure)
    excess = blue / green - own
    doubtful[doubtful] = excess > RED_INK_EXCESS * 2 / 3
    sure[sure] = (excess > RED_INK_EXCESS) & (green > MIN_RED_INK_DENSITY)
    return sure, doubtful


def _violet_ink(colours: Colours, sharp: Mask) -> Mask:
    """It has the hue of hematoxylin, but hematoxylin so dense always shows nuclei."""
    violet = colours.where(Colour.PURPLE, Colour.PINK, Colour.BLUISH)
    violet &= colours.denser(0, MIN_VIOLET_INK_DENSITY) & ~sharp
    red, green, _ = colours.densities(violet)
    violet[violet] = red > 0.85 * green
    return violet


def under_ink(ink: Mask, tissue: Mask, sharp: Mask, mpp: float) -> Mask:
    """The ink through which tissue shows, or that has tissue on both sides."""
    if not ink.any():
        return ink
    # A stroke's own edges may be sharp, and look so from as far as the focus is judged.
    showing = erode(ink, round(FOCUS_RADIUS_UM / mpp) + 4) & sharp
    reach = round(MAX_STROKE_UM / 2 / mpp)
    # Padded, so that the image's edge does not pass for tissue on the far side.
    seen = np.pad(tissue | keep_pieces(showing, MIN_SHOWING_UM2 / mpp**2), reach)
    return ink & erode(dilate(seen, reach), reach)[reach:-reach, reach:-reach]


def find_folds(colours: Colours, stained: Mask, mpp: float) -> Mask:
    """Narrow, dark bands. Crowded nuclei are as dark, but add hematoxylin alone."""
    folded = stained & colours.denser(1, MIN_FOLD_DENSITY)
    if not folded.any():
        return folded
    usual = np.median(_stains(colours.sample(stained)), axis=1, keepdims=True)
    folded[folded] = (_stains(colours.densities(folded)) > FOLD_FACTOR * usual).all(axis=0)
    folded = dilate(erode(dilate(folded, 1), 2), 1)  # closes pinholes, then drops thin lines
    half = round(MAX_FOLD_WIDTH_UM / 2 / mpp)
    broad = keep_pieces(folded, 1, counting=erode(folded, half))
    return dilate(keep_pieces(folded & ~broad, MIN_FOLD_UM2 / mpp**2), 1)


def _stains(densities: Floats) -> Floats:
    """Roughly hematoxylin and eosin: the first absorbs red and green alike, the second no red."""
    red, green, _ = densities
    return np.stack([red, green - red])


def other_stain(colours: Colours, marked: Mask, melanin: Mask, sharp: Mask) -> str | None:
    """Why the slide is not H&E, if it is not."""
    dark = marked & colours.denser(1, DARK_FIELD_DENSITY)
    # What is neither dark nor sharp may be pen or shadow, and melanin hides the stain.
    telling = count(marked & (sharp | dark) & ~melanin)
    eosin = count(colours.where(Colour.PINK) | colours.where(Colour.RED) & sharp & ~dark)
    if telling < MIN_TELLING_SHARE * count(marked) or eosin >= MIN_EOSIN_SHARE * telling:
        return None
    if count(dark & ~melanin) > telling / 2:
        return "it is dark, like a fluorescence image"
    return "it shows no eosin, like an immunostain"
