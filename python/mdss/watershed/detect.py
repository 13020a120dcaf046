"""Watershed cell detection on a slide, tile by tile."""

from collections.abc import Iterator

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mdss.arrays import Floats
from mdss.cells.classes import UNCLASSIFIED
from mdss.cells.measurements import MEASUREMENTS, NUCLEUS_MEASUREMENTS
from mdss.cells.outlines import areas_and_centroids, valid_outlines
from mdss.cells.table import Cells, Outlines, concatenate
from mdss.parallel import map_in_threads, progress
from mdss.settings.detection import DetectionSettings
from mdss.slides.masks import region_to_mask
from mdss.slides.slide import Slide
from mdss.watershed.expansion import expand_nuclei
from mdss.watershed.images import blank
from mdss.watershed.intensities import measure_intensities
from mdss.watershed.nuclei import find_nuclei
from mdss.watershed.outlining import outline_objects
from mdss.watershed.overlaps import TileCells, resolve_overlaps
from mdss.watershed.stains import Stains
from mdss.watershed.tiles import Tile, plan_tiles
from mdss.watershed.working_image import read_working_image


def detect_cells(
    slide: Slide, region: BaseGeometry | None, settings: DetectionSettings, *, workers: int = 1
) -> Iterator[Cells]:
    """The unclassified cells of the region, or of the whole slide, in one batch a tile."""
    whole = shapely.box(0, 0, slide.width, slide.height)
    tiles = plan_tiles(
        whole if region is None else region.intersection(whole),
        settings.downsample(slide.mpp),
        slide.mpp,
        settings.cell_expansion_um,
    )

    def detect(tile: Tile) -> TileCells:
        return TileCells.of(tile.box, detect_in_tile(slide, tile, settings))

    found = progress(map_in_threads(detect, tiles, workers), "Detecting cells", len(tiles))
    return resolve_overlaps(found, [tile.box for tile in tiles])


def detect_in_tile(slide: Slide, tile: Tile, settings: DetectionSettings) -> Cells:
    downsample = settings.downsample(slide.mpp)
    mpp, origin = slide.mpp * downsample, tile.box[:2]
    stains = Stains.from_settings(settings)
    rgb = read_working_image(slide, tile.box, downsample)
    inside = None
    if tile.region is not None:
        inside = np.pad(region_to_mask(tile.region, rgb.shape[:2], downsample, origin), 1)
    image = stains.detection_image(rgb)
    nuclei = find_nuclei(image, inside, stains, settings, mpp)
    count = nuclei.count
    labels = blank(image, np.int32)
    nuclei.paint(labels, np.arange(1, count + 1, dtype=np.int32))
    if not count:
        return concatenate([])
    measured: dict[str, Floats] = {}

    def outline(part: str, parts) -> Outlines:
        rings, shapes = outline_objects(
            labels, parts, smooth=settings.smooth_boundaries, downsample=downsample, mpp=mpp
        )
        measured.update({f"{part}: {name}": values for name, values in shapes.items()})
        return valid_outlines(Outlines(rings.points * downsample + origin, rings.offsets))

    nuclear_outlines = outline("Nucleus", [nuclei])
    areas, centroids = areas_and_centroids(nuclear_outlines)
    cells, boundaries, names, drawn = None, None, NUCLEUS_MEASUREMENTS, areas > 0
    if settings.cell_expansion_um:
        cells, names = expand_nuclei(labels, count, settings.cell_expansion_um / mpp), MEASUREMENTS
        boundaries = outline("Cell", [nuclei, cells])
        cell_areas = areas_and_centroids(boundaries)[0]
        drawn &= cell_areas > 0
        measured["Nucleus/Cell area ratio"] = np.minimum(1, areas / np.where(drawn, cell_areas, 1))
    measured |= measure_intensities(rgb, nuclei, cells, stains)
    columns = {name: measured[name].astype(np.float32) for name in names}
    x, y = centroids.T.copy()
    found = Cells(
        x, y, np.full(count, UNCLASSIFIED, np.int8), columns, nuclear_outlines, boundaries
    )
    return found if drawn.all() else found.take(drawn)
