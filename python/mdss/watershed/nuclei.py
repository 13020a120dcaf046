"""From a tile's detection image to labelled nuclei and cells. Lengths are in working pixels."""

import math

import numpy as np

from mdss.arrays import Mask
from mdss.jit import kernel
from mdss.settings.detection import DetectionSettings
from mdss.watershed.components import fill_holes, find_components
from mdss.watershed.distance import squared_distances
from mdss.watershed.filters import dilate_disc, dilate_square, erode_disc, erode_square, median_disc
from mdss.watershed.flood import flood
from mdss.watershed.fragments import keep_dark_fragments, label_fragments
from mdss.watershed.images import Labels, Levels, blank
from mdss.watershed.laplacian import laplacian_of_gaussian
from mdss.watershed.reconstruction import reconstruct
from mdss.watershed.splitting import split_clumps
from mdss.watershed.stains import Stains

# The least Laplacian, in optical density, at which a fragment may start.
LEAST_PEAK = 0.001
# A wider blur than this, in pixels, swells the nuclei, and a finer one then trims them.
SWELLING_SIGMA, FINE_SIGMA = 1.5, 1.0


def label_nuclei(
    image: Levels, inside: Mask | None, stains: Stains, settings: DetectionSettings, mpp: float
) -> tuple[Labels, int]:
    """Number the nuclei from 1 in reading order. Returns the labels, and how many there are."""
    sigma = settings.sigma_um / mpp
    subtracted, excluded = subtract_background(image, stains, settings, mpp)
    if settings.background_radius_um:
        tested, threshold = subtracted, settings.threshold / stains.step
    else:
        tested, threshold = image, stains.level(settings.threshold)

    laplacian = laplacian_of_gaussian(subtracted, sigma)
    fragments, count = label_fragments(laplacian, LEAST_PEAK / stains.step)
    mask = dilate_square(keep_dark_fragments(fragments, count, tested, threshold, excluded))
    mask &= laplacian > 0
    del laplacian, fragments
    if settings.split_by_shape:
        fill_holes(mask)
        split_clumps(mask)
    if inside is not None:
        mask &= inside
    if sigma > SWELLING_SIGMA:
        mask &= erode_square(mask) | (laplacian_of_gaussian(image, FINE_SIGMA) > 0)
    areas = settings.min_area_um2 / mpp**2, settings.max_area_um2 / mpp**2
    return select_nuclei(mask, tested, threshold, areas)


def subtract_background(
    image: Levels, stains: Stains, settings: DetectionSettings, mpp: float
) -> tuple[Levels, Mask | None]:
    """The image less its background, and where the background is too dark, if it is anywhere."""
    if settings.median_radius_um:
        image = median_disc(image, settings.median_radius_um / mpp)
    radius = settings.background_radius_um / mpp
    if not radius:
        return image, None
    background, excluded = erode_disc(image, radius), None
    darkest = stains.level(settings.max_background)
    if settings.max_background and background.max() > darkest:
        excluded = dilate_disc(background, 2 * radius) > darkest
        background[excluded] = 0
    if settings.background_by_reconstruction:
        reconstruct(background, image)
    else:
        background = dilate_disc(background, radius)
    return np.subtract(image, background, out=background), excluded


def select_nuclei(
    mask: Mask, image: Levels, threshold: float, areas: tuple[float, float]
) -> tuple[Labels, int]:
    """Label the mask's objects, holes filled, whose area is in range and that are dark enough."""
    fill_holes(mask)
    objects = find_components(mask)
    area = objects.areas()
    keep = (area >= areas[0]) & (area <= areas[1]) & (objects.sums(image) >= threshold * area)
    labels = blank(mask, np.int32)
    objects.paint(labels, np.cumsum(keep, dtype=np.int32) * keep)
    return labels, int(keep.sum())


def expand_nuclei(nuclei: Labels, expansion: float) -> Labels:
    """Grow each nucleus into a cell, over the pixels that are nearer than the expansion."""
    cells = squared_distances(nuclei > 0, True, math.ceil(expansion))
    ranks = math.ceil(expansion**2) - 1
    _rank_by_distance(nuclei, ranks, cells)
    flood(cells, ranks)
    return cells


@kernel
def _rank_by_distance(nuclei: Labels, ranks: int, squares: Labels) -> None:
    labels, pixels = nuclei.ravel(), squares.ravel()
    for pixel in range(len(pixels)):
        pixels[pixel] = labels[pixel] - (pixels[pixel] if pixels[pixel] <= ranks else 0)
