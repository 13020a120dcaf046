"""The cells in a GeoJSON export, as columns."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from mdss.arrays import Floats
from mdss.cells.classes import UNCLASSIFIED
from mdss.cells.export_files import MAX_MEASUREMENTS, require_within
from mdss.cells.geojson_features import (
    CELL_KINDS,
    Feature,
    largest_rings,
    read_features,
    require_cells,
)
from mdss.cells.outlines import areas_and_centroids, valid_outlines
from mdss.cells.table import Cells


def read_geojson_cells(path: Path) -> Iterator[tuple[Cells, list[str]]]:
    """Batches of unclassified cells as the file has them, and their class names."""
    kinds: Counter[str] = Counter()
    names: set[str] = set()
    for features in read_features(path):
        found = [feature.kind for feature in features]
        kinds.update(found)
        cells = [cell for cell, kind in zip(features, found, strict=True) if kind in CELL_KINDS]
        if cells:
            yield _columns(path, cells, names), [cell.class_name for cell in cells]
    require_cells(path, kinds)


def _columns(path: Path, features: Sequence[Feature], names: set[str]) -> Cells:
    # A detection's one outline is a nucleus.
    whole = [f.geometry if f.nucleus or f.kind == "cell" else None for f in features]
    inner = [f.nucleus if outer else f.geometry for f, outer in zip(features, whole, strict=True)]
    drawn = [largest_rings(path, inner), largest_rings(path, whole)]
    valid = [valid_outlines(outlines) for outlines in drawn]
    centroids = areas_and_centroids(valid[0])[1]
    for outlines in (valid[1], *drawn):  # a point is drawn, but is no valid outline
        lacking = np.isnan(centroids[:, 0])
        centroids[lacking] = areas_and_centroids(outlines.take(lacking))[1]
    x, y = centroids.T.copy()
    classes = np.full(len(features), UNCLASSIFIED, np.int8)
    nuclei, boundaries = (outlines if len(outlines.points) else None for outlines in valid)
    return Cells(x, y, classes, _measurements(path, features, names), nuclei, boundaries)


def _measurements(path: Path, features: Sequence[Feature], names: set[str]) -> dict[str, Floats]:
    """Columns by name. Cells with the same list of names, usually all, are converted together."""
    rows = [feature.measurements for feature in features]
    layouts = defaultdict(list)
    for index, row in enumerate(rows):
        layouts[tuple(row)].append(index)
    used = dict.fromkeys(chain.from_iterable(layouts))
    names.update(used)
    require_within(path, len(names), MAX_MEASUREMENTS, "measurement names")
    columns: dict[str, Floats] = {name: np.full(len(rows), np.nan, np.float32) for name in used}
    for layout, members in layouts.items():
        which = np.array(members)
        flat = chain.from_iterable(rows[index].values() for index in members)
        with np.errstate(over="ignore"):
            values = np.fromiter(flat, np.float64, len(which) * len(layout)).astype(np.float32)
        for start, name in enumerate(layout):
            columns[name][which] = values[start :: len(layout)]
    return columns
