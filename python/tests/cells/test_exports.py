import gzip
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from mdss.cells import export_files
from mdss.cells.classes import IMMUNE, OTHER, TUMOR, UNCLASSIFIED
from mdss.cells.exports import check_cells_fit
from mdss.cells.measurements import CELL_AREA, NUCLEUS_AREA
from mdss.cells.outlines import to_polygons
from mdss.errors import MdssError
from mdss.settings.cells import ClassSettings
from mdss.settings.slides import QualitySettings, TissueSettings
from mdss.slides.opening import open_slide
from mdss.slides.survey import survey_slide
from tests.support.cells import (
    assert_same_cells,
    cell_feature,
    cells_at,
    feature,
    polygon,
    read_all,
    square,
    write_features,
)

CODES = {"Tumor": TUMOR, "Positive": TUMOR, "Immune cells": IMMUNE, "Other": OTHER}
FORMS = [
    *("annotation_tiles_cells", "bare_list", "classified", "collection", "delaunay"),
    *("empty_collection", "nested_children", "no_measurements", "no_nucleus", "nuclei_only"),
    *("pretty", "single_feature", "special_values", "zipped"),
    *(f"v{version}_classified" for version in ("0.2.3", "0.3.2", "0.4.4", "0.5.1", "0.6.0")),
    *("lmd_single_cells", "luna_cell_legacy_list", "luna_cells_featurecollection"),
]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("exports") / "cells.geojson"


def plain_cells(item):
    if isinstance(item, list):
        return [cell for member in item for cell in plain_cells(member)]
    properties = item.get("properties", {})
    kind = properties.get("objectType") or properties.get("object_type") or item.get("id")
    own = [item] if kind in ("cell", "detection", "PathCellObject") else []
    return plain_cells(item.get("features") or properties.get("childObjects") or []) + own


def plain_load(path):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            return json.loads(archive.read(archive.namelist()[0]))
    return json.loads((gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes()))


@pytest.mark.parametrize("form", FORMS)
def test_qupaths_own_exports_agree_with_json_and_shapely(data, form):
    (path,) = (path for path in data.glob(f"qupath/*/{form}.*") if "params" not in path.name)
    expected = plain_cells(plain_load(path))
    cells = read_all(path, 0.499, require_classes=False)
    assert len(cells) == len(expected)
    assert (cells.measurement(NUCLEUS_AREA) > 0).all()
    for index, item in enumerate(expected):
        shape = shapely.geometry.shape(item.get("nucleusGeometry", item["geometry"]))
        assert (cells.x[index], cells.y[index]) == pytest.approx(shape.centroid.coords[0])
        named = item["properties"].get("classification", {})
        name = named.get("name") or named.get("names", [""])[0]
        assert cells.classes[index] == CODES.get(name, UNCLASSIFIED)
        measured = item["properties"].get("measurements", {})
        if isinstance(measured, list):
            measured = {entry["name"]: entry["value"] for entry in measured}
        for name, value in measured.items():
            if name != NUCLEUS_AREA or np.isfinite(float(value)):
                np.testing.assert_equal(cells.measurements[name][index], np.float32(value))


awkward_text = st.lists(
    st.sampled_from([*'"\\{}[],: µN\n', "NaN", '"features":[', "-Infinity", "childObjects"]),
    max_size=5,
).map("".join)
cell_records = st.tuples(
    st.integers(10, 10**5),
    st.sampled_from(["Tumor", "Immune cells", "Other"]),
    st.dictionaries(awkward_text, st.floats(width=32), max_size=3),
)


