import gzip
import json
import shutil

import pyarrow.parquet as pq
import pytest

import mdss
from tests.support.studies import contents, rewritten, run


@pytest.fixture
def folder(sampled):
    return sampled / "results" / "slides" / "p1"


def foreign_export(folder, path, shift=0):
    features = json.loads(gzip.decompress((folder / "cells.geojson.gz").read_bytes()))["features"]
    for feature in features:
        for key in ("geometry", "nucleusGeometry"):
            ring = feature[key]["coordinates"][0]
            feature[key]["coordinates"] = [[[x + shift, y] for x, y in ring]]
    path.write_text(json.dumps(features))
    return path


def test_our_export_finds_its_slide_and_gives_the_same_sequences(folder, tmp_path):
    export, out = folder / "cells.geojson.gz", tmp_path / "out"
    assert run("--geojson", export, "--out", out, program="mdss-sample")[0] == 0
    for name in ("sequences.parquet", "tiles.parquet", "cells.parquet"):
        assert (out / "p1" / name).read_bytes() == (folder / name).read_bytes()
    assert "synthetic tissue" in (out / "p1" / "slide.html").read_text()


def test_sampling_in_place_with_another_seed_keeps_the_cells(folder):
    before = contents(folder)
    changed = rewritten(
        folder, lambda: mdss.sample(folder / "cells.geojson.gz", out=folder.parent, seed=5)
    )
    assert not changed & {"cells.parquet", "cells.geojson.gz"}
    assert contents(folder)["sequences.parquet"] != before["sequences.parquet"]


def test_a_foreign_export_takes_the_slide_of_its_name(sampled, folder, tmp_path):
    export = foreign_export(folder, tmp_path / "p1.geojson")
    with pytest.raises(mdss.MdssError, match="--slide"):
        mdss.sample(export, out=tmp_path / "out")
    shutil.copy(sampled / "slides" / "p1.tif", tmp_path)
    [record] = mdss.sample(export, out=tmp_path / "out")
    assert record.counts == json.loads((folder / "slide.json").read_text())["counts"]
    rows = len(pq.read_table(tmp_path / "out" / "p1" / "sequences.parquet"))
    assert rows == 20 * record.sampling["sequences"] > 0


def test_an_export_of_another_origin_is_refused(sampled, folder, tmp_path):
    export = foreign_export(folder, tmp_path / "other.geojson", shift=900)
    [record] = mdss.sample(export, slide=sampled / "slides" / "p1.tif", out=tmp_path / "out")
    assert record.status == "failed"
    assert "outside" in record.reason
    assert not list(tmp_path.glob("out/p1/*.parquet"))


def test_an_export_saved_over_ours_is_read_and_left_alone(folder, tmp_path):
    export = folder / "cells.geojson.gz"
    features = json.loads(foreign_export(folder, tmp_path / "all.geojson").read_text())[::2]
    export.write_bytes(edited := gzip.compress(json.dumps(features).encode()))
    [record] = mdss.sample(export, out=folder.parent)
    assert sum(record.counts.values()) == len(features)
    assert export.read_bytes() == edited
