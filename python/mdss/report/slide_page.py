"""A slide's own page: its masks, density maps, close-ups, counts and TIL scores."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from PIL import Image, ImageChops, ImageFilter

from mdss.arrays import Floats
from mdss.cells.classes import CLASS_NAMES, IMMUNE, OTHER, TUMOR
from mdss.cells.store import read_cells_in
from mdss.cells.table import Cells
from mdss.cells.til import ETILS_CUTOFF, TIL_MEANINGS
from mdss.report import pictures
from mdss.report.page import picture_uri, write_page
from mdss.report.pictures import View, stacked, with_scale_bar
from mdss.slides.masks import region_to_mask
from mdss.slides.slide import Slide
from mdss.slides.survey import Survey
from mdss.study.record import SlideRecord

OVERVIEW_PX = 1000
MAP_PX = 520
DENSITY_BIN_UM = 100.0
CLOSE_UP_UM = 160.0
CLOSE_UP_PX = 520
CLOSE_UP_TITLES = {
    TUMOR: "Most tumor cells",
    IMMUNE: "Most immune cells",
    OTHER: "Most other cells",
}


@dataclass(frozen=True)
class DensityMap:
    name: str
    picture: str
    top: int  # cells per mm2 at the dark end of the colour ramp


@dataclass(frozen=True)
class CloseUp:
    title: str
    picture: str
    x: int
    y: int


def write_slide_page(
    path: Path,
    record: SlideRecord,
    slide: Slide,
    survey: Survey,
    *,
    cells: Cells | None = None,
    cells_file: Path | None = None,
    tumor_region: shapely.Geometry | None = None,
) -> None:
    """`cells` need only positions and classes; the close-ups take outlines from `cells_file`."""
    view = pictures.tissue_view(survey.tissue, survey.downsample, OVERVIEW_PX)
    ground = _ground(view, slide, survey)
    overview = stacked(ground, *_mask_layers(view, survey, tumor_region))
    maps, close_ups = [], []
    if cells:
        maps = _density_maps(view, ground, cells, slide.mpp)
        close_ups = _close_ups(slide, cells, cells_file)
    write_page(
        path,
        "slide.html",
        record=record,
        overview=picture_uri(with_scale_bar(overview, view.downsample * slide.mpp)),
        tissue_mm2=np.count_nonzero(survey.tissue) * (survey.downsample * slide.mpp / 1000) ** 2,
        has_tumor_region=tumor_region is not None and not tumor_region.is_empty,
        maps=maps,
        close_ups=close_ups,
        class_colors=dict(zip(CLASS_NAMES, pictures.OUTLINE_COLORS, strict=True)),
        til_meanings=TIL_MEANINGS,
        etils_cutoff=ETILS_CUTOFF,
        pictures=pictures,
    )


def _ground(view: View, slide: Slide, survey: Survey) -> Image.Image:
    """The thumbnail, unless the tissue is so small that it would blur, and is quick to read."""
    if view.downsample > survey.downsample / 2:
        return view.show(survey.thumbnail, survey.downsample)
    return Image.fromarray(slide.read(*view.origin, *view.size, view.downsample * slide.mpp))


def _mask_layers(view: View, survey: Survey, tumor: shapely.Geometry | None) -> list[Image.Image]:
    layers = [
        pictures.mask_layer(view.show(mask, survey.downsample), pictures.ARTEFACT_COLORS[name], 0.6)
        for name, mask in survey.artefacts.items()
        if mask.any()
    ]
    tissue = view.show(survey.tissue, survey.downsample).point([0] * 128 + [255] * 128)
    edge = ImageChops.difference(tissue, tissue.filter(ImageFilter.BoxBlur(1)))
    layers.append(pictures.mask_layer(edge.point([0] + [255] * 255), pictures.TISSUE_COLOR, 1))
    if tumor is not None:
        inside = region_to_mask(tumor, view.size[::-1], view.downsample, view.origin)
        fill = Image.fromarray(inside).convert("L")
        layers.append(pictures.mask_layer(fill, pictures.TUMOR_REGION_COLOR, 0.1))
        layers.append(pictures.region_layer(view, tumor, pictures.TUMOR_REGION_COLOR))
    return layers


def _counts(cells: Cells, code: int, view: View) -> Floats:
    """How many cells of a class lie in each pixel of a view."""
    (width, height), own = view.size, cells.classes == code
    col = ((cells.x[own] - view.origin[0]) / view.downsample).astype(int).clip(0, width - 1)
    row = ((cells.y[own] - view.origin[1]) / view.downsample).astype(int).clip(0, height - 1)
    counts = np.bincount(row * width + col, minlength=width * height)
    return counts.reshape(height, width).astype(np.float32)


def _density_maps(view: View, ground: Image.Image, cells: Cells, mpp: float) -> list[DensityMap]:
    extent = np.multiply(view.size, view.downsample)
    bin_px = max(DENSITY_BIN_UM / mpp, extent.max() / MAP_PX)
    across, down = (extent / bin_px).tolist()
    bins = View((math.ceil(across), math.ceil(down)), bin_px, view.origin)
    ground = pictures.faded(ground)
    ground.thumbnail((MAP_PX, MAP_PX), Image.Resampling.BILINEAR)
    maps = []
    for code in (TUMOR, IMMUNE):
        density = _counts(cells, code, bins) / (bin_px * mpp / 1000) ** 2
        top = 500 * max(2, math.ceil(density.max() / 500))
        heat = pictures.heat_layer(
            np.where(density, density / top, np.nan), pictures.DENSITY_COLORS
        )
        heat = heat.resize(ground.size, Image.Resampling.NEAREST, (0, 0, across, down))
        maps.append(DensityMap(CLASS_NAMES[code], picture_uri(stacked(ground, heat)), top))
    return maps


def _close_ups(slide: Slide, cells: Cells, cells_file: Path | None) -> list[CloseUp]:
    """For each class, the square in which it is densest."""
    side = min(CLOSE_UP_UM / slide.mpp, slide.width, slide.height)
    squares = View((math.ceil(slide.width / side), math.ceil(slide.height / side)), side)
    close_ups = []
    for code, title in CLOSE_UP_TITLES.items():
        counts = _counts(cells, code, squares)
        if not counts.any():
            continue
        row, col = divmod(int(counts.argmax()), squares.size[0])
        x, y = int(min(col * side, slide.width - side)), int(min(row * side, slide.height - side))
        box = (x, y, x + side, y + side)
        view = View.of(box, CLOSE_UP_PX)
        pixels = min(CLOSE_UP_PX, round(side))
        ground = Image.fromarray(slide.read(x, y, pixels, pixels, side / pixels * slide.mpp))
        near = (cells.x >= x) & (cells.x < x + side) & (cells.y >= y) & (cells.y < y + side)
        shown = read_cells_in(cells_file, box) if cells_file else cells.take(near)
        picture = stacked(ground.resize(view.size), pictures.cells_layer(view, shown))
        picture = with_scale_bar(picture, view.downsample * slide.mpp)
        close_ups.append(CloseUp(title, picture_uri(picture), x, y))
    return close_ups
