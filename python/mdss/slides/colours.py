"""What a pixel's colour says about it, judged by optical densities over the slide's own glass.

Hematoxylin and eosin both absorb green more than red or blue, in any mixture and at any strength.
Melanin absorbs blue most, blue and green ink absorb red most, and dirt absorbs all three alike.
"""

import math
from enum import IntEnum

import numpy as np

from mdss.arrays import Floats, Ints, Mask, Rgb
from mdss.jit import kernel
from mdss.slides.filters import dilate, erode

USUAL_GLASS = 245.0
DARKEST_GLASS = 120
# Scanners fill what they skipped with pure white or black, give or take JPEG's noise.
FILL_WHITE, FILL_BLACK = 254, 10
SAMPLE = 100_000  # pixels enough for a median

# Green's part of the three densities is 0.35 in DAB, up to 0.43 in hematoxylin, and 0.5 in eosin.
EOSIN_GREEN_PART = 0.43
# Past this density a channel has too few grey levels left to tell one dye from another.
OPAQUE = 1.4
PALEST_GRANULE = 160  # of melanin, in green


class Colour(IntEnum):
    GLASS = 0
    GREY = 1  # shadow, dust, the coverslip's edge
    PURPLE = 2  # hematoxylin
    PINK = 3  # with eosin
    RED = 4  # strong eosin, blood or ink
    BROWN = 5
    BLUISH = 6  # bluer than hematoxylin usually is
    BLUE_OR_GREEN = 7
    BLACK = 8


class Colours:
    """The colour of each pixel of a thumbnail."""

    def __init__(self, thumbnail: Rgb, min_density: float) -> None:
        self._thumbnail = thumbnail
        self.glass = find_glass(thumbnail)
        self._densities = _density_table(self.glass)
        self.unscanned = unscanned(thumbnail, 1)
        self._names = _name_colours(thumbnail, self._densities, min_density)
        self._names[self.unscanned] = Colour.GLASS

    def where(self, *colours: Colour) -> Mask:
        found = np.zeros(self._names.shape, np.bool_)
        for colour in colours:
            found |= self._names == int(colour)
        return found

    def denser(self, channel: int, density: float) -> Mask:
        level = math.ceil(self.glass[channel] / 10**density)
        return np.asarray(self._thumbnail[..., channel] < level)

    def densities(self, where: Mask) -> Floats:
        """Red, green and blue, with one column for each of these pixels."""
        return self._look_up(self._thumbnail[where])

    def sample(self, where: Mask) -> Floats:
        """The same for an even sample of them, which is never empty unless they are."""
        places = np.flatnonzero(where)
        return self._look_up(self._thumbnail.reshape(-1, 3)[places[:: 1 + len(places) // SAMPLE]])

    def _look_up(self, pixels: Rgb) -> Floats:
        return np.take_along_axis(self._densities, pixels.T, axis=1)


def brown_counts(rgb: Rgb, pool: int) -> Ints:
    """The brown pixels in each square of `pool` pixels, before the glass's colour is known."""
    return _brown_counts(rgb, pool, _density_table(np.full(3, USUAL_GLASS)))


def _density_table(glass: Floats) -> Floats:
    """For each channel, the density of each grey level."""
    return np.asarray(np.log10(glass[:, None] / np.arange(256).clip(1)), np.float32)


@kernel
def _name_colour(red: float, green: float, blue: float, min_density: float) -> Colour:
    """In clean H&E, red's density stays under green's, and blue's under 0.8 of it."""
    most, least, total = max(red, green, blue), min(red, green, blue), red + green + blue
    if most < min_density:
        return Colour.GLASS
    if most - least < 0.3 * min_density + 0.2 * most:
        return Colour.BLACK if least > 0.3 else Colour.GREY
    if red > green:
        return Colour.BLUE_OR_GREEN if red > 1.2 * green and red > 0.12 else Colour.BLUISH
    if green > 0 and red < 0.35 * green and blue > 0.68 * green:
        return Colour.RED
    if blue > 0.87 * green and blue > red and total > 0.5:
        return Colour.BROWN if green < OPAQUE else Colour.BLACK
    if blue > green:
        return Colour.GREY
    return Colour.PINK if EOSIN_GREEN_PART * total < green < OPAQUE else Colour.PURPLE


@kernel
def _name_colours(rgb: Rgb, densities: Floats, min_density: float) -> Ints:
    names = np.empty(rgb.shape[:2], np.uint8)
    for y in range(rgb.shape[0]):
        for x in range(rgb.shape[1]):
            red, green, blue = rgb[y, x, 0], rgb[y, x, 1], rgb[y, x, 2]
            names[y, x] = _name_colour(
                densities[0, red], densities[1, green], densities[2, blue], min_density
            ).value
    return names


@kernel
def _brown_counts(rgb: Rgb, pool: int, densities: Floats) -> Ints:
    counts = np.zeros((rgb.shape[0] // pool, rgb.shape[1] // pool), np.uint8)
    for y in range(rgb.shape[0]):
        for x in range(rgb.shape[1]):
            red, green, blue = rgb[y, x, 0], rgb[y, x, 1], rgb[y, x, 2]
            # A stricter test than the thumbnail's, which allows for tinted glass, and a quick one.
            if blue <= green < PALEST_GRANULE:
                colour = _name_colour(densities[0, red], densities[1, green], densities[2, blue], 0)
                counts[y // pool, x // pool] += colour == Colour.BROWN
    return counts


def find_glass(thumbnail: Rgb) -> Floats:
    """The colour of bare glass: even, not pink, and brighter than nearly all that is stained."""
    step = math.ceil(math.sqrt(thumbnail.size / 3 / SAMPLE))
    sample = np.moveaxis(thumbnail[:-2:step, :-2:step], 2, 0).astype(np.int16, order="C")
    red, green, blue = sample
    spread = sample.max(axis=0) - sample.min(axis=0)
    stained = np.sort(green[spread > 12])
    least = max(DARKEST_GLASS, stained[len(stained) * 99 // 100] - 5 if len(stained) else 0)
    bare = (green >= least) & (green > np.minimum(red, blue) - 12) & (spread < 50)
    for neighbour in (thumbnail[2::step, :-2:step, 1], thumbnail[:-2:step, 2::step, 1]):
        bare &= np.abs(green - neighbour) <= 3
    scanned = (sample.min(axis=0) < FILL_WHITE) & (sample.max(axis=0) > FILL_BLACK)
    for glass in (bare & scanned, bare):
        if glass.sum() > max(8, 0.02 * scanned.sum()):
            return np.asarray(np.sort(sample[:, glass])[:, glass.sum() // 2], np.float64)
    return np.full(3, USUAL_GLASS)


def unscanned(rgb: Rgb, radius: int) -> Mask:
    """Black areas wider than twice `radius`, with the rim in which they blend into the rest."""
    black = np.maximum(np.maximum(rgb[..., 0], rgb[..., 1]), rgb[..., 2]) <= FILL_BLACK
    return dilate(erode(black, radius), radius + 1) if black.any() else black


def whiten_unscanned(rgb: Rgb) -> None:
    """Turn the black of unscanned areas into glass, in an image of about 1 um a pixel."""
    radius = 8  # wider than a black nucleus
    if (rgb[::radius, ::radius].max(axis=2) <= FILL_BLACK).any():
        rgb[unscanned(rgb, radius)] = 255