@settings(max_examples=120)
@given(
    records=st.lists(cell_records, min_size=1, max_size=5),
    layout=st.sampled_from(["list", "collection", "nested", "lines"]),
    style=st.fixed_dictionaries(
        {
            "indent": st.sampled_from([None, 0, 3, "\t"]),
            "ensure_ascii": st.booleans(),
            "separators": st.sampled_from([(",", ":"), (" ,\r", " : ")]),
        }
    ),
    as_list=st.booleans(),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    chunk=st.integers(5, 300),
)
def test_any_layout_cut_anywhere_gives_the_same_cells(
    path, records, layout, style, as_list, encoding, chunk
):
    features = []
    for x, name, values in records:
        listed = [{"name": key, "value": value} for key, value in values.items()]
        features.append(cell_feature(x, 50, name, measurements=listed if as_list else values))
    tile = feature(polygon(square(9, 9, 9)), "Tumor", "tile", childObjects=features[1:])
    documents = {
        "list": [features],
        "collection": [{"features": features, "type": "FeatureCollection"}],
        "nested": [feature(polygon(square(9, 9, 9)), childObjects=[features[0], tile])],
        "lines": features,
    }
    path.write_text("\n".join(json.dumps(item, **style) for item in documents[layout]), encoding)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(export_files, "CHUNK_BYTES", chunk)
        cells = read_all(path)
    assert cells.x == pytest.approx([x for x, _, _ in records])
    assert cells.classes.tolist() == [CODES[name] for _, name, _ in records]
    for key in {key for _, _, values in records for key in values}:
        column = [values.get(key, np.nan) for _, _, values in records]
        np.testing.assert_array_equal(cells.measurements[key], np.float32(column))


DOCUMENT = json.dumps([cell_feature(30, 30, measurements={"a": 1.5}), cell_feature(60, 30)])


@settings(max_examples=400)
@given(st.integers(0, len(DOCUMENT)), st.integers(0, 9), st.text('"\\{}[],:-.eN1 ', max_size=3))
def test_a_damaged_file_is_read_or_refused_in_one_line(path, start, length, patch):
    path.write_text(DOCUMENT[:start] + patch + DOCUMENT[start + length :])
    try:
        cells = read_all(path)
    except MdssError as error:
        assert str(error).startswith(str(path)) and "\n" not in str(error)
    else:
        assert len(cells) <= 2 and np.isfinite([cells.x, cells.y]).all()


@given(st.integers(0, len(DOCUMENT) - 1))
def test_a_file_cut_short_is_never_half_read(path, length):
    path.write_text(DOCUMENT[:length])
    with pytest.raises(MdssError):
        read_all(path)


@given(st.floats(-1e6, 1e6), st.sampled_from(["{!r}", "{:.17e}", "{:.3E}", "{:.0f}", "{:.30f}"]))
def test_coordinates_in_any_spelling(path, value, spelling):
    point = feature({"type": "Point", "coordinates": ["X", 1, 7]}, "Tumor", "detection")
    point["properties"]["measurements"] = {"Area µm^2": 30}
    path.write_text(json.dumps(point).replace('"X"', spelling.format(value)))
    assert read_all(path).x[0] == pytest.approx(float(spelling.format(value)), abs=1e-8)


def test_packed_files(path, tmp_path):
    path.write_text(DOCUMENT)
    (tmp_path / "a.GZ").write_bytes(gzip.compress(DOCUMENT.encode()))
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/._a.geojson", "resource fork")
        archive.writestr("a.geojson", DOCUMENT)
    for packed in (tmp_path / "a.GZ", tmp_path / "a.zip"):
        assert_same_cells(read_all(packed), read_all(path))
        packed.write_bytes(packed.read_bytes()[:-12])
        with pytest.raises(MdssError, match="cut short or damaged"):
            read_all(packed)
    with pytest.raises(MdssError, match="No such file"):
        read_all(tmp_path / "absent.geojson")


