"""QuPath's objects in GeoJSON, as versions 0.2 to 0.7 write them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
import numpy as np

from mdss.arrays import Floats, Ints
from mdss.cells.export_files import MAX_COORDINATE, MAX_OBJECTS, require_within
from mdss.cells.geojson_numbers import MINUS, NINE, ZERO, Bytes, parse_number
from mdss.cells.geojson_stream import CLOSE_ARRAY, COMMA, OPEN_ARRAY, SPACE, feature_lists
from mdss.cells.outlines import signed_area
from mdss.cells.table import Outlines
from mdss.errors import MdssError
from mdss.files import require_format
from mdss.jit import kernel

# Of the GeoJSON that mdss writes, which records it beside the features.
FORMAT = 1

# QuPath 0.2 gives the kind as the feature's id; old tables give it as an unnamed object's name.
LEGACY_KINDS = {
    "PathCellObject": "cell",
    "PathDetectionObject": "detection",
    "PathTileObject": "tile",
    "PathAnnotationObject": "annotation",
    "TMACoreObject": "tmacore",
    "PathRootObject": "root",
}
CELL_KINDS = ("cell", "detection")
OTHER_KINDS = ("annotation", "tile", "tmacore", "tma core", "root", "image", "unknown")


class Geometry(msgspec.Struct, gc=False, omit_defaults=True):
    type: str
    coordinates: msgspec.Raw = msgspec.Raw(b"[]")
    geometries: "tuple[Geometry, ...]" = ()

    def all_coordinates(self) -> msgspec.Raw | bytes:
        if not self.geometries:
            return self.coordinates
        return b"[%b]" % b",".join(part.all_coordinates() for part in self.geometries)


class PathClass(msgspec.Struct, gc=False, rename="camel"):
    name: str | None = None
    names: tuple[str, ...] = ()
    parent_class: "PathClass | None" = None

    def __str__(self) -> str:
        own = self.name or ": ".join(self.names)
        return f"{self.parent_class}: {own}" if self.parent_class else own


class Measurement(msgspec.Struct, gc=False):
    name: str
    value: float | None = None


class Properties(msgspec.Struct, gc=False):
    kind: str | None = msgspec.field(default=None, name="objectType")
    object_type: str | None = None
    classification: PathClass | str | list[str] | None = None
    measurements: dict[str, float | None] | list[Measurement] | None = None


class Feature(msgspec.Struct, gc=False):
    type: str
    id: str | float | None = None
    geometry: Geometry | None = None
    nucleus: Geometry | None = msgspec.field(default=None, name="nucleusGeometry")
    properties: Properties | None = None
    # These two only if this is a bare geometry.
    coordinates: msgspec.Raw = msgspec.Raw()
    geometries: tuple[Geometry, ...] = ()
    mdss_format: int = 0  # only if this is a collection that mdss wrote

    @property
    def kind(self) -> str:
        """As in QuPath, an object that does not say what it is counts as an annotation."""
        if self.properties and (stated := self.properties.kind or self.properties.object_type):
            return stated.lower()
        return LEGACY_KINDS.get(str(self.id), "cell" if self.nucleus else "annotation")

    @property
    def class_name(self) -> str:
        """Empty if unclassified."""
        found = (self.properties and self.properties.classification) or ""
        return ": ".join(found) if isinstance(found, list) else str(found)

    @property
    def measurements(self) -> dict[str, float | None]:
        found = (self.properties and self.properties.measurements) or {}
        return found if isinstance(found, dict) else {item.name: item.value for item in found}


# Not strict, so that "NaN" in quotes is a number.
_DECODER = msgspec.json.Decoder(list[Feature], strict=False)


def read_features(path: Path) -> Iterator[list[Feature]]:
    """Batches of the objects that have a geometry."""
    count = 0
    for text in feature_lists(path):
        try:
            features = _DECODER.decode(text)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise MdssError(f"{path}: is not valid GeoJSON ({error})") from error
        count += len(features)
        require_within(path, count, MAX_OBJECTS, "objects")
        for feature in features:
            if feature.mdss_format:
                require_format(path, feature.mdss_format, FORMAT)
            elif feature.coordinates:
                feature.geometry = Geometry(feature.type, feature.coordinates)
            elif feature.geometries:
                feature.geometry = Geometry(feature.type, geometries=feature.geometries)
        yield [feature for feature in features if feature.geometry]


def require_cells(path: Path, kinds: Counter[str]) -> None:
    """Refuse a file with objects but no cells, or with a kind that might be a misspelt cell."""
    if strange := sorted(kinds.keys() - {*CELL_KINDS, *OTHER_KINDS}):
        raise MdssError(f"{path}: {strange[0][:40]!r} is not one of QuPath's object types")
    if kinds and not kinds.keys() & CELL_KINDS:
        kind, count = kinds.most_common(1)[0]
        raise MdssError(
            f"{path}: holds no cells, only other objects ({count} of type {kind}); "
            "export the detections from QuPath too"
        )


def largest_rings(path: Path, geometries: Sequence[Geometry | None]) -> Outlines:
    """The outer ring of each geometry's largest piece. A point is a ring of one corner."""
    texts = [geometry.all_coordinates() if geometry else b"[]" for geometry in geometries]
    text = np.frombuffer(b",".join([*texts, b""]), np.uint8)
    points, offsets, sound = _parse_largest_rings(text, len(texts))
    if not sound:
        raise MdssError(f"{path}: has coordinates that are not pairs of pixel positions")
    return Outlines(points.copy(), offsets)


@kernel
def _parse_largest_rings(text: Bytes, count: int) -> tuple[Floats, Ints, bool]:
    """Parse `count` nested arrays of valid JSON, each followed by a comma."""
    points = np.empty((len(text) // 4 + 1, 2))
    offsets = np.zeros(count + 1, np.int64)
    geometry = depth = axis = at = kept = end = 0  # the ring being read is points[kept:end]
    while at < len(text):
        byte = text[at]
        if byte == MINUS or ZERO <= byte <= NINE:
            value, at = parse_number(text, at)
            if depth == 0 or not abs(value) < MAX_COORDINATE:
                return points, offsets, False
            if axis < 2:
                points[end, axis] = value
            axis += 1
            continue
        at += 1
        if byte == OPEN_ARRAY and axis == 0:
            depth += 1
        elif byte == CLOSE_ARRAY and axis != 1:
            depth -= 1
            end += axis > 0
            if axis == 0 or depth == 0:
                kept = end = _keep_larger(points, offsets[geometry], kept, end)
            if depth == 0:
                geometry += 1
                offsets[geometry] = kept
            axis = 0
        elif byte != COMMA and byte > SPACE:
            return points, offsets, False
    return points[:kept], offsets, True


@kernel
def _keep_larger(points: Floats, start: int, middle: int, end: int) -> int:
    """Of two rings in a row, leave the larger at `start`, open. Return where it ends."""
    if end - middle > 1:
        end -= points[end - 1, 0] == points[middle, 0] and points[end - 1, 1] == points[middle, 1]
    if start == middle:
        return end
    if end == middle or abs(signed_area(points[middle:end])) <= abs(
        signed_area(points[start:middle])
    ):
        return middle
    for i in range(end - middle):
        points[start + i, 0], points[start + i, 1] = points[middle + i, 0], points[middle + i, 1]
    return start + end - middle
