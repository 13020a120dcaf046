"""What a pathologist drew in QuPath: regions, and labels that stay with cells by position."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path

import msgspec
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mdss.arrays import Floats, Ints
from mdss.cells.class_names import class_code, plain_name
from mdss.cells.classes import TUMOR, UNCLASSIFIED
from mdss.cells.geojson_features import CELL_KINDS, Feature, largest_rings, read_features
from mdss.cells.marks import ID_PREFIX, id_start
from mdss.cells.outlines import Geometries, areas_and_centroids
from mdss.cells.regions import ANALYSE, IGNORE, PROPOSED_TUMOR_REGION, TUMOR_REGION
from mdss.cells.table import Cells
from mdss.errors import MdssError
from mdss.settings.cells import ClassSettings

# A click lands this near its nucleus's centroid. Touching lymphocytes are 6 to 7 um apart.
POINT_REACH_UM = 5.0
# Cells become shapely points this many at a time, to keep memory flat.
CHUNK_CELLS = 65_536

REGION_CLASSES = {
    "region": ANALYSE,
    "analyse": ANALYSE,
    "analyze": ANALYSE,
    "ignore": IGNORE,
    "tumor region": TUMOR_REGION,
    "tumour region": TUMOR_REGION,
    "proposed tumor region": PROPOSED_TUMOR_REGION,
}


@dataclass(frozen=True)
class Labels:
    shapes: Geometries = field(default_factory=lambda: np.empty(0, object))
    codes: Ints = field(default_factory=lambda: np.empty(0, np.int8))

    @classmethod
    def of(cls, pairs: Sequence[tuple[BaseGeometry, int]]) -> "Labels":
        shapes = np.array([shape for shape, _ in pairs], object)
        shapely.prepare(shapes)
        return cls(shapes, np.array([code for _, code in pairs], np.int8))

    def __len__(self) -> int:
        return len(self.codes)


@dataclass(frozen=True)
class Annotations:
    analyse: BaseGeometry | None = None
    ignore: BaseGeometry | None = None
    tumor: BaseGeometry | None = None  # confirmed by a person
    proposed: BaseGeometry | None = None  # mdss's own tumor region
    points: Labels = field(default_factory=Labels)  # clicks, and centroids of relabelled cells
    areas: Labels = field(default_factory=Labels)
    unknown_classes: tuple[str, ...] = ()  # of objects that were left out for their class

    def labels_for(self, cells: Cells, mpp: float, *, areas: bool = True) -> Ints:
        """Each cell's label, or UNCLASSIFIED. A point wins over areas, a small area over a large.

        A point labels only the nearest of these cells.
        """
        labels = np.full(len(cells), UNCLASSIFIED, np.int8)
        if areas and len(self.areas):
            cell, area = _candidates(cells, self.areas.shapes, 0.0)
            inside = shapely.intersects_xy(self.areas.shapes[area], cells.x[cell], cells.y[cell])
            cell, area = cell[inside], area[inside]
            best = _least_of_each(cell, shapely.area(self.areas.shapes)[area])
            labels[cell[best]] = self.areas.codes[area[best]]
        if len(self.points):
            cell, point = _candidates(cells, self.points.shapes, POINT_REACH_UM / mpp)
            x, y = shapely.get_coordinates(self.points.shapes[point]).T
            distance_um = np.hypot(cells.x[cell] - x, cells.y[cell] - y) * mpp
            best = _least_of_each(point, distance_um)
            best = best[distance_um[best] <= POINT_REACH_UM]
            best = best[_least_of_each(cell[best], distance_um[best])]
            labels[cell[best]] = self.points.codes[point[best]]
        return labels


def read_annotations(paths: Path | Sequence[Path], classes: ClassSettings) -> Annotations:
    """Read QuPath's GeoJSON, one file or several. Cells that are as mdss left them are skipped."""
    drawing = _Drawing(classes)
    for path in [paths] if isinstance(paths, Path) else paths:
        for features in read_features(path):
            drawing.add_cells(path, [item for item in features if item.kind in CELL_KINDS])
            for feature in features:
                if feature.kind == "annotation":
                    drawing.add_annotation(feature, _shape(path, feature))
    regions = {name: _union(parts) for name, parts in drawing.regions.items()}
    return Annotations(
        analyse=regions.get(ANALYSE),
        ignore=regions.get(IGNORE),
        tumor=regions.get(TUMOR_REGION),
        proposed=regions.get(PROPOSED_TUMOR_REGION),
        points=Labels.of(drawing.points),
        areas=Labels.of(drawing.areas),
        unknown_classes=tuple(sorted(drawing.unknown - {""})),
    )


