import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
import shapely
from PIL import Image

from mdss.cells.annotations import read_annotations
from mdss.cells.classes import CLASS_COLORS, CLASS_NAMES
from mdss.cells.measurements import MEASUREMENTS
from mdss.cells.regions import PROPOSED_TUMOR_REGION, write_regions
from mdss.errors import MdssError
from mdss.qupath.features import feature, write_features
from mdss.qupath.layer_names import TISSUE
from mdss.qupath.layer_pictures import LEGEND_PX
from mdss.qupath.layers import write_layers
from mdss.sampling.sampled import SampledSlide
from mdss.settings.cells import ClassSettings
from mdss.slides.survey import Survey
from tests.support.qupath import class_of, draw_slide, of_class, read_features, write_results


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    root = tmp_path_factory.mktemp("layers")
    section = draw_slide(root / "a.tif", (1400, 700))
    cells = write_results(root / "a.tif", section, root / "a")
    probabilities = np.linspace(0, 1, len(SampledSlide(root / "a")))
    write_layers(root / "a", root / "overlay", probabilities=probabilities)
    return root, cells, probabilities


def shape(written):
    return shapely.geometry.shape(written["geometry"])


def test_each_tile_has_its_place_its_reason_its_features_and_its_risk(made):
    root, _, probabilities = made
    rows = {(t["x"], t["y"]): t for t in pq.read_table(root / "a/tiles.parquet").to_pylist()}
    patches = pq.read_table(root / "a/sequences.parquet").to_pylist()
    tiles = read_features(root / "overlay/tiles.geojson")
    assert {class_of(tile) for tile in tiles} == {"Kept tile", "Dropped tile"}
    assert len(of_class(tiles, "Kept tile")) == sum(row["kept"] for row in rows.values())
    for tile in tiles:
        row, properties = rows[shape(tile).bounds[:2]], tile["properties"]
        assert properties.get("name", "") == row["reason"]
        own = {p["sequence"] for p in patches if (p["row"], p["col"]) == (row["row"], row["col"])}
        if own:
            risk = probabilities[list(own)].mean()
            assert properties["measurements"]["Risk"] == pytest.approx(risk)
            assert properties["measurements"]["Tile: immune tumor area"] == row["immune_tumor_area"]
        else:
            assert "Risk" not in properties["measurements"]


def test_patches_are_squares_of_125_um_around_the_sampled_centres(made):
    root, _, _ = made
    table = pq.read_table(root / "a/sequences.parquet").to_pydict()
    squares = [shape(patch) for patch in read_features(root / "overlay/patches.geojson")]
    centres = shapely.get_coordinates(shapely.centroid(squares))
    assert centres == pytest.approx(np.column_stack([table["x"], table["y"]]))
    assert np.sqrt(shapely.area(squares)) * SampledSlide(root / "a").mpp == pytest.approx(125)


def test_cells_have_their_classes_and_all_measurements(made):
    root, cells, _ = made
    features = read_features(root / "overlay/cells.geojson.gz")
    assert [class_of(each) for each in features] == [CLASS_NAMES[code] for code in cells.classes]
    assert tuple(features[0]["properties"]["measurements"]) == MEASUREMENTS


def test_no_layer_reads_back_as_a_correction(made):
    marks = read_annotations(list((made[0] / "overlay").glob("*.geojson*")), ClassSettings())
    assert marks.proposed and not (marks.tumor or marks.analyse or marks.ignore)
    assert len(marks.points) == len(marks.areas) == len(marks.unknown_classes) == 0


@pytest.mark.parametrize(("pieces", "kind"), [(1, "Polygon"), (2, "MultiPolygon")])
def test_a_lone_piece_is_a_polygon_since_qupath_0_5_reads_no_other(tmp_path, pieces, kind):
    region = shapely.MultiPolygon([shapely.box(9 * n, 0, 9 * n + 5, 5) for n in range(pieces)])
    write_features(tmp_path / "tile.geojson", [feature(region, TISSUE)])
    write_regions(tmp_path / "annotation.geojson", {PROPOSED_TUMOR_REGION: region})
    for name in ("tile.geojson", "annotation.geojson"):
        (written,) = map(shape, read_features(tmp_path / name))
        assert written.geom_type == kind and written.equals(region)


def test_the_pictures_line_up_with_the_slide(made):
    root, cells, _ = made
    pictures = {path.stem: np.array(Image.open(path)) for path in (root / "overlay").glob("*.png")}
    assert set(pictures) == {"tissue", "tumor_region", "cells", "tiles", "patches", "risk"}
    assert len({picture.tobytes() for picture in pictures.values()}) == len(pictures)
    scale = (len(pictures["cells"]) - LEGEND_PX) / Survey.load(root / "a/survey.npz").size[1]
    shown = pictures["cells"][(cells.y * scale).astype(int), (cells.x * scale).astype(int)]
    assert (shown == np.array(CLASS_COLORS)[cells.classes]).all(axis=1).mean() > 0.9


def test_layers_of_stages_that_are_gone_go_too(made, tmp_path):
    root, _, probabilities = made
    out = shutil.copytree(root / "overlay", tmp_path / "overlay")
    (out / "notes.txt").write_text("the user's")
    shutil.copy(root / "a/survey.npz", tmp_path)
    with pytest.raises(MdssError, match="sampled again"):
        write_layers(tmp_path, out, probabilities=probabilities)
    write_layers(tmp_path, out)
    assert {path.stem for path in out.iterdir()} == {"layers", "tissue", "notes"}
