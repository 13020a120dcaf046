"""A picture of each layer on the slide's thumbnail, for those without QuPath."""

from collections.abc import Mapping
from itertools import cycle
from pathlib import Path

import numpy as np
import shapely
from PIL import Image, ImageDraw

from mdss.arrays import Floats
from mdss.cells.classes import CLASS_COLORS, CLASS_NAMES
from mdss.cells.table import Cells
from mdss.files import replacing
from mdss.qupath import layer_names as names
from mdss.report import pictures
from mdss.report.pictures import Color, View
from mdss.sampling.sampled import Columns, SampledSlide
from mdss.slides.survey import Survey

PICTURE_PX = 1600
# Beyond this a small slide's thumbnail is only a blur.
MAX_ENLARGEMENT = 4
FONT_PX = 14
LEGEND_PX = 28
REASON_COLORS = ((230, 120, 0), (90, 90, 90), (200, 0, 120), (0, 110, 220))


class Canvas:
    """The whole slide, so that all its pictures line up."""

    def __init__(self, survey: Survey, folder: Path) -> None:
        self.survey, self.folder = survey, folder
        side = min(PICTURE_PX, MAX_ENLARGEMENT * max(survey.tissue.shape))
        self.view = View.of((0, 0, *survey.size), side)
        self.stained = self.view.show(survey.thumbnail, survey.downsample)
        self.faded = pictures.faded(self.stained)

    def tissue(self) -> None:
        found = {kind: mask for kind, mask in self.survey.artefacts.items() if mask.any()}
        colors = {kind: pictures.ARTEFACT_COLORS[kind] for kind in found}
        layers = [
            pictures.mask_layer(self.view.show(mask, self.survey.downsample), colors[kind], 0.6)
            for kind, mask in found.items()
        ]
        color = names.LAYER_COLORS[names.TISSUE]
        layers.append(pictures.region_layer(self.view, self.survey.tissue_region(), color))
        picture = pictures.stacked(self.stained, *layers)
        self._save(names.TISSUE_PICTURE, picture, {"tissue": color} | colors)

    def tumor_region(self, region: shapely.Geometry) -> None:
        outline = pictures.region_layer(self.view, region, pictures.TUMOR_REGION_COLOR)
        legend = {"tumor region": pictures.TUMOR_REGION_COLOR}
        self._save(names.TUMOR_REGION_PICTURE, pictures.stacked(self.stained, outline), legend)

    def cells(self, cells: Cells) -> None:
        """Each cell is a dot of its class's colour."""
        size = self.view.size
        x, y = self.view.pixels(np.column_stack([cells.x, cells.y])).astype(int).T
        colors = np.array([*CLASS_COLORS, pictures.UNCLASSIFIED_COLOR], np.uint8)[cells.classes]
        pixels = np.array(pictures.stacked(self.faded))
        side = 2 if self.view.downsample < self.survey.downsample else 1
        for down, across in np.ndindex(side, side):
            pixels[(y + down).clip(0, size[1] - 1), (x + across).clip(0, size[0] - 1)] = colors
        legend = dict(zip(CLASS_NAMES, CLASS_COLORS, strict=True))
        self._save(names.CELLS_PICTURE, Image.fromarray(pixels), legend)

    def tiles(self, table: Columns, squares: Mapping[int, shapely.Geometry]) -> None:
        """Each dropped tile has the colour of its reason."""
        reasons = sorted({table["reason"][index] for index in squares if not table["kept"][index]})
        colors = {"kept": names.LAYER_COLORS[names.KEPT_TILE]}
        colors |= dict(zip(reasons, cycle(REASON_COLORS)))
        layer = self.view.blank()
        pen = ImageDraw.Draw(layer)
        for index, square in squares.items():
            color = colors[table["reason"][index] or "kept"]
            corners = self.view.pixels(np.reshape(square.bounds, (2, 2))).ravel().tolist()
            pen.rectangle(corners, (*color, 70), color)
        self._save(names.TILES_PICTURE, pictures.stacked(self.faded, layer), colors)

    def patches(self, sampled: SampledSlide) -> None:
        color = names.LAYER_COLORS[names.PATCH]
        layer = self.view.blank()
        pen = ImageDraw.Draw(layer)
        half = np.array([[-1], [1]]) * sampled.patch_px / 2
        for centre in sampled.centres.reshape(-1, 2):
            pen.rectangle(self.view.pixels(centre + half).ravel().tolist(), outline=(*color, 150))
        self._save(names.PATCHES_PICTURE, pictures.stacked(self.faded, layer), {"patch": color})

    def risk(self, sampled: SampledSlide, probabilities: Floats) -> None:
        risk = pictures.mean_over_patches(
            self.view, sampled.centres, sampled.patch_px, probabilities
        )
        picture = pictures.stacked(self.faded, pictures.heat_layer(risk, pictures.RISK_COLORS))
        legend = dict(zip(("risk 0", "0.5", "1"), pictures.RISK_COLORS, strict=True))
        self._save(names.RISK_PICTURE, picture, legend)

    def _save(self, name: str, picture: Image.Image, legend: Mapping[str, Color]) -> None:
        """The legend goes below the slide, where it hides nothing."""
        pen = ImageDraw.Draw(picture)
        widths = [LEGEND_PX + round(pen.textlength(text, font_size=FONT_PX)) for text in legend]
        size = max(picture.width, sum(widths) + FONT_PX), picture.height + LEGEND_PX
        page = Image.new("RGB", size, "white")
        page.paste(picture)
        pen, left, middle = ImageDraw.Draw(page), FONT_PX, picture.height + LEGEND_PX // 2
        for (text, color), width in zip(legend.items(), widths, strict=True):
            pen.circle((left, middle), 5, color)
            pen.text((left + 10, middle), text, "black", anchor="lm", font_size=FONT_PX)
            left += width
        with replacing(self.folder / name) as partial:
            page.save(partial, compress_level=3)
