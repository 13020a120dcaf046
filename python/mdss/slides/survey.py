"""A first look at a slide: where its tissue is, and how much of that can be trusted."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mdss.arrays import Mask, Rgb
from mdss.files import replacing, require_format
from mdss.settings.slides import QualitySettings, TissueSettings
from mdss.slides.filters import dilate, keep_pieces
from mdss.slides.masks import mask_to_region
from mdss.slides.slide import Slide

FORMAT = 1
SURVEY_MPP = 8.0
ARTEFACTS = ("melanin", "blur", "fold", "ink")


@dataclass(frozen=True)
class Survey:
    size: tuple[int, int]
    downsample: float
    thumbnail: Rgb
    tissue: Mask
    artefacts: dict[str, Mask]
    glass: float
    shares: dict[str, float]
    exclusion: str | None

    def tissue_region(self) -> BaseGeometry:
        return self._region(self.tissue)

    def artefact_region(self) -> BaseGeometry:
        return self._region(np.logical_or.reduce(list(self.artefacts.values())))

    def _region(self, mask: Mask) -> BaseGeometry:
        return mask_to_region(mask, self.downsample) & shapely.box(0, 0, *self.size)

    def save(self, path: Path) -> None:
        facts = [self.size, self.downsample, self.glass, self.shares, self.exclusion]
        with replacing(path) as partial, partial.open("wb") as file:
            np.savez(
                file,
                format=FORMAT,
                facts=msgspec.json.encode(facts),
                thumbnail=self.thumbnail,
                tissue=self.tissue,
                **self.artefacts,
            )

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as saved:
            require_format(path, saved.get("format"), FORMAT)
            size, downsample, glass, shares, exclusion = msgspec.json.decode(saved["facts"].item())
            artefacts = {name: saved[name] for name in ARTEFACTS}
            return cls(
                tuple(size),
                downsample,
                saved["thumbnail"],
                saved["tissue"],
                artefacts,
                glass,
                shares,
                exclusion,
            )


def survey_slide(
    slide: Slide, tissue: TissueSettings, quality: QualitySettings, *, workers: int = 1
) -> Survey:
    downsample = round(SURVEY_MPP / slide.mpp)
    mpp = downsample * slide.mpp
    thumbnail = slide.read(
        0, 0, math.ceil(slide.width / downsample), math.ceil(slide.height / downsample), mpp
    )
    red, green, blue = np.moveaxis(thumbnail, 2, 0)
    mask = (green < 215) & (np.maximum(red, blue).astype(np.int16) - green > 8)
    mask = dilate(keep_pieces(mask, tissue.min_area_um2 / mpp**2), 2)
    mask = ~keep_pieces(~mask, min(tissue.max_hole_um2 / mpp**2, mask.size / 2))
    glass = float(np.median(green[~mask])) if (~mask).any() else 255.0
    artefacts = {name: np.zeros_like(mask) for name in ARTEFACTS}
    exclusion = None if mask.any() else "no tissue was found"
    return Survey(
        (slide.width, slide.height),
        downsample,
        thumbnail,
        mask,
        artefacts,
        max(glass, 200.0),
        dict.fromkeys(ARTEFACTS, 0.0),
        exclusion,
    )
