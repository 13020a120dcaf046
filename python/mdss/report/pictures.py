"""Layers drawn over a slide with Pillow alone, transparent where they have nothing to show."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from PIL import Image, ImageDraw

from mdss.arrays import Floats, Mask, Rgb
from mdss.cells.classes import UNCLASSIFIED
from mdss.cells.table import Cells

Color = tuple[int, int, int]
Box = tuple[float, float, float, float]

TISSUE_COLOR = (0, 150, 70)
TUMOR_REGION_COLOR = (0, 70, 255)
UNCLASSIFIED_COLOR = (90, 90, 90)
# By class. QuPath's own dark red and purple would vanish against a stained nucleus.
OUTLINE_COLORS = ((255, 40, 0), (0, 235, 235), (255, 215, 0))
ARTEFACT_COLORS = {
    "melanin": (255, 130, 0),
    "blur": (0, 200, 230),
    "fold": (255, 235, 0),
    "ink": (60, 255, 60),
}
# Blue to red, which colour-blind readers can tell apart.
RISK_COLORS = ((33, 102, 172), (247, 240, 200), (178, 24, 43))
DENSITY_COLORS = ((255, 255, 204), (253, 141, 60), (189, 0, 38), (60, 0, 70))
SCALE_BAR_STEPS = (1, 2, 5)


@dataclass(frozen=True)
class View:
    """A picture's place on the slide: its size, slide pixels per pixel, and top left corner."""

    size: tuple[int, int]
    downsample: float
    origin: tuple[float, float] = (0, 0)

    @classmethod
    def of(cls, box: Box, longest_side: int) -> "View":
        left, top, right, bottom = box
        downsample = max(right - left, bottom - top) / longest_side
        width, height = (max(1, round(side / downsample)) for side in (right - left, bottom - top))
        return cls((width, height), downsample, (left, top))

    def pixels(self, points: Floats) -> Floats:
        """Slide coordinates (..., 2) as this picture's."""
        return (points - self.origin) / self.downsample

    def blank(self) -> Image.Image:
        return Image.new("RGBA", self.size)

    def show(self, values: Rgb | Mask, downsample: float) -> Image.Image:
        """This view of a thumbnail or mask of the whole slide."""
        if values.dtype == bool:
            values = values.view(np.uint8) * np.uint8(255)
        picture = Image.fromarray(values)
        corners = np.array([self.origin, self.origin + np.multiply(self.size, self.downsample)])
        left, top, right, bottom = np.clip(corners / downsample, 0, picture.size).ravel().tolist()
        box = (left, top, right, bottom)
        return picture.resize(self.size, Image.Resampling.BILINEAR, box, reducing_gap=1)


def tissue_view(tissue: Mask, downsample: float, longest_side: int) -> View:
    """The box around the tissue with a little glass, or the whole slide if it has no tissue."""
    shown = tissue if tissue.any() else ~tissue
    rows, cols = np.flatnonzero(shown.any(axis=1)), np.flatnonzero(shown.any(axis=0))
    margin = max(np.ptp(rows), np.ptp(cols)) // 30
    low = np.maximum([cols[0] - margin, rows[0] - margin], 0)
    high = np.minimum([cols[-1] + 1 + margin, rows[-1] + 1 + margin], tissue.shape[::-1])
    return View.of(tuple((np.concatenate([low, high]) * downsample).tolist()), longest_side)


def stacked(ground: Image.Image, *layers: Image.Image) -> Image.Image:
    picture = ground.convert("RGB")
    for layer in layers:
        picture.paste(layer, mask=layer)
    return picture


def faded(picture: Image.Image) -> Image.Image:
    """Pale grey, so that the colours of a map stand out."""
    return picture.convert("L").point([round(110 + level * 145 / 255) for level in range(256)])


def mask_layer(mask: Image.Image, color: Color, opacity: float) -> Image.Image:
    layer = Image.new("RGBA", mask.size, color)
    layer.putalpha(mask.point([round(level * opacity) for level in range(256)]))
    return layer