@pytest.mark.parametrize(
    ("measurements", "area"),
    [
        ({"Nucleus: Area": 10}, 10),
        ({"Nucleus: Area": 35}, 35 / 4),  # as its outline's 36 pixels: QuPath knew no pixel size
        ({"Nucleus: Area µm^2": 35, "Cell: Area µm^2": 99}, 35),
        ({"Area px^2": 48}, 12),
        ({"Nucleus: Area": "NaN", "Cell: Area": 99}, 9),
        ({}, 9),
    ],
)
def test_the_nuclear_area_is_in_square_micrometres(path, measurements, area):
    cells = read_all(write_features(path, [cell_feature(30, 30, measurements=measurements)]))
    assert cells.measurements[NUCLEUS_AREA].tolist() == [area]
    assert cells.measurements[CELL_AREA][0] in (99, 100)


def test_holes_pieces_and_crossings_leave_one_valid_outline(path):
    pieces = [polygon(square(5, 5, 2)), polygon(square(50, 50, 10), square(48, 48, 2))]
    several = {"type": "MultiPolygon", "coordinates": [piece["coordinates"] for piece in pieces]}
    mixed = {"type": "GeometryCollection", "geometries": pieces[::-1]}
    crossed = polygon([(0, 0), (9, 6), (9, 0), (0, 3)])
    write_features(path, [feature(s, "Tumor", "detection") for s in (several, mixed, crossed)])
    cells = read_all(path, mpp=1)
    assert shapely.area(to_polygons(cells.nuclei)).tolist() == [100, 100, 18]
    assert cells.x.tolist() == [50, 50, 7]


def test_an_unknown_class_is_named_until_the_setting_lists_it(path):
    write_features(path, [cell_feature(30, 30), cell_feature(60, 30, "CD8")])
    with pytest.raises(MdssError, match=r"unknown cell class 'CD8'.*\[classes\]"):
        read_all(path)
    assert read_all(path, classes=ClassSettings(immune=["cd8"])).classes.tolist() == [TUMOR, IMMUNE]
    assert read_all(path, require_classes=False).classes.tolist() == [TUMOR, UNCLASSIFIED]


def test_unclassified_cells_never_become_other(path):
    names = ["Tumor", "Stroma", None, None, None]
    features = [cell_feature(30, 30, name) for name in names]
    assert read_all(write_features(path, features[:3])).classes.tolist() == [0, 2, UNCLASSIFIED]
    with pytest.raises(MdssError, match="3 of its 5 cells are unclassified"):
        read_all(write_features(path, features))


def test_annotations_alone_are_not_cells(path):
    with pytest.raises(MdssError, match="holds no cells"):
        read_all(write_features(path, [feature(polygon(square(9, 9, 6)), "Tumor")]))


def test_a_file_from_a_newer_mdss_is_refused(path):
    path.write_text('{"type":"FeatureCollection","mdss_format":2,"features":[]}')
    with pytest.raises(MdssError, match="newer mdss"):
        read_all(path)


def check_on(slide_path, cells):
    with open_slide(slide_path) as slide:
        survey = survey_slide(slide, TissueSettings(), QualitySettings(enabled=False))
        check_cells_fit(cells, slide, survey, Path("export.geojson"))


def test_cells_of_another_origin_are_refused(data):
    folder = data / "qupath" / "bounds"
    right, shifted = (
        read_all(folder / f"{name}.geojson.gz", require_classes=False)
        for name in ("cropped_default", "no_crop")
    )
    check_on(folder / "synthetic_leica.scn", right)
    with pytest.raises(MdssError, match=r"export\.geojson: .* another origin"):
        check_on(folder / "synthetic_leica.scn", shifted)


def test_cells_of_another_slide_are_refused(data):
    slide = data / "small_slides" / "CMU-1-Small-Region.svs"
    cells = read_all(data / "qupath/geojson/v0.1.2_cmu_default.tsv.gz", require_classes=False)
    check_on(slide, cells)
    with pytest.raises(MdssError, match="on bare glass"):
        check_on(slide, cells_at(cells.x / 4, cells.y))
    with pytest.raises(MdssError, match="outside the 2220 x 2967 pixels"):
        check_on(slide, cells_at(cells.x * 2, cells.y * 2))
