"""From a labelled image to detected cells with the classes that they should get."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mdss.arrays import Floats, Ints, Mask
from mdss.cells.annotations import Annotations, Labels, read_annotations
from mdss.cells.class_names import unknown_classes
from mdss.cells.classes import CLASS_NAMES, IMMUNE, OTHER, TUMOR, UNCLASSIFIED
from mdss.cells.classifiers.labelled import BRCA_M2C, LabelledImage
from mdss.cells.outlines import Geometries
from mdss.cells.table import Cells, concatenate
from mdss.errors import MdssError
from mdss.settings.cells import ClassSettings
from mdss.settings.detection import DetectionSettings
from mdss.slides.slide import Slide
from mdss.watershed.detect import detect_cells

BRCA_M2C_CLASSES = {1: IMMUNE, 2: TUMOR, 3: OTHER}
# A detection this near a labelled nucleus's centre is that nucleus.
MATCH_UM = 3.0
# One large annotation must not outweigh all other patients, nor need the whole slide detected.
MAX_CELLS_OF_A_CLASS = 5000
USUAL_CELLS_PER_UM2 = 0.005
SQUARE_UM = 250.0  # labels past that limit are thinned in squares of this side
# Room for a labelled cell's neighbours and background, on which its measurements depend.
SURROUND_UM = 40.0


@dataclass(frozen=True)
class Example:
    source: LabelledImage
    cells: Cells  # their classes are the labels
    paired: Mask  # false where a detection is other only because no label claims it
    missed: Ints  # by class: labelled nuclei that were not detected
    unknown_classes: tuple[str, ...] = ()


def read_example(
    sources: Sequence[LabelledImage], detection: DetectionSettings, classes: ClassSettings
) -> Example:
    """`sources` are one image with each of its annotation files."""
    source = sources[0]
    with source.open() as slide:
        if source.public_set:
            return label_throughout(source, slide, detection, classes)
        annotations = read_annotations([one.annotations for one in sources], classes)
        return _label_where_marked(source, slide, detection, annotations)


def label_throughout(
    source: LabelledImage, slide: Slide, detection: DetectionSettings, classes: ClassSettings
) -> Example:
    """Every nucleus has a label, so a detection without one is pigment, debris or a fragment."""
    nuclei = _public_labels(source, classes)
    _require_inside(nuclei.shapes, slide, source)
    cells = _cells_in(_frame(slide), slide, detection)
    centres = shapely.get_coordinates(shapely.centroid(nuclei.shapes))
    radii = np.sqrt(shapely.area(nuclei.shapes) / np.pi)
    return pair_labels(
        source, cells, centres, nuclei.codes, np.maximum(radii, MATCH_UM / slide.mpp)
    )


def pair_labels(
    source: LabelledImage, cells: Cells, centres: Floats, codes: Ints, reach: Floats
) -> Example:
    """Pair nuclei with detections one to one, nearest first."""
    detections, nuclei = shapely.points(cells.x, cells.y), shapely.points(centres)
    nucleus, cell = shapely.STRtree(detections).query(nuclei, "dwithin", distance=reach)
    order = np.argsort(shapely.distance(nuclei[nucleus], detections[cell]), kind="stable")
    labels = np.full(len(cells), OTHER, np.int8)
    paired, found = np.zeros(len(cells), bool), np.zeros(len(codes), bool)
    for one, other in zip(nucleus[order], cell[order], strict=True):
        if not found[one] and not paired[other]:
            found[one] = paired[other] = True
            labels[other] = codes[one]
    return Example(source, replace(cells, classes=labels), paired, _tally(codes[~found]))


def class_weights(labels: Ints, balance: float) -> Floats:
    """From equal (0) to balanced (1). Unweighted, a rare class is called too seldom."""
    counts = np.maximum(_tally(labels), 1)
    return np.asarray((counts.max() / counts) ** balance)


def _public_labels(source: LabelledImage, classes: ClassSettings) -> Labels:
    if source.public_set is BRCA_M2C:
        return _read_coordinates(source.annotations)
    annotations = read_annotations(source.annotations, classes)
    if annotations.unknown_classes:
        raise unknown_classes(source.annotations, annotations.unknown_classes)
    return _all_labels(annotations)


def _read_coordinates(path: Path) -> Labels:
    try:
        rows = [line.split() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
        return Labels.of(
            [(shapely.Point(float(x), float(y)), BRCA_M2C_CLASSES[int(c)]) for y, x, c in rows]
        )
    except (ValueError, KeyError):
        raise MdssError(f"{path}: each line must be `y x class`, with class 1, 2 or 3") from None


def _label_where_marked(
    source: LabelledImage, slide: Slide, detection: DetectionSettings, annotations: Annotations
) -> Example:
    """A pathologist marks only some cells, so the unmarked ones teach nothing and are left out."""
    labels = _all_labels(annotations)
    _require_inside(labels.shapes, slide, source)
    marked = shapely.union_all(
        [box for code in np.unique(labels.codes) for box in _marked_boxes(labels, code, slide)]
    )
    surround = marked.buffer(SURROUND_UM / slide.mpp, join_style="mitre") & _frame(slide)
    cells = _cells_in(surround, slide, detection)
    clicked = annotations.labels_for(cells, slide.mpp, areas=False)
    codes = annotations.labels_for(cells, slide.mpp)
    if annotations.ignore:
        codes = np.where(
            shapely.intersects_xy(annotations.ignore, cells.x, cells.y), clicked, codes
        )
    # Cells at the rim were detected without their neighbours.
    core = marked.buffer(SURROUND_UM / 4 / slide.mpp, join_style="mitre")
    keep = (codes != UNCLASSIFIED) & shapely.intersects_xy(core, cells.x, cells.y)
    points = annotations.points
    asked = _tally(points.codes[shapely.intersects(marked, points.shapes)])
    missed = np.maximum(asked - _tally(clicked[keep & (clicked != UNCLASSIFIED)]), 0)
    cells = replace(cells, classes=codes).take(keep)
    return Example(source, cells, np.ones(len(cells), bool), missed, annotations.unknown_classes)


def _marked_boxes(labels: Labels, code: int, slide: Slide) -> list[BaseGeometry]:
    """Boxes around one class's labels, or around an even sample if they hold too many cells."""
    side = SQUARE_UM / slide.mpp
    x, y = np.mgrid[0 : slide.width : side, 0 : slide.height : side].reshape(2, -1)
    squares = shapely.box(x, y, x + side, y + side)
    shapes = labels.shapes[labels.codes == code]
    shape, square = shapely.STRtree(squares).query(shapes, "intersects")
    boxes, cells = [], 0.0
    for index in np.random.default_rng(0).permutation(np.unique(square)):
        pieces = shapely.intersection(shapes[shape[square == index]], squares[index])
        left, top, right, bottom = shapely.total_bounds(pieces)
        boxes.append(shapely.box(left - 1, top - 1, right + 1, bottom + 1))
        cells += np.maximum(shapely.area(pieces) * slide.mpp**2 * USUAL_CELLS_PER_UM2, 1).sum()
        if cells >= MAX_CELLS_OF_A_CLASS:
            break
    return boxes


def _cells_in(region: BaseGeometry, slide: Slide, detection: DetectionSettings) -> Cells:
    return concatenate(
        replace(cells, nuclei=None, boundaries=None)
        for part in shapely.get_parts(region)
        for cells in detect_cells(slide, part, detection)
    )


def _all_labels(annotations: Annotations) -> Labels:
    points, areas = annotations.points, annotations.areas
    return Labels(np.r_[points.shapes, areas.shapes], np.r_[points.codes, areas.codes])


def _require_inside(shapes: Geometries, slide: Slide, source: LabelledImage) -> None:
    outside = ~shapely.dwithin(_frame(slide), shapes, SURROUND_UM / slide.mpp)
    if outside.any():
        raise MdssError(
            f"{source.annotations}: {outside.sum()} of its {len(shapes)} labels lie outside "
            f"{source.slide.name}, so they belong to another image"
        )


def _frame(slide: Slide) -> BaseGeometry:
    return shapely.box(0, 0, slide.width, slide.height)


def _tally(codes: Ints) -> Ints:
    return np.bincount(codes, minlength=len(CLASS_NAMES))
