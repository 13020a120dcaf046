"""From colours to the optical density of each stain."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mdss.arrays import Floats, Rgb
from mdss.jit import kernel
from mdss.settings.detection import DetectionSettings
from mdss.watershed.images import TOP_LEVEL, Levels


@dataclass(frozen=True)
class Stains:
    """Each density is a sum over the three channels, so a (3, 256) table of terms gives it.

    The detection image is kept in 16 bits, where `density = lowest + step * level`. A step is about
    0.0001, far below what one grey value of the slide is worth, and the filters run twice as fast.
    """

    hematoxylin: Floats
    eosin: Floats
    detection: Floats  # in levels
    lowest: float
    step: float

    @classmethod
    def from_settings(cls, settings: DetectionSettings) -> Self:
        background = np.array(settings.background)[:, None]
        density = np.maximum(0, -np.log10(np.maximum(np.arange(256), 1) / background))
        vectors = np.array(
            [settings.hematoxylin, settings.eosin, np.cross(settings.hematoxylin, settings.eosin)]
        )
        unmixing = np.linalg.inv(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
        hematoxylin, eosin = density * unmixing[:, :1], density * unmixing[:, 1:2]
        terms = hematoxylin if settings.image == "hematoxylin" else density
        least = terms.min(axis=1, keepdims=True)
        step = float(np.ptp(terms, axis=1).sum() / (TOP_LEVEL - 1)) or 1.0
        levels = ((terms - least) / step).astype(np.float32)
        return cls(hematoxylin, eosin, levels, float(least.sum()), step)

    def level(self, density: float) -> float:
        return (density - self.lowest) / self.step

    def detection_image(self, rgb: Rgb) -> Levels:
        image = np.zeros((rgb.shape[0] + 2, rgb.shape[1] + 2), np.uint16)
        _look_up_levels(rgb, self.detection, image)
        return image


@kernel
def _look_up_levels(rgb: Rgb, terms: Floats, image: Levels) -> None:
    red, green, blue = terms[0], terms[1], terms[2]
    for y in range(rgb.shape[0]):
        colours, row = rgb[y].ravel(), image[y + 1, 1:-1]
        for x in range(len(row)):
            level = red[colours[3 * x]] + green[colours[3 * x + 1]] + blue[colours[3 * x + 2]]
            row[x] = np.int32(level + np.float32(0.5))
