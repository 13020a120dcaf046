"""From a tile's detection image to its nuclei. Lengths are in working pixels."""

from mdss.arrays import Mask
from mdss.settings.detection import DetectionSettings
from mdss.watershed.filters import dilate_disc, dilate_square, erode_disc, erode_square, median_disc
from mdss.watershed.fragments import find_dark_fragments
from mdss.watershed.images import Levels
from mdss.watershed.laplacian import height_of, laplacian_heights
from mdss.watershed.reconstruction import reconstruct
from mdss.watershed.runs import Runs, fill_holes, find_components
from mdss.watershed.splitting import split_clumps
from mdss.watershed.stains import Stains

# The least Laplacian, in optical density, at which a fragment may start.
LEAST_PEAK = 0.001
# A wider blur than this, in pixels, swells the nuclei, and a finer one then trims them.
SWELLING_SIGMA, FINE_SIGMA = 1.5, 1.0


def find_nuclei(
    image: Levels, inside: Mask | None, stains: Stains, settings: DetectionSettings, mpp: float
) -> Runs:
    """The nuclei in reading order. `inside` is the region to analyse, unless that is everything."""
    sigma = settings.sigma_um / mpp
    subtracted, excluded = subtract_background(image, stains, settings, mpp)
    if settings.background_radius_um:
        tested, threshold = subtracted, settings.threshold / stains.step
    else:
        tested, threshold = image, stains.level(settings.threshold)

    heights = laplacian_heights(subtracted, sigma)
    least_peak = height_of(LEAST_PEAK / stains.step, sigma)
    mask = dilate_square(find_dark_fragments(heights, least_peak, tested, threshold, excluded))
    mask &= heights > 0
    if settings.split_by_shape:
        fill_holes(mask)
        split_clumps(mask)
    if inside is not None:
        mask &= inside
    if sigma > SWELLING_SIGMA:
        mask &= erode_square(mask) | (laplacian_heights(image, FINE_SIGMA) > 0)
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
        background = reconstruct(background, image)
    else:
        background = dilate_disc(background, radius)
    return image - background, excluded


def select_nuclei(mask: Mask, image: Levels, threshold: float, areas: tuple[float, float]) -> Runs:
    """The mask's objects, holes filled, whose area is in range and that are dark enough."""
    fill_holes(mask)
    objects = find_components(mask)
    area = objects.areas()
    dark = objects.sums(image) >= threshold * area
    return objects.select((area >= areas[0]) & (area <= areas[1]) & dark)
