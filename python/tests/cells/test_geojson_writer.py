import gzip
import json
import uuid
from dataclasses import replace

import numpy as np
import pytest
import shapely

from mdss.cells.geojson_writer import GeoJsonWriter
from mdss.cells.table import concatenate
from tests.support.cells import assert_same_cells, cells_at, outlines_of, random_cells, read_all


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cells.geojson.gz"


def write(path, *batches, **options):
    """Return the features, as a strict JSON parser reads them."""
    with GeoJsonWriter(path, **options) as writer:
        for cells in batches:
            writer.write(cells)
    return json.loads(gzip.decompress(path.read_bytes()), parse_constant=pytest.fail)["features"]


def test_a_cell_is_laid_out_as_qupath_does(path):
    cells = random_cells(4)
    unclassified, _, immune, _ = write(path, cells)
    assert "classification" not in unclassified["properties"]
    assert immune["properties"] == {
        "objectType": "cell",
        "classification": {"name": "Immune cells", "color": [160, 90, 160]},
        "measurements": {"Nucleus: Area": pytest.approx(cells.measurements["Nucleus: Area"][2])},
    }
    for key, outlines in (("geometry", cells.boundaries), ("nucleusGeometry", cells.nuclei)):
        ring = outlines.ring(2).tolist()
        assert immune[key] == {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}


def test_batches_come_back_exactly_with_distinct_ids(path):
    names = ("Nucleus: Area", "Cell: Area", 'a "quoted" µ \\ name\n' * 9)
    batches = [random_cells(count, count, names) for count in (0, 600, 0, 1)]
    features = write(path, *batches, all_measurements=True)
    assert len({uuid.UUID(feature["id"]) for feature in features}) == 601
    assert_same_cells(read_all(path), concatenate(batches))


def test_the_bytes_do_not_depend_on_the_name_or_the_time(path, tmp_path):
    write(path, random_cells(9))
    write(tmp_path / "other.gz", random_cells(9))
    assert path.read_bytes() == (tmp_path / "other.gz").read_bytes()
    assert path.read_bytes()[4:8] == bytes(4)


def test_every_float32_survives(path):
    random = np.random.default_rng(0)
    powers = (10.0 ** np.arange(-45, 39)).astype(np.float32)
    values = np.concatenate(
        [
            random.integers(0, 2**32, 20_000, np.uint32).view(np.float32),
            (10 ** random.uniform(-9, 10, 20_000)).astype(np.float32),
            *(powers, np.nextafter(powers, 0), np.nextafter(powers, np.inf)),
            np.array([0, np.nan, np.inf, -np.inf, 3.4028235e38, 1200, 0.5, -17.75], np.float32),
        ]
    )
    cells = cells_at(np.zeros(len(values)), np.zeros(len(values)), value=values)
    features = write(path, cells, all_measurements=True)
    written = [feature["properties"]["measurements"]["value"] for feature in features]
    assert written[-8:] == [0, "NaN", "Infinity", "-Infinity", 3.4028235e38, 1200, 0.5, -17.75]
    np.testing.assert_array_equal(np.array([float(value) for value in written], np.float32), values)


def test_coordinates_of_every_length(path):
    x = [0, 0.05, -0.5, 9.99, 10, -100.1, 1000.01, 99_999.99, 100_000, 9_999_999.9, 20_000_000]
    features = write(path, cells_at(x, x[::-1]))
    assert [feature["geometry"]["coordinates"] for feature in features] == np.c_[
        x, x[::-1]
    ].tolist()


def test_cells_that_lack_an_outline(path):
    cells = random_cells(1)
    nucleus, boundary = write(path, replace(cells, boundaries=None), replace(cells, nuclei=None))
    assert [f["properties"]["objectType"] for f in (nucleus, boundary)] == ["detection", "cell"]
    assert "nucleusGeometry" not in {*nucleus, *boundary}
    assert shapely.geometry.shape(nucleus["geometry"]).area == pytest.approx(36)


def test_an_outline_that_crosses_itself_is_written_valid(path):
    bow_tie = outlines_of([[(0, 0), (9, 6), (9, 0), (0, 3)]])
    (written,) = write(path, replace(cells_at([5], [3]), nuclei=bow_tie, boundaries=bow_tie))
    for key in ("geometry", "nucleusGeometry"):
        assert shapely.geometry.shape(written[key]).is_valid


def test_no_cells_and_no_compression(tmp_path):
    with GeoJsonWriter(tmp_path / "plain.geojson"):
        pass
    assert json.loads((tmp_path / "plain.geojson").read_text())["features"] == []


def test_a_failure_leaves_nothing(path):
    with pytest.raises(KeyboardInterrupt), GeoJsonWriter(path) as writer:
        writer.write(random_cells(5))
        raise KeyboardInterrupt
    assert not list(path.parent.iterdir())
