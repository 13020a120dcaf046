import json

import numpy as np
import pytest
import shapely

from mdss.cells.annotations import Annotations, read_annotations, read_region
from mdss.cells.classes import IMMUNE, OTHER, TUMOR, UNCLASSIFIED
from mdss.cells.geojson_writer import GeoJsonWriter
from mdss.cells.regions import ANALYSE, IGNORE, PROPOSED_TUMOR_REGION, write_regions
from mdss.errors import MdssError
from mdss.settings.cells import ClassSettings
from tests.support.cells import (
    cell_feature,
    cells_at,
    feature,
    polygon,
    random_cells,
    square,
    write_features,
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "drawn.geojson"


def area(x, side, name):
    return feature(polygon(square(x, 100, side)), name)


def points(name, *positions):
    return feature({"type": "MultiPoint", "coordinates": positions}, name)


def read(path, features=None):
    return read_annotations(write_features(path, features) if features else path, ClassSettings())


def test_regions_by_class(path):
    line = feature({"type": "LineString", "coordinates": [[0, 0], [9, 9]]}, "Tumor")
    tile = feature(polygon(square(0, 0, 99)), "Ignore*", "tile")
    drawn = [area(100, 10, "Region*"), area(200, 10, "analyse"), area(100, 4, "Ignore*")]
    drawn += [area(300, 6, "Tumour Region"), area(400, 9, "Fat"), area(500, 9, None), line, tile]
    found = read(path, drawn)
    assert (found.analyse.area, found.ignore.area, found.tumor.area) == (200, 16, 36)
    assert (len(found.points), len(found.areas), found.unknown_classes) == (0, 0, ("Fat",))


def test_a_stroke_that_crosses_itself_keeps_both_loops(path):
    assert (
        read(path, [feature(polygon([(0, 0), (9, 6), (9, 0), (0, 3)]), "Ignore")]).ignore.area
        == 22.5
    )


def test_points_win_over_areas_and_small_areas_over_large(path):
    drawn = [area(100, 40, "Immune cells"), area(100, 200, "Tumor"), points("Stroma", (112, 100))]
    found = read(path, drawn)
    cells = cells_at([100, 110, 150, 250], [100] * 4)
    assert found.labels_for(cells, 0.5).tolist() == [IMMUNE, OTHER, TUMOR, UNCLASSIFIED]
    assert found.labels_for(cells, 0.5, areas=False).tolist() == [-1, OTHER, -1, -1]
    assert Annotations().labels_for(cells, 0.5).tolist() == [UNCLASSIFIED] * 4
    assert found.labels_for(cells_at([], []), 0.5).tolist() == []


def test_each_point_labels_the_nearest_cell_within_5_um(path):
    random = np.random.default_rng(0)
    cells = cells_at(*random.uniform(0, 400, (2, 300)))
    clicks = random.uniform(0, 400, (2, 150, 2))
    found = read(path, [points("Tumor", *clicks[0].tolist()), points("TIL", *clicks[1].tolist())])
    claims = []
    for code in (TUMOR, IMMUNE):
        for x, y in clicks[code]:
            distances = np.hypot(cells.x - x, cells.y - y) * 0.4
            claims.append((distances.min(), distances.argmin(), code))
    expected = np.full(300, UNCLASSIFIED)
    for distance, cell, code in sorted(claims, reverse=True):
        expected[cell] = code if distance <= 5 else UNCLASSIFIED
    np.testing.assert_array_equal(found.labels_for(cells, 0.4), expected)


def test_of_mdss_s_cells_only_relabelled_ones_are_labels(path):
    cells = random_cells(8)
    with GeoJsonWriter(path) as writer:
        writer.write(cells)
    features = json.loads(path.read_text())["features"]
    for index, name in ((0, "Tumor"), (1, "Immune cells"), (2, "Lymphocyte"), (5, "Ignore*")):
        features[index]["properties"]["classification"] = {"name": name, "color": [0, 0, 0]}
    found = read(path, [*features, cell_feature(cells.x[7], cells.y[7], "Other")])
    detected_again = cells_at(cells.x + 1, cells.y - 1)
    labels = found.labels_for(detected_again, 0.5)
    assert labels.tolist() == [TUMOR, IMMUNE, -1, -1, -1, OTHER, -1, OTHER]


@pytest.mark.parametrize("new_class", ["Tumor region", "Tumor"])
def test_a_proposal_is_confirmed_only_by_a_change_of_class(path, new_class):
    region = shapely.Point(500, 500).buffer(99.123456789) - shapely.box(490, 490, 510, 510)
    write_regions(path, {PROPOSED_TUMOR_REGION: region})
    assert (read(path).proposed, read(path).tumor) == (region, None)
    path.write_text(path.read_text().replace(PROPOSED_TUMOR_REGION, new_class))
    assert (read(path).proposed, read(path).tumor, len(read(path).areas)) == (None, region, 0)


def test_several_files_and_empty_regions(path, tmp_path):
    box = shapely.box(0, 0, 10, 10)
    write_regions(path, {ANALYSE: box, IGNORE: shapely.Polygon(), "Tumor": None})
    second = write_features(tmp_path / "second.geojson", [area(100, 2, "Region*")])
    found = read_annotations([path, second], ClassSettings())
    assert (found.analyse.area, found.ignore, len(found.areas)) == (104, None, 0)


def test_the_region_option(path):
    drawn = [area(100, 10, None), area(200, 10, "Tumor"), area(100, 4, "Ignore*")]
    assert read_region(write_features(path, [*drawn, cell_feature(900, 900)])).area == 184
    assert read_region(write_features(path, [*drawn, area(100, 6, "Region*")])).area == 20
    path.write_text(json.dumps(polygon(square(9, 9, 3))))
    assert read_region(path).area == 9
    path.write_text(shapely.to_geojson(shapely.GeometryCollection([shapely.box(0, 0, 2, 2)])))
    assert read_region(path).area == 4
    with pytest.raises(MdssError, match="holds no area"):
        read_region(write_features(path, [points("Tumor", (1, 1))]))


@pytest.mark.parametrize("coordinates", [[[[0, 0], [1, 1]]], [1, 2], [[[0, "NaN"]]], [[[1e9, 0]]]])
def test_a_broken_shape_is_refused(path, coordinates):
    with pytest.raises(MdssError, match=r"drawn\.geojson: has"):
        read(path, [feature({"type": "Polygon", "coordinates": coordinates}, "Ignore")])


def test_real_annotations(data):
    path = data / "qupath/from_users/lmd_multipolygon.geojson"
    shapes = [
        shapely.geometry.shape(f["geometry"]) for f in json.loads(path.read_text())["features"]
    ]
    assert read_region(path).area == pytest.approx(shapely.union_all(shapes).area)
    nested = read(data / "qupath/geojson/nested_children.geojson")
    assert (nested.analyse.bounds, len(nested.points)) == ((900, 1800, 1092, 1992), 77)
