import gzip
import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
import shapely
from PIL import Image

import mdss
from mdss.cells.measurements import MEASUREMENTS
from tests.support.slides import corrupt_tiles, noise, write_scn, write_svs
from tests.support.studies import draw, run, write_areas, write_classifier, write_slide


@pytest.fixture
def segment(tmp_path):
    classifier = write_classifier(tmp_path / "cells.json")

    def call(*slides, **options):
        out = tmp_path / "out"
        return mdss.segment(slides, out=out, engine="builtin", classifier=classifier, **options)

    return call


def test_a_slide_gets_the_documented_files(segment, tmp_path):
    [record] = segment(write_slide(tmp_path / "s.tif"), all_measurements=True)
    folder = tmp_path / "out" / "s"
    stored = json.loads((folder / "slide.json").read_text())
    table = pq.read_table(folder / "cells.parquet")
    features = json.loads(gzip.decompress((folder / "cells.geojson.gz").read_bytes()))["features"]
    assert (stored["status"], stored["format"], stored["pixel_size_um"]) == ("ok", 1, 0.5)
    assert len(table) == len(features) == sum(record.counts.values()) > 200
    assert {"x", "y", "class", *MEASUREMENTS} <= set(table.column_names)
    assert list(features[0]["properties"]["measurements"]) == list(MEASUREMENTS)
    assert "synthetic tissue" in (folder / "slide.html").read_text()


def test_awkward_names_get_separate_results(segment, tmp_path):
    names = ["a.x", "a.y", "é [1], 'two' \"three\" $HOME"]
    records = segment(*(write_slide(tmp_path / f"{n}.tif", s) for s, n in enumerate(names)))
    assert [(r.name, r.status) for r in records] == [(name, "ok") for name in names]
    assert len({sum(record.counts.values()) for record in records}) == 3


def test_a_clash_of_names_is_refused_before_any_work(segment, tmp_path):
    with pytest.raises(mdss.MdssError, match="would share the result folder"):
        segment(write_slide(tmp_path / "x" / "a.tif"), write_slide(tmp_path / "y" / "A.tiff"))
    assert not (tmp_path / "out").exists()


def test_another_slides_results_are_not_replaced(segment, tmp_path):
    segment(write_slide(tmp_path / "x" / "a.tif"))
    with pytest.raises(mdss.MdssError, match="holds the results of"):
        segment(write_slide(tmp_path / "y" / "a.tif", seed=1))


def test_bad_slides_fail_with_their_reasons_and_the_batch_goes_on(tmp_path):
    good = write_slide(tmp_path / "good.tif")
    (tmp_path / "empty.svs").touch()
    (tmp_path / "cut.tif").write_bytes(good.read_bytes()[:3000])
    Image.fromarray(draw()).save(tmp_path / "sizeless.png")
    classifier = write_classifier(tmp_path / "cells.json")
    options = ("--out", tmp_path / "out", "--engine", "builtin", "--classifier", classifier)
    status, output = run("segment", tmp_path, *options)
    stored = {p.parent.name: json.loads(p.read_text()) for p in tmp_path.glob("out/*/slide.json")}
    assert status == 1
    assert {name for name, s in stored.items() if s["status"] == "failed"} == set(stored) - {"good"}
    assert "the file is empty" in output
    assert "--mpp" in stored["sizeless"]["reason"]
    assert not list(tmp_path.glob("out/cut/cells*"))


def test_mpp_overrules_a_lone_slide_but_only_fills_gaps_in_a_batch(segment, tmp_path):
    slide = write_slide(tmp_path / "s.tif")
    Image.fromarray(draw()).save(tmp_path / "sizeless.png")
    records = segment(slide, tmp_path / "sizeless.png", mpp=0.55)
    assert [record.pixel_size_um for record in records] == [0.5, 0.55]
    assert segment(slide, mpp=0.55)[0].pixel_size_um == 0.55


def test_bare_glass_is_excluded_with_a_reason(segment, tmp_path):
    [record] = segment(write_svs(tmp_path / "glass.svs", np.full((900, 900, 3), 243, np.uint8)))
    assert (record.status, record.til) == ("excluded", {})
    assert "tissue" in record.reason


def test_a_slide_without_tumor_is_excluded_until_overruled(tmp_path):
    slide = write_slide(tmp_path / "s.tif")
    all_immune = write_classifier(tmp_path / "cells.json", largest_immune=1000)
    options = {"out": tmp_path / "out", "engine": "builtin", "classifier": all_immune}
    assert mdss.segment(slide, **options)[0].reason.startswith("no tumor")
    assert mdss.segment(slide, ignore_quality=True, **options)[0].status == "ok"


def test_each_scanned_region_is_an_image(segment, tmp_path):
    regions = [(draw(1), 0.5, (100, 100)), (draw(2), 0.5, (2000, 2000))]
    write_scn(tmp_path / "p.scn", regions)
    for _ in range(2):
        records = segment(tmp_path / "p.scn")
        assert [(r.name, r.status) for r in records] == [("p_region1", "ok"), ("p_region2", "ok")]
    assert records[0].counts != records[1].counts


def test_a_region_bounds_the_cells(segment, tmp_path):
    region = write_areas(tmp_path / "r.geojson", Anything=shapely.box(300, 300, 900, 800))
    segment(write_slide(tmp_path / "s.tif"), region=region)
    cells = mdss.read_cells(tmp_path / "out" / "s" / "cells.parquet")
    assert len(cells) > 50
    assert shapely.intersects_xy(shapely.box(300, 300, 900, 800), cells.x, cells.y).all()


def test_a_corrupt_tile_is_counted_and_shown(segment, tmp_path):
    slide = write_svs(tmp_path / "s.svs", draw(size=(1200.0, 900.0)))
    corrupt_tiles(slide, [34])
    [record] = segment(slide)
    assert record.status == "ok"
    assert any("1 corrupt tile" in warning for warning in record.warnings)
    assert "1 corrupt tile" in (tmp_path / "out" / "s" / "slide.html").read_text()


def test_the_label_picture_changes_no_result(segment, tmp_path):
    results = []
    for seed in (1, 2):
        segment(write_svs(tmp_path / "s.svs", draw(), label=noise(200, 200, seed)))
        folder = tmp_path / "out" / "s"
        results.append(
            {p.name: p.read_bytes() for p in folder.glob("[!.]*") if p.suffix != ".json"}
        )
        shutil.rmtree(folder)
    assert "slide.html" in results[0]
    assert results[0] == results[1]
