"""Paint a synthetic section as an H&E scan: two planes of dye, then the light that passes them."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from mdss.arrays import Floats, Ints, Rgb
from mdss.demo.tissue import MAP_UM, Section, smooth_noise
from mdss.jit import kernel

MPP = 0.5
MAP_PX = round(MAP_UM / MPP)
TEXTURE_PX = 1024  # a power of two, so that a mask wraps coordinates
DYE_LEVELS = 128.0  # a plane's value at optical density 1

# By class: the hematoxylin of a nucleus, and how strongly its chromatin is mottled.
NUCLEUS_DYE = np.array([0.52, 1.05, 0.68])
MOTTLE = np.array([0.2, 0.08, 0.1])


@dataclass(frozen=True)
class Stain:
    """A laboratory's look: each dye's optical density in R, G and B, and its scanner's glass."""

    hematoxylin: tuple[float, float, float]
    eosin: tuple[float, float, float]
    glass: tuple[int, int, int]


def draw_section(section: Section, stain: Stain, random: np.random.Generator) -> Rgb:
    fibres, grain = (np.roll(t, random.integers(TEXTURE_PX, size=2), (0, 1)) for t in _textures())
    bends = 22 * smooth_noise(section.nests.shape, 40 / MAP_UM, random) + 1.6 * section.nests
    dyes = _paint_ground(section.tissue, section.nests, bends.astype(np.float32), fibres, grain)
    _paint_nuclei(
        dyes,
        section.x / MPP,
        section.y / MPP,
        section.radii / MPP,
        section.elongations,
        section.angles,
        NUCLEUS_DYE[section.classes] * random.lognormal(0, 0.1, len(section.x)),
        MOTTLE[section.classes],
        grain,
    )
    return _look_up(dyes, _colors(stain, random.lognormal(0, 0.05, 2)))


@cache
def _textures() -> tuple[Floats, Floats]:
    """Collagen fibres, and the grain of cytoplasm and chromatin."""
    random, shape = np.random.default_rng(0), (TEXTURE_PX, TEXTURE_PX)
    fibres = smooth_noise(shape, (1.8, 14), random) + 0.5 * smooth_noise(shape, 12, random)
    grain = 0.8 * smooth_noise(shape, 1.1, random) + 0.5 * smooth_noise(shape, 5, random)
    return fibres, grain + 0.3 * random.standard_normal(shape, np.float32)


def _colors(stain: Stain, strengths: Floats) -> Rgb:
    """The colour of every pair of dye levels, by the Beer-Lambert law."""
    levels = np.arange(256)[:, None] / DYE_LEVELS
    hematoxylin = 10 ** -(levels * strengths[0] * stain.hematoxylin)
    eosin = 10 ** -(levels * strengths[1] * stain.eosin)
    return np.asarray(np.rint(hematoxylin[:, None] * eosin * stain.glass), np.uint8)


@kernel
def _map_row(values: Floats, y: int) -> Floats:
    """One row of pixels, interpolated from a map."""
    row, part = y // MAP_PX, np.float32(y % MAP_PX / MAP_PX)
    knots = values[row] + (values[min(row + 1, len(values) - 1)] - values[row]) * part
    line = np.empty(len(knots) * MAP_PX, np.float32)
    for col in range(len(knots)):
        slope = (knots[min(col + 1, len(knots) - 1)] - knots[col]) / np.float32(MAP_PX)
        for step in range(MAP_PX):
            line[col * MAP_PX + step] = knots[col] + slope * np.float32(step)
    return line


@kernel
def _paint_ground(
    tissue: Floats, nests: Floats, bends: Floats, fibres: Floats, grain: Floats
) -> Ints:
    """Stroma and tumor cytoplasm, as planes of hematoxylin and eosin."""
    height, width = tissue.shape[0] * MAP_PX, tissue.shape[1] * MAP_PX
    dyes = np.empty((2, height, width), np.uint8)
    wrap = TEXTURE_PX - 1
    fibre, speck = np.empty(width, np.float32), np.empty(width, np.float32)
    for y in range(height):
        depth, nest, bend = _map_row(tissue, y), _map_row(nests, y), _map_row(bends, y)
        for x in range(width):
            fibre[x] = fibres[(y + int(bend[x])) & wrap, x & wrap]
            speck[x] = grain[y & wrap, x & wrap]
        for x in range(width):
            solid = min(max(0.6 * depth[x] + 0.7 * fibre[x], 0.0), 1.0)
            tumor = min(max(0.4 * nest[x] + 0.4 * speck[x], 0.0), 1.0)
            collagen = max(0.27 + 0.085 * fibre[x] + 0.02 * speck[x], 0.03)
            eosin = collagen + tumor * (0.2 + 0.03 * speck[x] - collagen)
            hematoxylin = 0.035 + tumor * (0.075 + 0.015 * speck[x])
            dyes[0, y, x] = max(solid * hematoxylin + 0.004 * speck[x], 0.0) * DYE_LEVELS
            dyes[1, y, x] = solid * eosin * DYE_LEVELS
    return dyes


@kernel
def _paint_nuclei(
    dyes: Ints,
    xs: Floats,
    ys: Floats,
    radii: Floats,
    elongations: Floats,
    angles: Floats,
    densities: Floats,
    mottles: Floats,
    grain: Floats,
) -> None:
    """Mottled ellipses with a soft edge. The margin of glass keeps them inside the image."""
    wrap = TEXTURE_PX - 1
    for i in range(len(xs)):
        long, short = radii[i] * math.sqrt(elongations[i]), radii[i] / math.sqrt(elongations[i])
        cos, sin = math.cos(angles[i]), math.sin(angles[i])
        for y in range(int(ys[i] - long - 2), int(ys[i] + long + 3)):
            for x in range(int(xs[i] - long - 2), int(xs[i] + long + 3)):
                dx, dy = x + 0.5 - xs[i], y + 0.5 - ys[i]
                out = math.sqrt(
                    ((dx * cos + dy * sin) / long) ** 2 + ((dy * cos - dx * sin) / short) ** 2
                )
                speck = grain[(y + 300) & wrap, (x + 500) & wrap]
                cover = min((1 - out) * short * 0.7 + 0.5 + 0.12 * speck, 1.0)
                if cover > 0:
                    level = min(max(densities[i] * (1 + mottles[i] * speck) * DYE_LEVELS, 0), 255)
                    dyes[0, y, x] += cover * (level - dyes[0, y, x])
                    dyes[1, y, x] += cover * (0.14 * DYE_LEVELS - dyes[1, y, x])


@kernel
def _look_up(dyes: Ints, colors: Rgb) -> Rgb:
    rgb = np.empty((dyes.shape[1], dyes.shape[2], 3), np.uint8)
    for y in range(dyes.shape[1]):
        for x in range(dyes.shape[2]):
            hematoxylin, eosin = dyes[0, y, x], dyes[1, y, x]
            for channel in range(3):
                rgb[y, x, channel] = colors[hematoxylin, eosin, channel]
    return rgb
