"""Small sets of cells and QuPath objects, built by hand."""

import json

import numpy as np

from mdss.cells.exports import read_export
from mdss.cells.table import Cells, Outlines, concatenate
from mdss.settings.cells import ClassSettings


def outlines_of(rings):
    points = [point for ring in rings for point in ring]
    lengths = np.array([len(ring) for ring in rings], int)
    return Outlines.from_lengths(np.array(points, float).reshape(-1, 2), lengths)


def square(x, y, side):
    half = side / 2
    return [[x - half, y - half], [x + half, y - half], [x + half, y + half], [x - half, y + half]]


def cells_at(x, y, classes=0, **measurements):
    x, y = np.array(x, float), np.array(y, float)
    codes = np.broadcast_to(classes, x.shape).astype(np.int8)
    return Cells(x, y, codes, {k: np.array(v, np.float32) for k, v in measurements.items()})


def random_cells(count, seed=0, names=("Nucleus: Area", "Cell: Area")):
    random = np.random.default_rng(seed)
    x, y = np.round(random.uniform(20, 5000, (2, count)), 2)
    return Cells(
        x,
        y,
        (np.arange(count) % 4 - 1).astype(np.int8),
        {name: random.uniform(20, 90, count).astype(np.float32) for name in names},
        *(
            outlines_of(np.round([square(*at, side) for at in zip(x, y, strict=True)], 2))
            for side in (6, 20)
        ),
    )


def assert_same_cells(found, expected):
    np.testing.assert_allclose([found.x, found.y], [expected.x, expected.y], atol=1e-6)
    np.testing.assert_array_equal(found.classes, expected.classes)
    assert found.measurements.keys() == expected.measurements.keys()
    for name, values in expected.measurements.items():
        np.testing.assert_array_equal(found.measurements[name], values)
    for a, b in ((found.nuclei, expected.nuclei), (found.boundaries, expected.boundaries)):
        assert (a is None) == (b is None)
        if a:
            np.testing.assert_array_equal(a.offsets, b.offsets)
            np.testing.assert_array_equal(a.points, b.points)


def polygon(*rings):
    return {"type": "Polygon", "coordinates": [[*ring, ring[0]] for ring in rings]}


def feature(geometry, name=None, kind="annotation", **properties):
    classification = {"classification": {"name": name, "color": [1, 2, 3]}} if name else {}
    properties = {"objectType": kind, **classification, **properties}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def cell_feature(x, y, name="Tumor", **properties):
    whole = feature(polygon(square(x, y, 20)), name, "cell", **properties)
    return {**whole, "nucleusGeometry": polygon(square(x, y, 6))}


def write_features(path, features):
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def read_all(path, mpp=0.5, classes=None, **options):
    return concatenate(read_export(path, mpp=mpp, classes=classes or ClassSettings(), **options))