def region_layer(view: View, region: shapely.Geometry, color: Color, width: int = 2) -> Image.Image:
    """The outline of a polygon or several."""
    layer = view.blank()
    pen = ImageDraw.Draw(layer)
    for ring in shapely.get_rings(shapely.get_parts(shapely.get_parts(region))):
        pen.line(view.pixels(shapely.get_coordinates(ring)).ravel().tolist(), color, width)
    return layer


def cells_layer(view: View, cells: Cells) -> Image.Image:
    """Each nucleus's outline in its class's colour, or a dot where it has none."""
    layer = view.blank()
    pen = ImageDraw.Draw(layer)
    rings = cells.nuclei or cells.boundaries
    centres = view.pixels(np.column_stack([cells.x, cells.y])).tolist()
    for index, code in enumerate(cells.classes):
        color = UNCLASSIFIED_COLOR if code == UNCLASSIFIED else OUTLINE_COLORS[code]
        ring = (view.pixels(rings.ring(index)).ravel()).tolist() if rings else []
        if ring:
            pen.line(ring + ring[:2], color, 2)
        else:
            pen.circle(centres[index], 3, color)
    return layer


def heat_layer(shares: Floats, colors: Sequence[Color], opacity: float = 0.8) -> Image.Image:
    """Values from 0 to 1 on a ramp of colours; NaN is transparent."""
    stops = np.linspace(0, 255, len(colors))
    ramp = np.column_stack([np.interp(range(256), stops, band) for band in np.transpose(colors)])
    layer = Image.fromarray((np.nan_to_num(shares).clip(0, 1) * 255).astype(np.uint8))
    layer.putpalette(ramp.astype(np.uint8).tobytes())
    layer = layer.convert("RGBA")
    layer.putalpha(Image.fromarray(~np.isnan(shares) * np.uint8(255 * opacity)))
    return layer


def mean_over_patches(view: View, centres: Floats, patch_px: float, values: Floats) -> Floats:
    """At each pixel, the mean value of the patches that cover it, or NaN.

    `centres` is (sequences, length, 2), and `values` has one number a sequence.
    """
    weights = np.repeat(values, centres.shape[1])
    flat = centres.reshape(-1, 2)
    low = np.floor(view.pixels(flat - patch_px / 2)).clip(0, view.size).astype(int)
    high = np.ceil(view.pixels(flat + patch_px / 2)).clip(0, view.size).astype(int)

    def painted(amounts: Floats) -> Floats:
        steps = np.zeros((view.size[1] + 1, view.size[0] + 1))
        for row, col, sign in ((low, low, 1), (low, high, -1), (high, low, -1), (high, high, 1)):
            np.add.at(steps, (row[:, 1], col[:, 0]), sign * amounts)
        return steps.cumsum(axis=0).cumsum(axis=1)[:-1, :-1]

    counts = painted(np.ones(len(flat)))
    return np.where(counts > 0, painted(weights) / np.maximum(counts, 1), np.nan)


def with_scale_bar(picture: Image.Image, mpp: float) -> Image.Image:
    """Draw a bar of a round length into the lower left corner."""
    most_um = picture.width * mpp / 4
    decade = 10 ** math.floor(math.log10(most_um))
    length_um = max(step * decade for step in SCALE_BAR_STEPS if step * decade <= most_um)
    label = f"{length_um / 1000:g} mm" if length_um >= 1000 else f"{length_um:g} um"
    pen, bottom, right = ImageDraw.Draw(picture), picture.height - 8, 8 + length_um / mpp
    pen.rectangle((4, bottom - 22, max(right, 62) + 4, bottom + 4), "white")
    pen.rectangle((8, bottom - 3, right, bottom), "black")
    pen.text((8, bottom - 21), label, "black", font_size=14)
    return picture
