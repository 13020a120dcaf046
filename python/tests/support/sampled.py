"""Small inputs for sampling, and small real folders of sequences."""

import numpy as np
import shapely

from mdss.cells.classes import IMMUNE, OTHER, TUMOR
from mdss.cells.measurements import NUCLEUS_AREA
from mdss.cells.table import Cells
from mdss.sampling.sampled import SampledSlide
from mdss.sampling.sampler import sample_slide
from mdss.settings.sampling import FeatureSettings, SamplingSettings
from mdss.slides.masks import region_to_mask
from tests.support.array_slides import slide_from_array

MPP = 1.25
TILE = 500


def scattered_cells(region, *, mpp=MPP, per_mm2=4000, immune=0.3, other=0.1, seed=0):
    """Cells strewn evenly over a region, with these shares of immune and other cells."""
    random = np.random.default_rng(seed)
    count = round(region.envelope.area * mpp**2 * per_mm2 / 1e6)
    x, y = random.uniform(region.bounds[:2], region.bounds[2:], (count, 2)).T
    shares = [max(0, 1 - immune - other), immune, other]
    classes = random.choice([TUMOR, IMMUNE, OTHER], count, p=shares).astype(np.int8)
    areas = np.array([60, 22, 30])[classes] * random.uniform(0.7, 1.3, count)
    cells = Cells(x, y, classes, {NUCLEUS_AREA: areas.astype(np.float32)})
    return cells.take(shapely.contains_xy(region, x, y))


def make_sampled(
    folder,
    *,
    name=None,
    tiles=(2, 2),
    immune=0.3,
    color=(190, 120, 170),
    rgb=None,
    seed=0,
    sampling=None,
    features=None,
):
    """Sample a slide that is tissue throughout: `rgb` at 1.25 um/px, or else noisy `color`."""
    if rgb is None:
        shape = (tiles[0] * TILE, tiles[1] * TILE, 3)
        noise = np.random.default_rng(seed).integers(-20, 21, shape, np.int16)
        rgb = (noise + np.int16(color)).clip(0, 255).astype(np.uint8)
    region = shapely.box(0, 0, rgb.shape[1], rgb.shape[0])
    cells = scattered_cells(region, immune=immune, seed=seed)
    return sample(folder, rgb, cells, region, name=name, sampling=sampling, features=features)[0]


def sample(folder, rgb, cells, region, *, mpp=MPP, name=None, sampling=None, features=None, **more):
    """The folder read back, and the summary."""
    summary = sample_slide(
        slide_from_array(rgb, mpp),
        cells,
        region,
        folder,
        name=name or folder.name,
        sampling=sampling or SamplingSettings(),
        features=features or FeatureSettings(),
        **more,
    )
    return SampledSlide(folder), summary


def painted(region, width, height, *, glass=245):
    """Tissue whose pixels differ from place to place, on glass."""
    inside = region_to_mask(region, (height, width), 1)
    rgb = np.random.default_rng(0).integers(100, 200, (height, width, 3), np.uint8)
    rgb[~inside] = glass
    return rgb
