"""Regions as the GeoJSON features that QuPath imports."""

import math
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec
import shapely
from shapely.geometry.base import BaseGeometry

from mdss.cells.geojson_features import FORMAT
from mdss.cells.marks import id_before_serial
from mdss.cells.regions import unwrapped
from mdss.files import replacing
from mdss.qupath.layer_names import LAYER_COLORS

Feature = dict[str, object]


def feature(
    region: BaseGeometry,
    class_name: str,
    *,
    name: str | None = None,
    measurements: Mapping[str, float] | None = None,
) -> Feature:
    """A tile object: measurement maps colour it, and it is never taken for a cell or a label."""
    properties: dict[str, object] = {
        "objectType": "tile",
        "classification": {"name": class_name, "color": LAYER_COLORS[class_name]},
    }
    if name:
        properties["name"] = name
    if measurements:
        properties["measurements"] = {
            key: float(value) for key, value in measurements.items() if math.isfinite(value)
        }
    geometry = msgspec.Raw(shapely.to_geojson(unwrapped(region)))
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def write_features(path: Path, features: Iterable[Feature]) -> None:
    """The ids mark them as mdss's own, also when the file is dragged into QuPath."""
    serials = enumerate(features, zlib.crc32(path.name.encode()) >> 1)  # apart from other layers'
    marked = [{**each, "id": f"{id_before_serial()}{serial:08x}"} for serial, each in serials]
    collection = {"type": "FeatureCollection", "mdss_format": FORMAT, "features": marked}
    with replacing(path) as partial:
        partial.write_bytes(msgspec.json.encode(collection))
