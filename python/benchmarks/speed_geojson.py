"""Reading and writing cells, beside json and shapely.

The inputs repeat QuPath's own export of the CMU slide: once (10 MB) and 70 times (700 MB). Each
timing is of a whole process, so that it has its peak memory.
"""

import gzip
import json
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import DATA, SCRATCH, Row, time_command

EXPORT = DATA / "qupath" / "detections" / "cmu_default.geojson.gz"
MPP = 0.499
# The plain writer would take minutes on the large input, so it is timed on the small one alone.
COPIES = {"3,842 cells": 1, "268,940 cells": 70}


def batches(path: Path):
    from mdss.cells.exports import read_export
    from mdss.settings.cells import ClassSettings

    return read_export(path, mpp=MPP, classes=ClassSettings(), require_classes=False)


def read(path: str) -> None:
    for _ in batches(Path(path)):
        pass


def read_plainly(path: str) -> None:
    import shapely

    with Path(path).open(encoding="utf-8") as file:
        features = json.load(file)["features"]
    for feature in features:
        shapely.geometry.shape(feature["nucleusGeometry"]).centroid.coords[0]


def write(folder: str, copies: str) -> None:
    from mdss.cells.geojson_writer import GeoJsonWriter
    from mdss.cells.store import CellsWriter, read_cells

    cells = read_cells(Path(folder, "source.parquet"))
    with (
        CellsWriter(Path(folder, "cells.parquet")) as parquet,
        GeoJsonWriter(Path(folder, "cells.geojson.gz"), all_measurements=True) as geojson,
    ):
        for _ in range(int(copies)):
            parquet.write(cells)
            geojson.write(cells)


def write_plainly(folder: str) -> None:
    from mdss.cells.outlines import to_polygons
    from mdss.cells.store import read_cells

    cells = read_cells(Path(folder, "source.parquet"))
    columns = [values.tolist() for values in cells.measurements.values()]
    features = [
        {
            "type": "Feature",
            "geometry": boundary.__geo_interface__,
            "nucleusGeometry": nucleus.__geo_interface__,
            "properties": {"measurements": dict(zip(cells.measurements, values, strict=True))},
        }
        for boundary, nucleus, *values in zip(
            to_polygons(cells.boundaries), to_polygons(cells.nuclei), *columns, strict=True
        )
    ]
    with gzip.open(Path(folder, "plain.geojson.gz"), "wt", compresslevel=6) as file:
        file.write(json.dumps({"type": "FeatureCollection", "features": features}))


def timed(function, *arguments):
    call = "import sys; sys.path[0] = sys.argv.pop(1); from benchmarks import speed_geojson as s"
    script = f"{call}; s.{function.__name__}(*sys.argv[1:])"
    return time_command("python", "-c", script, Path(__file__).parents[1], *arguments)


def store_source(folder: str) -> None:
    from mdss.cells.store import CellsWriter

    with CellsWriter(Path(folder, "source.parquet")) as writer:
        for cells in batches(EXPORT):
            writer.write(cells)


def repeat_export(path: Path, copies: int) -> None:
    text = gzip.decompress(EXPORT.read_bytes()).strip()
    start = text.index(b"[") + 1
    with path.open("wb") as file:
        file.write(text[:-2])
        for _ in range(copies - 1):
            file.write(b"," + text[start:-2])
        file.write(text[-2:])


def rows() -> Iterator[Row]:
    SCRATCH.mkdir(exist_ok=True)
    with TemporaryDirectory(dir=SCRATCH) as folder:
        timed(store_source, folder)
        timed(write, folder, 1)  # these two also compile
        export = Path(folder, "export.geojson")
        for size, copies in COPIES.items():
            repeat_export(export, copies)
            work = f"Read a GeoJSON export, {size}, {export.stat().st_size / 1e6:.0f} MB"
            yield Row(work, timed(read, export), "json.load, shapely", timed(read_plainly, export))
            work = f"Write Parquet and GeoJSON with 41 measurements, {size}"
            plain = (
                ("json, gzip; GeoJSON only", timed(write_plainly, folder)) if copies == 1 else ()
            )
            yield Row(work, timed(write, folder, copies), *plain)
