"""Large and oversized exports, read in a child process whose memory and CPU time are capped."""

import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from isal import igzip

from mdss.cells import export_files, geojson_features, measurement_table
from mdss.cells.geojson_writer import GeoJsonWriter
from mdss.errors import MdssError
from tests.support.cells import cell_feature, random_cells, read_all, write_features

HEADER = b"Class,Centroid X px,Centroid Y px,Nucleus: Area\n"
CAPPED_READER = """
import json, resource, sys, time
from pathlib import Path
import psutil
from mdss.cells.exports import read_export
from mdss.errors import MdssError
from mdss.settings.cells import ClassSettings

def outcome(name):
    try:
        return sum(map(len, read_export(Path(name), mpp=0.5, classes=ClassSettings())))
    except MdssError as error:
        return str(error)

outcome(sys.argv[1])  # compiles
memory = psutil.Process().memory_info().vms + 300 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 20,) * 2)
print(json.dumps([outcome(name) for name in sys.argv[2:]]))
"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")


def read_capped(folder, paths):
    small = write_features(folder / "small.geojson", [cell_feature(30, 30)])
    return json.loads(subprocess.check_output([sys.executable, "-c", CAPPED_READER, small, *paths]))


@linux_only
def test_input_past_a_limit_is_refused_under_caps(tmp_path):
    noise = np.random.default_rng(0).bytes(300_000).hex().encode()  # keeps the packing ratio low
    names = [cell_feature(30, 30, measurements={f"m{i}": 1}) for i in range(2001)]
    inputs = {
        "100 levels": b"[" * 10**6,
        "64,000,000 bytes a feature": b'[{"name":"' + noise + b"a" * 70 * 10**6,
        "200 times its packed size": b"[" + b" " * 70 * 10**6,
        "2,000 measurement names": json.dumps(names).encode(),
        "1,000,000 characters a line": HEADER + b"1" * 9 * 10**6,
        "2,000 columns": HEADER + b"," * 900_000,
    }
    paths = [tmp_path / f"{index}.gz" for index in range(len(inputs))]
    for path, content in zip(paths, inputs.values(), strict=True):
        path.write_bytes(igzip.compress(content, 1))
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("cells.geojson", bytes(65 * 10**6))
    with (tmp_path / "sparse.geojson").open("wb") as file:
        file.truncate(export_files.MAX_UNPACKED_BYTES + 1)
    outcomes = read_capped(tmp_path, [*paths, tmp_path / "bomb.zip", tmp_path / "sparse.geojson"])
    for limit, outcome in zip([*inputs, "200 times", "40 GB"], outcomes, strict=True):
        assert "past the limit" in outcome and limit in outcome


@linux_only
def test_many_cells_stream_under_caps_even_inside_one_annotation(tmp_path):
    cells = random_cells(1000, names=[f"Measurement number {index}" for index in range(41)])
    with GeoJsonWriter(tmp_path / "part.geojson", all_measurements=True) as writer:
        writer.write(cells)
    features = b"".join((tmp_path / "part.geojson").read_bytes().splitlines()[1:-1])
    with igzip.open(tmp_path / "nested.gz", "wb", compresslevel=1) as file:
        file.write(b'{"type":"Feature","properties":{"childObjects":[' + features)
        for _ in range(99):  # 190 MB, which json.load would turn into 1 GB
            file.write(b"," + features)
        file.write(b"]}}")
    assert read_capped(tmp_path, [tmp_path / "nested.gz"]) == [100_000]


def test_too_many_cells(tmp_path, monkeypatch):
    for module in (geojson_features, measurement_table):
        monkeypatch.setattr(module, "MAX_OBJECTS", 5)
    write_features(tmp_path / "a.geojson", [cell_feature(30, 30)] * 6)
    (tmp_path / "a.csv").write_bytes(HEADER + b"Tumor,1,2,3\n" * 6)
    for path in tmp_path.iterdir():
        with pytest.raises(MdssError, match="past the limit of 5 "):
            read_all(path)
