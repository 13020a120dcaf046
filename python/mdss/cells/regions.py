"""Named regions as QuPath annotations in GeoJSON."""

from collections.abc import Mapping
from pathlib import Path

import geojson
import shapely
from shapely.geometry.base import BaseGeometry

from mdss.cells.geojson_features import FORMAT
from mdss.cells.marks import id_before_serial
from mdss.files import write_text

ANALYSE = "Region*"
IGNORE = "Ignore*"
TUMOR_REGION = "Tumor region"
PROPOSED_TUMOR_REGION = "Proposed tumor region"

GREY = (180, 180, 180)
REGION_COLORS = {
    ANALYSE: (0, 0, 180),
    TUMOR_REGION: (0, 160, 80),
    PROPOSED_TUMOR_REGION: (0, 190, 220),
}


def write_regions(path: Path, regions: Mapping[str, BaseGeometry | None]) -> None:
    """One annotation for each class name whose region is not empty."""
    features = [
        _annotation(name, region) for name, region in regions.items() if region and region.area
    ]
    write_text(path, geojson.dumps(geojson.FeatureCollection(features, mdss_format=FORMAT)))


def unwrapped(region: BaseGeometry) -> BaseGeometry:
    """QuPath 0.5 cannot read a MultiPolygon that has only one piece."""
    pieces = shapely.get_parts(region)
    return pieces[0] if len(pieces) == 1 else region


def _annotation(name: str, region: BaseGeometry) -> geojson.Feature:
    properties = {
        "objectType": "annotation",
        "classification": {"name": name, "color": REGION_COLORS.get(name, GREY)},
    }
    mark = id_before_serial() + "ffffffff" if name == PROPOSED_TUMOR_REGION else None
    feature = geojson.Feature(mark, None, properties)
    # Set afterwards, because the constructor would round the coordinates.
    feature.geometry = unwrapped(region).__geo_interface__
    return feature
