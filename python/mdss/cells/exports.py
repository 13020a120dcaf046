"""Cells that another program detected: read from any export, and checked against their slide."""

import codecs
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mdss.arrays import Floats, Ints
from mdss.cells.class_names import class_code, unknown_classes
from mdss.cells.classes import UNCLASSIFIED
from mdss.cells.export_files import MAX_COORDINATE, read_chunks
from mdss.cells.geojson_cells import read_geojson_cells
from mdss.cells.measurement_table import read_table_cells
from mdss.cells.measurements import CELL_AREA, NUCLEUS_AREA
from mdss.cells.outlines import areas_and_centroids
from mdss.cells.store import FIXED_COLUMNS
from mdss.cells.table import Cells, Outlines
from mdss.errors import MdssError
from mdss.settings.cells import ClassSettings
from mdss.slides.filters import dilate

if TYPE_CHECKING:
    from mdss.slides.slide import Slide
    from mdss.slides.survey import Survey

# A classifier leaves a few cells without a class. Most of them means that none was run.
MAX_UNCLASSIFIED_SHARE = 0.5
# Watershed's areas are within a few percent of their outlines'.
SAME_AREA_TOLERANCE = 0.1
# Cells at the tissue's edge, and in fat or mucus, can miss the coarse tissue mask by this much.
TISSUE_MARGIN_UM = 50.0
MAX_SHARE_ON_GLASS = 0.25

# Watershed's "Nucleus: Area", and StarDist's and InstanSeg's "Nucleus: Area µm^2" or "Area px^2".
_AREA_NAME = re.compile(r"(nucleus|cell)?[\W_]*area(?:[\W_]+(px|\w{0,2}m)\W?[2²])?", re.IGNORECASE)


def read_export(
    path: Path, *, mpp: float, classes: ClassSettings, require_classes: bool = True
) -> Iterator[Cells]:
    """Batches of cells from GeoJSON or a measurement table, plain or in a .gz or .zip.

    Cells without a class stay UNCLASSIFIED. With `require_classes`, an unknown class is an error,
    and so is a file in which most cells have none, which shows only after the last batch.
    """
    total = unclassified = sized = 0
    for cells, class_names in _read_raw(path, mpp):
        if not (np.maximum(abs(cells.x), abs(cells.y)) < MAX_COORDINATE).all():
            raise MdssError(f"{path}: has a cell without a possible position")
        codes = _class_codes(path, class_names, classes, require_classes)
        total += len(cells)
        unclassified += int((codes == UNCLASSIFIED).sum())
        cells = _with_areas(replace(cells, classes=codes), mpp)
        sized += int(np.isfinite(cells.measurements[NUCLEUS_AREA]).sum())
        yield cells
    if total and not sized:
        raise MdssError(f"{path}: its cells have neither outlines nor a {NUCLEUS_AREA!r}")
    if require_classes and unclassified > MAX_UNCLASSIFIED_SHARE * total:
        raise MdssError(
            f"{path}: {unclassified:,} of its {total:,} cells are unclassified; "
            "run a cell classifier in QuPath before exporting, or use mdss segment"
        )


def check_cells_fit(cells: Cells, slide: "Slide", survey: "Survey", source: Path) -> None:
    """Refuse cells that belong to another slide, or were exported from another origin."""
    advice = "they belong to another slide, or their coordinates start from another origin"
    outside = (cells.x < 0) | (cells.y < 0) | (cells.x > slide.width) | (cells.y > slide.height)
    if outside.any():
        raise MdssError(
            f"{source}: {outside.sum():,} of {len(cells):,} cells lie outside the "
            f"{slide.width} x {slide.height} pixels of {slide.path.name}; {advice}"
        )
    on_glass = len(cells) - _count_near_tissue(cells, survey, slide.mpp)
    if on_glass > MAX_SHARE_ON_GLASS * len(cells):
        raise MdssError(
            f"{source}: {on_glass:,} of {len(cells):,} cells lie on bare glass "
            f"in {slide.path.name}; {advice}"
        )


def _read_raw(path: Path, mpp: float) -> Iterator[tuple[Cells, list[str]]]:
    start = next(read_chunks(path), b"").removeprefix(codecs.BOM_UTF8).lstrip()
    return read_geojson_cells(path) if start[:1] in (b"{", b"[") else read_table_cells(path, mpp)


def _count_near_tissue(cells: Cells, survey: "Survey", mpp: float) -> int:
    reach = round(TISSUE_MARGIN_UM / (mpp * survey.downsample))
    near = dilate(survey.tissue, reach)
    rows = np.minimum(cells.y // survey.downsample, near.shape[0] - 1).astype(int)
    columns = np.minimum(cells.x // survey.downsample, near.shape[1] - 1).astype(int)
    return int(near[rows, columns].sum())


def _class_codes(path: Path, names: Sequence[str], classes: ClassSettings, strict: bool) -> Ints:
    codes = {name: class_code(name, classes) for name in set(names)}
    unknown = {name for name, code in codes.items() if code is None}
    named = {name for name in unknown if name.strip().casefold() not in ("", "unclassified")}
    if strict and named:
        raise unknown_classes(path, named)
    codes |= dict.fromkeys(unknown, UNCLASSIFIED)
    return np.array([codes[name] for name in names], np.int8)


def _with_areas(cells: Cells, mpp: float) -> Cells:
    """Give each cell its areas in square micrometres: as measured, or else from its outlines."""
    measurements = {
        f"Measurement: {name}" if name in FIXED_COLUMNS else name: values
        for name, values in cells.measurements.items()
    }
    cell_area = _area(cells, ("cell",), cells.boundaries, mpp)
    nucleus_area = _area(cells, ("nucleus", ""), cells.nuclei, mpp)
    if np.isfinite(cell_area).any():
        measurements[CELL_AREA] = cell_area
    measurements[NUCLEUS_AREA] = np.where(np.isnan(nucleus_area), cell_area, nucleus_area)
    return replace(cells, measurements=measurements)


def _area(cells: Cells, prefixes: Sequence[str], outlines: Outlines | None, mpp: float) -> Floats:
    drawn = areas_and_centroids(outlines)[0] if outlines else np.zeros(len(cells))
    drawn[drawn == 0] = np.nan
    matches = [match for name in cells.measurements if (match := _AREA_NAME.fullmatch(name))]
    areas = np.full(len(cells), np.nan, np.float32)
    for prefix in prefixes:
        for match in (match for match in matches if (match[1] or "").lower() == prefix):
            values, unit = cells.measurements[match[0]], (match[2] or "").lower()
            # Watershed names no unit, and measures in pixels if QuPath knew no pixel size.
            if unit == "px" or (not unit and _agree(values, drawn) and not _near_one(mpp**2)):
                values = values * np.float32(mpp**2)
            areas = np.where(np.isnan(areas) & np.isfinite(values) & (values > 0), values, areas)
    return np.where(np.isnan(areas), drawn * mpp**2, areas).astype(np.float32)


def _agree(measured: Floats, drawn: Floats) -> bool:
    ratios = measured / drawn
    ratios = ratios[np.isfinite(ratios)]
    return len(ratios) > 0 and _near_one(float(np.median(ratios)))


def _near_one(ratio: float) -> bool:
    return abs(ratio - 1) < SAME_AREA_TOLERANCE