def read_region(path: Path) -> BaseGeometry:
    """The areas classed as the region to analyse, or else all areas; less those to ignore."""
    regions = defaultdict(list)
    for features in read_features(path):
        for feature in features:
            if feature.kind == "annotation" and (area := _area_of(_shape(path, feature))):
                regions[_region_class(feature, None)].append(area)
    ignored = regions.pop(IGNORE, None)
    region = _union(regions.get(ANALYSE) or [area for areas in regions.values() for area in areas])
    if ignored:
        region -= _union(ignored)
    if region.is_empty:
        raise MdssError(f"{path}: holds no area to analyse; draw one in QuPath and export it")
    return region


class _Drawing:
    """The objects read so far, sorted by what they mean."""

    def __init__(self, classes: ClassSettings) -> None:
        self.classes = classes
        self.regions: dict[str, list[BaseGeometry]] = defaultdict(list)
        self.points: list[tuple[BaseGeometry, int]] = []
        self.areas: list[tuple[BaseGeometry, int]] = []
        self.unknown: set[str] = set()

    def add_cells(self, path: Path, cells: Sequence[Feature]) -> None:
        outlines, codes = [], []
        for cell in cells:
            code = class_code(cell.class_name, self.classes)
            if code is None:
                self.unknown.add(cell.class_name)
            elif not str(cell.id).startswith(id_start(code)):
                outlines.append(cell.nucleus or cell.geometry)
                codes.append(code)
        rings = largest_rings(path, outlines)
        centroids = shapely.points(areas_and_centroids(rings)[1])
        self.points += compress(zip(centroids, codes, strict=True), rings.lengths)

    def add_annotation(self, feature: Feature, shape: BaseGeometry) -> None:
        code = class_code(feature.class_name, self.classes)
        area = _area_of(shape)
        if area and (region := _region_class(feature, code)):
            self.regions[region].append(area)
        elif code is None:
            self.unknown.add(feature.class_name)
        elif area:
            self.areas.append((area, code))
        elif shapely.get_dimensions(shape) == 0:
            self.points += [(point, code) for point in shapely.get_parts(shape) if point]


def _region_class(feature: Feature, code: int | None) -> str | None:
    # The proposal, reclassed as plain Tumor, is confirmed. It does not label every cell in it.
    if code == TUMOR and str(feature.id).startswith(ID_PREFIX):
        return TUMOR_REGION
    return REGION_CLASSES.get(plain_name(feature.class_name.partition(":")[0]))


def _shape(path: Path, feature: Feature) -> BaseGeometry:
    largest_rings(path, [feature.geometry])  # refuses what are not pixel positions
    try:
        shape = shapely.geometry.shape(msgspec.json.decode(msgspec.json.encode(feature.geometry)))
    except (ValueError, TypeError, LookupError, shapely.errors.ShapelyError) as error:
        raise MdssError(f"{path}: has an annotation that is not a shape ({error})") from error
    return shapely.force_2d(shape)


def _area_of(shape: BaseGeometry) -> BaseGeometry | None:
    """The shape's polygons, repaired if a stroke crossed itself."""
    if shapely.get_dimensions(shape) < 2:
        return None
    if not shape.is_valid:
        shape = shapely.make_valid(shape, method="structure", keep_collapsed=False)
    if shape.geom_type == "GeometryCollection":
        shape = _union([part for part in shape.geoms if part.area])
    return shape if shape.area else None


def _union(areas: Sequence[BaseGeometry]) -> BaseGeometry:
    return areas[0] if len(areas) == 1 else shapely.union_all(areas)


def _candidates(cells: Cells, shapes: Geometries, reach: float) -> Ints:
    """Pairs of indices: a cell, and a shape whose box it is within reach of."""
    tree = shapely.STRtree(shapely.box(*(shapely.bounds(shapes) + reach * np.r_[-1, -1, 1, 1]).T))
    pairs = [np.empty((2, 0), np.int64)]
    for start in range(0, len(cells), CHUNK_CELLS):
        rows = slice(start, start + CHUNK_CELLS)
        pairs.append(tree.query(shapely.points(cells.x[rows], cells.y[rows])) + np.c_[[start, 0]])
    return np.concatenate(pairs, axis=1)


def _least_of_each(groups: Ints, costs: Floats) -> Ints:
    """For each group, the index of its member of least cost."""
    order = np.argsort(costs, kind="stable")
    return order[np.unique(groups[order], return_index=True)[1]]
