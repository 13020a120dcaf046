"""Regions as the GeoJSON features that QuPath imports."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path

import geojson
import msgspec
import shapely
from shapely.geometry.base import BaseGeometry

from mdss.files import replacing
from mdss.qupath.layer_names import LAYER_COLORS


def feature(
    region: BaseGeometry,
    class_name: str,
    *,
    name: str | None = None,
    measurements: Mapping[str, float] | None = None,
) -> geojson.Feature:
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
    return geojson.Feature(geometry=shapely.geometry.mapping(region), properties=properties)


def write_features(path: Path, features: Iterable[geojson.Feature]) -> None:
    with replacing(path) as partial:
        partial.write_bytes(msgspec.json.encode(geojson.FeatureCollection(list(features))))
