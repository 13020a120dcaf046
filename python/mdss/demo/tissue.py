"""The layout of a synthetic section: its outline, its tumor nests and its cells, in micrometres."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from mdss.arrays import Floats, Ints, Mask
from mdss.cells.classes import IMMUNE, OTHER, TUMOR
from mdss.jit import kernel

MAP_UM = 4.0  # pixel size of the layout's maps
GLASS_UM = 40.0  # least glass around the section
NEST_SHARE = 0.5

# By class: a nucleus's mean radius, its length over its width, and the room around it.
RADIUS_UM = np.array([4.1, 2.7, 2.6])
ELONGATION = np.array([1.3, 1.08, 3.6])
CLEARANCE_UM = np.array([0.7, 0.7, 2.0])


@dataclass(frozen=True)
class Section:
    tissue: Floats  # map that is positive inside the section, and about the distance to its edge
    nests: Floats  # likewise for the tumor nests
    x: Floats
    y: Floats
    classes: Ints
    radii: Floats  # of a circle with the nucleus's area
    elongations: Floats
    angles: Floats


def lay_out(size_um: tuple[float, float], risk: float, random: np.random.Generator) -> Section:
    """A higher risk (about -3 to 3) gives fewer lymphocytes and larger tumor nuclei."""
    shape = round(size_um[1] / MAP_UM), round(size_um[0] / MAP_UM)
    tissue = _outline(shape, random)
    waves = smooth_noise(shape, 55 / MAP_UM, random) - 2 * np.exp(-np.maximum(tissue, 0) / 60)
    nests = 70 * (waves - np.quantile(waves[tissue > 0], 1 - NEST_SHARE))

    inside = tissue > 6
    near_nests = 0.35 + np.exp(-(((nests + 15) / 25) ** 2))
    infiltrate = inside * near_nests * np.exp(0.45 * smooth_noise(shape, 30 / MAP_UM, random))
    per_mm2 = {
        IMMUNE: infiltrate / infiltrate[inside].mean() * 650 * np.exp(-0.55 * risk),
        OTHER: (inside & (nests < -4)) * 900.0,
        TUMOR: (inside & (nests > 4)) * 7000.0,
    }
    places = [_scatter(density, random) for density in per_mm2.values()]
    classes = np.repeat(list(per_mm2), [len(each) for each in places])
    y, x = np.concatenate(places).T
    growth = np.where(classes == TUMOR, 1 + 0.03 * risk, 1)
    radii = RADIUS_UM[classes] * growth * random.lognormal(0, 0.09, len(x))
    elongations = ELONGATION[classes] ** random.uniform(0.6, 1.3, len(x))
    # Fibroblasts lie along the edges of the nests.
    spots = (y / MAP_UM).astype(int), (x / MAP_UM).astype(int)
    along = np.arctan2(*(slope[spots] for slope in np.gradient(nests))) + np.pi / 2
    angles = along + random.normal(0, np.where(classes == OTHER, 0.25, 2))

    fits = _first_come(x, y, radii * elongations**0.25 + CLEARANCE_UM[classes])
    return Section(tissue, nests, *(v[fits] for v in (x, y, classes, radii, elongations, angles)))


def smooth_noise(
    shape: tuple[int, int], sigma: float | tuple[float, float], random: np.random.Generator
) -> Floats:
    """Noise of unit deviation that repeats without a seam."""
    spectrum = np.fft.rfft2(random.standard_normal(shape, np.float32))
    noise = np.fft.irfft2(ndimage.fourier_gaussian(spectrum, sigma, n=shape[1]), shape)
    return np.asarray((noise - noise.mean()) / noise.std(), np.float32)


def _outline(shape: tuple[int, int], random: np.random.Generator) -> Floats:
    """A rounded, uneven oblong."""
    y, x = np.ogrid[-1 : 1 : shape[0] * 1j, -1 : 1 : shape[1] * 1j]
    depth = (1 - (np.abs(x) ** 3.5 + np.abs(y) ** 3.5) ** (1 / 3.5)) * min(shape) * MAP_UM / 2
    dents = 14 * np.abs(smooth_noise(shape, 70 / MAP_UM, random))
    return np.asarray(depth - GLASS_UM - dents, np.float32)


def _scatter(per_mm2: Floats, random: np.random.Generator) -> Floats:
    """Random points (y, x) with the density of a map, in random order."""
    squares = np.argwhere(random.random(per_mm2.shape) < per_mm2 * MAP_UM**2 / 1e6)
    return random.permutation((squares + random.random(squares.shape)) * MAP_UM)


@kernel
def _first_come(x: Floats, y: Floats, radii: Floats) -> Mask:
    """Keep each disc that overlaps none kept before it."""
    reach = 2 * radii.max()
    by_x = np.argsort(x)
    sorted_x = x[by_x]
    kept = np.zeros(len(x), np.bool_)
    for a in range(len(x)):
        first, last = (
            np.searchsorted(sorted_x, x[a] - reach),
            np.searchsorted(sorted_x, x[a] + reach),
        )
        free = True
        for b in by_x[first:last]:
            if kept[b] and (x[a] - x[b]) ** 2 + (y[a] - y[b]) ** 2 < (radii[a] + radii[b]) ** 2:
                free = False
        kept[a] = free
    return kept
