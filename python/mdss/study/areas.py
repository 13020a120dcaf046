"""Which parts of a slide count, given its survey and what a pathologist marked."""

from dataclasses import dataclass
from functools import cached_property

import shapely
from shapely.geometry.base import BaseGeometry

from mdss.cells.annotations import Annotations, read_annotations
from mdss.cells.store import read_cells
from mdss.cells.table import Cells
from mdss.cells.til import TIL_MEASUREMENTS
from mdss.settings.cells import ClassSettings
from mdss.slides.survey import Survey
from mdss.study.folder import CELLS, MARKED_REGIONS, SURVEY, SlideFolder


@dataclass(frozen=True)
class Areas:
    survey: Survey
    marks: Annotations

    @cached_property
    def searched(self) -> BaseGeometry:
        """Where cells are detected. Artefacts stay in, so that quality settings never redo it."""
        chosen = self.marks.analyse
        region = (
            chosen & shapely.box(0, 0, *self.survey.size) if chosen else self.survey.tissue_region()
        )
        return without(region, self.marks.ignore)

    @cached_property
    def avoided(self) -> BaseGeometry:
        artefacts = self.survey.artefact_region()
        return artefacts | self.marks.ignore if self.marks.ignore else artefacts

    @cached_property
    def analysed(self) -> BaseGeometry:
        """Where patches, features and scores come from."""
        region = without(self.searched, self.avoided)
        shapely.prepare(region)
        return region

    def analysed_cells(self, folder: SlideFolder) -> Cells:
        cells = read_cells(folder / CELLS, measurements=TIL_MEASUREMENTS, outlines=False)
        return cells.take(shapely.intersects_xy(self.analysed, cells.x, cells.y))


def without(region: BaseGeometry, hole: BaseGeometry | None) -> BaseGeometry:
    return polygons_of(region - hole if hole else region)


def polygons_of(shape: BaseGeometry) -> BaseGeometry:
    """Less the lines and points that are left where two regions only touch."""
    if shape.geom_type in ("Polygon", "MultiPolygon"):
        return shape
    return shapely.MultiPolygon([p for p in shapely.get_parts(shapely.get_parts(shape)) if p.area])


def stored_areas(folder: SlideFolder) -> Areas:
    marks = read_annotations(folder / MARKED_REGIONS, ClassSettings())
    return Areas(Survey.load(folder / SURVEY), marks)
