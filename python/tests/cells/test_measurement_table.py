import csv
import gzip

import numpy as np
import pytest

from mdss.cells import export_files, measurement_table
from mdss.cells.measurements import NUCLEUS_AREA, PAPER_MEASUREMENTS
from mdss.errors import MdssError
from tests.support.cells import assert_same_cells, cells_at, read_all

TABLE = """\
Image\tObject type\tName\tClassification\tCentroid X µm\tCentroid Y µm\tNucleus: Area\tOD mean
a\tAnnotation\t\tRegion*\t500\t500\t\t
a\tCell\t7\tTumor: Positive\t10.5\t20\t31.25\t0.5
a\tCell\t8\tImmune cells\t1200.25\t40\t12\tNaN
a\tTile\t\t\t50\t50\t\t
a\tDetection\t9\t\t30\t60\t20\t-1.5E-3
"""
EXPECTED = cells_at(
    [21, 2400.5, 60],
    [40, 80, 120],
    [0, 1, -1],
    **{NUCLEUS_AREA: [31.25, 12, 20], "OD mean": [0.5, np.nan, -1.5e-3]},
)
SAVED_AS = {
    "clean": TABLE,
    "commas": TABLE.replace("\t", ", "),
    "semicolons and decimal commas": TABLE.replace("\t", ";").replace(".", ","),
    "title and empty rows": "Export of x\n\n" + TABLE.replace("\n", "\n\t\t\n\n"),
    "windows": "\ufeff" + TABLE.replace("\n", "\r\n"),
    "short rows": TABLE.replace("\tNaN", "").rstrip(),
    "spreadsheet's gaps": TABLE.replace("NaN", "#N/A").replace("\n", "\t\t\n"),
    "other spellings": TABLE.replace("Centroid X µm", "centroid_x_um").replace("ification", ""),
    "header twice": TABLE + TABLE.splitlines()[0],
    "old kinds": TABLE.replace("Object type", "ROI")
    .replace("Annotation\t", "\tPathAnnotationObject")
    .replace("Tile\t", "\tPathTileObject"),
}


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "cells.txt").write_bytes(text.encode(encoding))
    return read_all(tmp_path / "cells.txt")


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_as_people_save_it(tmp_path, form):
    assert_same_cells(read(tmp_path, SAVED_AS[form]), EXPECTED)


def test_a_table_in_windows_encoding_cut_into_small_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(export_files, "CHUNK_BYTES", 7)
    monkeypatch.setattr(measurement_table, "BATCH_VALUES", 8)
    assert_same_cells(read(tmp_path, TABLE, "cp1252"), EXPECTED)


def test_pixel_centroids_are_not_scaled(tmp_path):
    assert read(tmp_path, TABLE.replace("µm", "px")).x.tolist() == [10.5, 1200.25, 30]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1200.25", "1,200", "line 4, 'Centroid X µm': '1,200' is unclear"),
        ("1200.25", "", "line 4, 'Centroid X µm': '' is not a position"),
        ("31.25", "big", "line 3, 'Nucleus: Area': 'big' is not a number"),
        ("\t0.5", "\t0.5\t9", "line 3 has more values than the header"),
        ("a\tDetection", "b\tDetection", r"several images \('a', 'b'\)"),
        ("Centroid X µm", "Centroid X", "neither GeoJSON nor a UTF-8 table"),
        ("Nucleus: Area", "Size", "neither outlines nor a 'Nucleus: Area'"),
        ("OD mean", "Nucleus: Area", "two columns are named 'Nucleus: Area'"),
        ("Detection", "Detection.", "'detection.' is not one of QuPath's object types"),
        ("Immune cells", "CD8", "unknown cell class 'CD8'"),
    ],
)
def test_an_unclear_table_is_refused_with_the_cause(tmp_path, old, new, message):
    with pytest.raises(MdssError, match=message):
        read(tmp_path, TABLE.replace(old, new))


def test_the_table_of_qupath_0_1_2(data):
    path = data / "qupath/geojson/v0.1.2_cmu_default.tsv.gz"
    with gzip.open(path, "rt") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    cells = read_all(path, require_classes=False)
    assert cells.x.tolist() == [float(row["nucleus_x_px"]) for row in rows]
    for name in PAPER_MEASUREMENTS:
        expected = np.float32([float(row[name]) for row in rows])
        np.testing.assert_array_equal(cells.measurements[name], expected)


def test_a_header_that_lost_tabs_gives_no_misnamed_measurement(data):
    cells = read_all(data / "qupath/from_users/luna_detections.tsv")
    assert (len(cells), cells.x[0], cells.y[0]) == (9, 30962 / 0.5, 477.76 / 0.5)
    assert cells.measurements[NUCLEUS_AREA][0] == np.float32(371.4885)
    assert set(cells.measurements) == {NUCLEUS_AREA, "Nucleus: Area µm^2"}
