"""A slide's results as layers: GeoJSON that QuPath shows, and a picture of each."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import shapely

from mdss.arrays import Floats
from mdss.cells.annotations import read_annotations
from mdss.cells.geojson_writer import GeoJsonWriter
from mdss.cells.regions import PROPOSED_TUMOR_REGION, write_regions
from mdss.cells.store import iter_cells, read_cells
from mdss.errors import MdssError
from mdss.files import write_json
from mdss.qupath import layer_names as names
from mdss.qupath.features import Feature, feature, write_features
from mdss.qupath.layer_pictures import Canvas
from mdss.qupath.scripts import FORMAT
from mdss.sampling.features import FEATURE_NAMES
from mdss.sampling.sampled import SEQUENCES, Columns, SampledSlide
from mdss.settings.cells import ClassSettings
from mdss.slides.masks import mask_to_region
from mdss.slides.survey import Survey

TILE_MEASUREMENTS = ("cells", "white_share", "other_share", *FEATURE_NAMES)


def write_layers(folder: Path, out: Path, *, probabilities: Floats | None = None) -> None:
    """Write the layers of a slide's result folder. `probabilities` is each sequence's risk."""
    survey = Survey.load(folder / "survey.npz")
    sampled = SampledSlide(folder) if (folder / SEQUENCES).exists() else None
    if probabilities is not None and len(probabilities) != (len(sampled) if sampled else 0):
        raise MdssError(f"{folder}: was sampled again after its prediction; run `mdss predict`")
    # What an earlier run wrote must not stay beside layers that it no longer agrees with.
    for name in (*names.LAYER_FILES, *names.PICTURES):
        (out / name).unlink(missing_ok=True)

    width, height = survey.size
    write_json(out / names.ABOUT, {"format": FORMAT, "width": width, "height": height})
    canvas = Canvas(survey, out)
    write_features(out / names.TISSUE_LAYER, _tissue(survey))
    canvas.tissue()
    if (cells := folder / "cells.parquet").exists():
        _write_cells(cells, out, canvas)
    if (tumor_region := folder / "tumor_region.geojson").exists():
        _write_proposal(tumor_region, out, canvas)
    if sampled is not None:
        _write_sampling(sampled, probabilities, out, canvas)


def _write_cells(path: Path, out: Path, canvas: Canvas) -> None:
    with GeoJsonWriter(out / names.CELLS_LAYER, all_measurements=True) as writer:
        for cells in iter_cells(path):
            writer.write(cells)
    canvas.cells(read_cells(path, measurements=(), outlines=False))


def _write_proposal(path: Path, out: Path, canvas: Canvas) -> None:
    """A confirmed region is no layer: it is the pathologist's own annotation."""
    if region := read_annotations(path, ClassSettings()).proposed:
        write_regions(out / names.TUMOR_REGION_LAYER, {PROPOSED_TUMOR_REGION: region})
        canvas.tumor_region(region)


def _write_sampling(
    sampled: SampledSlide, probabilities: Floats | None, out: Path, canvas: Canvas
) -> None:
    table = sampled.tile_table()
    x, y = table["x"], table["y"]
    boxes = shapely.box(x, y, x + table["width"], y + table["height"])
    on_tissue = shapely.intersects(canvas.survey.tissue_region(), boxes) | (table["cells"] > 0)
    squares = {int(index): boxes[index] for index in np.flatnonzero(on_tissue)}
    write_features(out / names.TILES_LAYER, _tiles(sampled, table, squares, probabilities))
    write_features(out / names.PATCHES_LAYER, _patches(sampled, probabilities))
    canvas.tiles(table, squares)
    canvas.patches(sampled)
    if probabilities is not None and len(probabilities):
        canvas.risk(sampled, probabilities)


def _tissue(survey: Survey) -> Iterator[Feature]:
    if survey.tissue.any():
        yield feature(survey.tissue_region(), names.TISSUE)
    for kind, mask in survey.artefacts.items():
        if mask.any():
            yield feature(mask_to_region(mask, survey.downsample), names.ARTEFACT, name=kind)


def _tiles(
    sampled: SampledSlide,
    table: Columns,
    squares: Mapping[int, shapely.Geometry],
    probabilities: Floats | None,
) -> Iterator[Feature]:
    for index, square in squares.items():
        measurements = {_title(name): table[name][index] for name in TILE_MEASUREMENTS}
        own = (sampled.tiles == (table["row"][index], table["col"][index])).all(axis=1)
        measurements["Sequences"] = own.sum()
        if probabilities is not None and own.any():
            measurements["Risk"] = probabilities[own].mean()
        class_name = names.KEPT_TILE if table["kept"][index] else names.DROPPED_TILE
        yield feature(square, class_name, name=table["reason"][index], measurements=measurements)


def _patches(sampled: SampledSlide, probabilities: Floats | None) -> Iterator[Feature]:
    half = sampled.patch_px / 2
    for sequence, centres in enumerate(sampled.centres):
        measurements: dict[str, float] = {"Sequence": sequence}
        if probabilities is not None:
            measurements["Sequence risk"] = probabilities[sequence]
        for square in shapely.box(*(centres - half).T, *(centres + half).T):
            yield feature(square, names.PATCH, measurements=measurements)


def _title(column: str) -> str:
    return "Tile: " + column.replace("_", " ")
