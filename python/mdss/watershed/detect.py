"""Watershed cell detection on a slide, tile by tile."""

from collections.abc import Iterator

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mdss.arrays import Rgb
from mdss.cells.classes import UNCLASSIFIED
from mdss.cells.measurements import MEASUREMENTS
from mdss.cells.outlines import areas_and_centroids
from mdss.cells.table import Cells, concatenate
from mdss.errors import SlideError
from mdss.parallel import map_in_threads, progress
from mdss.settings.detection import DetectionSettings
from mdss.slides.masks import region_to_mask
from mdss.slides.slide import Slide
from mdss.watershed.distance import LONGEST
from mdss.watershed.expansion import expand_nuclei
from mdss.watershed.intensities import measure_intensities
from mdss.watershed.nuclei import find_nuclei
from mdss.watershed.outlining import Placement, outline_objects
from mdss.watershed.overlaps import TileCells, resolve_overlaps
from mdss.watershed.runs import Runs
from mdss.watershed.stains import Stains
from mdss.watershed.tiles import Tile, plan_tiles
from mdss.watershed.working_image import read_working_image


def detect_cells(
    slide: Slide, region: BaseGeometry | None, settings: DetectionSettings, *, workers: int = 1
) -> Iterator[Cells]:
    """The unclassified cells of the region, or of the whole slide, in one batch a tile."""
    downsample = settings.downsample(slide.mpp)
    if settings.cell_expansion_um > LONGEST * downsample * slide.mpp:
        raise SlideError(
            f"{slide.path}: cell_expansion_um is over {LONGEST} pixels of the working image; "
            "lower it, or raise pixel_size_um"
        )
    whole = shapely.box(0, 0, slide.width, slide.height)
    region = whole if region is None else region.intersection(whole)
    tiles = plan_tiles(region, downsample, slide.mpp, settings.cell_expansion_um)

    def detect(tile: Tile) -> TileCells:
        return TileCells.of(tile, detect_in_tile(slide, tile, settings))

    found = progress(map_in_threads(detect, tiles, workers), "Detecting cells", len(tiles))
    return resolve_overlaps(found, [tile.box for tile in tiles])


def detect_in_tile(slide: Slide, tile: Tile, settings: DetectionSettings) -> Cells:
    downsample, stains = settings.downsample(slide.mpp), Stains.from_settings(settings)
    placement = Placement(tile.box[:2], downsample, slide.mpp * downsample)
    rgb = read_working_image(slide, tile.box, downsample)
    image, inside = stains.detection_image(rgb), None
    if tile.region is not None:
        frame_origin = tile.box[0] - downsample, tile.box[1] - downsample
        inside = region_to_mask(tile.region, image.shape, downsample, frame_origin)
    nuclei = find_nuclei(image, inside, stains, settings, placement.mpp)
    return _describe(nuclei, rgb, stains, settings, placement) if nuclei.count else concatenate([])


def _describe(
    nuclei: Runs, rgb: Rgb, stains: Stains, settings: DetectionSettings, placement: Placement
) -> Cells:
    """Grow the nuclei into cells, and outline and measure both."""
    labels = np.zeros((rgb.shape[0] + 2, rgb.shape[1] + 2), np.int32)
    nuclei.paint(labels, np.arange(1, nuclei.count + 1, dtype=np.int32))
    inner = outline_objects(labels, [nuclei], settings.smooth_boundaries, placement)
    measured, drawn = inner.measurements("Nucleus"), inner.outlines.lengths > 0
    cytoplasm = boundaries = None
    if settings.cell_expansion_um:
        cytoplasm = expand_nuclei(labels, nuclei.count, settings.cell_expansion_um / placement.mpp)
        outer = outline_objects(labels, [nuclei, cytoplasm], settings.smooth_boundaries, placement)
        boundaries, drawn = outer.outlines, drawn & (outer.outlines.lengths > 0)
        measured |= outer.measurements("Cell")
        measured["Nucleus/Cell area ratio"] = (inner.areas / np.where(drawn, outer.areas, 1)).clip(
            max=1
        )
    measured |= measure_intensities(rgb, nuclei, cytoplasm, stains)
    columns = {name: measured[name].astype(np.float32) for name in MEASUREMENTS if name in measured}
    x, y = areas_and_centroids(inner.outlines)[1].T.copy()
    cells = Cells(x, y, np.full(len(x), UNCLASSIFIED, np.int8), columns, inner.outlines, boundaries)
    return cells if drawn.all() else cells.take(drawn)
