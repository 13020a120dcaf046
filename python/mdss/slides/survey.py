"""A first look at a slide: where its tissue is, and how much of that can be trusted."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from mdss.arrays import Mask, Rgb
from mdss.files import replacing, require_format
from mdss.settings.slides import QualitySettings, TissueSettings
from mdss.slides import artefacts as find
from mdss.slides.colours import Colour, Colours
from mdss.slides.filters import count
from mdss.slides.masks import mask_to_region
from mdss.slides.overview import Overview
from mdss.slides.slide import Slide
from mdss.slides.tissue import join_tissue

FORMAT = 1
ARTEFACTS = {
    "melanin": "under melanin or another brown pigment",
    "blur": "out of focus (blur)",
    "fold": "folded",
    "ink": "under pen or ink",
}
TISSUE_COLOURS = (Colour.PURPLE, Colour.PINK, Colour.BLUISH, Colour.RED, Colour.BROWN)
# Enough to straighten a staircase of pixels, and less than the pixel added around the tissue.
OUTLINE_TOLERANCE_PX = 0.9
OVERRULE = "to keep it, list it under `include` in project.toml, or pass --ignore-quality"


@dataclass(frozen=True)
class Survey:
    """The masks share the thumbnail's grid. Artefacts do not overlap; only ink lies on glass."""

    size: tuple[int, int]  # the slide's width and height
    downsample: float  # slide pixels a mask pixel
    glass: float  # the mean of its red, green and blue
    exclusion: str | None
    thumbnail: Rgb
    tissue: Mask
    artefacts: dict[str, Mask]

    @property
    def shares(self) -> dict[str, float]:
        """The share of the tissue that each artefact takes."""
        return _shares(self.tissue, self.artefacts)

    def tissue_region(self) -> BaseGeometry:
        """Artefacts included."""
        return self._region(self.tissue)

    def artefact_region(self) -> BaseGeometry:
        return self._region(np.logical_or.reduce(list(self.artefacts.values())))

    def _region(self, mask: Mask) -> BaseGeometry:
        # Carried past the image's edge and then cut, so that simplifying leaves that edge whole.
        outline = mask_to_region(np.pad(mask, 2, mode="edge"), 1).simplify(OUTLINE_TOLERANCE_PX)
        region = shapely.transform(outline, lambda points: (points - 2) * self.downsample)
        parts = shapely.get_parts(shapely.make_valid(region) & shapely.box(0, 0, *self.size))
        return shapely.MultiPolygon([part for part in parts if part.area])

    def save(self, path: Path) -> None:
        facts = msgspec.json.encode([self.size, self.downsample, self.glass, self.exclusion])
        masks = np.packbits([self.tissue, *(self.artefacts[name] for name in ARTEFACTS)], axis=0)
        arrays: dict[str, Any] = {"thumbnail": self.thumbnail, "masks": masks}
        with replacing(path) as partial, partial.open("wb") as file:
            np.savez(file, format=FORMAT, facts=facts, **arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as saved:
            require_format(path, saved.get("format"), FORMAT)
            size, downsample, glass, exclusion = msgspec.json.decode(saved["facts"].item())
            tissue, *masks = np.unpackbits(saved["masks"], axis=0, count=5).view(np.bool_)
            artefacts = dict(zip(ARTEFACTS, masks, strict=True))
            thumbnail = saved["thumbnail"]
        return cls(tuple(size), downsample, glass, exclusion, thumbnail, tissue, artefacts)


def survey_slide(
    slide: Slide, tissue: TissueSettings, quality: QualitySettings, *, workers: int = 1
) -> Survey:
    overview = Overview(slide, workers)
    colours = Colours(overview.thumbnail, tissue.min_density)
    if quality.enabled:
        mask, artefacts, fault = _inspect(overview, colours, tissue, quality)
    else:
        mask = _tissue(colours.where(*TISSUE_COLOURS), colours, overview.mpp, tissue)
        artefacts, fault = _no_artefacts(mask), None
    exclusion = f"{fault}; {OVERRULE}" if fault else None if mask.any() else "no tissue was found"
    size, glass = (slide.width, slide.height), float(colours.glass.mean())
    return Survey(size, overview.downsample, glass, exclusion, overview.thumbnail, mask, artefacts)


def _inspect(
    overview: Overview, colours: Colours, settings: TissueSettings, quality: QualitySettings
) -> tuple[Mask, dict[str, Mask], str | None]:
    """The tissue, its artefacts, and the reason to exclude the slide, if there is one."""
    mpp = overview.mpp
    marked = ~colours.where(Colour.GLASS)
    candidates = _tissue(marked, colours, mpp, settings)
    overview.measure_detail(candidates)
    sharp = find.in_focus(overview)
    melanin = find.find_melanin(colours, overview)
    if stain := find.other_stain(colours, marked & candidates, melanin, sharp):
        # Artefacts are told by how they differ from H&E, so here they would mean nothing.
        return candidates, _no_artefacts(candidates), f"not H&E: {stain}"
    ink = find.find_ink(colours, sharp, mpp) & ~melanin
    stained = (colours.where(*TISSUE_COLOURS) | melanin) & ~ink
    tissue = _tissue(stained, colours, mpp, settings)
    tissue = tissue & ~ink | find.under_ink(ink, tissue, sharp, mpp)
    melanin &= tissue
    fold = find.find_folds(colours, stained & ~melanin, mpp) & tissue & ~(melanin | ink)
    blur = find.find_blur(sharp, stained, mpp) & tissue & ~(melanin | ink | fold)
    artefacts = {"melanin": melanin, "blur": blur, "fold": fold, "ink": ink}
    return tissue, artefacts, _past_limit(_shares(tissue, artefacts), quality)


def _tissue(stained: Mask, colours: Colours, mpp: float, settings: TissueSettings) -> Mask:
    return join_tissue(stained, mpp, settings) & ~colours.unscanned


def _no_artefacts(tissue: Mask) -> dict[str, Mask]:
    return {name: np.zeros_like(tissue) for name in ARTEFACTS}


def _shares(tissue: Mask, artefacts: dict[str, Mask]) -> dict[str, float]:
    return {name: count(mask & tissue) / max(1, count(tissue)) for name, mask in artefacts.items()}


def _past_limit(shares: dict[str, float], quality: QualitySettings) -> str | None:
    for share, limit, state in (
        (shares["melanin"], quality.max_melanin_share, ARTEFACTS["melanin"]),
        (shares["blur"], quality.max_blur_share, ARTEFACTS["blur"]),
        (shares["fold"], quality.max_fold_share, ARTEFACTS["fold"]),
        (shares["ink"], quality.max_ink_share, ARTEFACTS["ink"]),
        (min(1.0, sum(shares.values())), quality.max_artefact_share, "under artefacts"),
    ):
        if share > limit:
            return f"{share:.0%} of the tissue is {state}, past the limit of {limit:.0%}"
    return None
