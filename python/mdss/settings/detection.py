"""Watershed cell detection, for both engines."""

import math
from typing import Literal, Self

from pydantic import model_validator

from mdss.settings.base import Section, setting

WHOLE_DOWNSAMPLE_TOLERANCE = 0.02
# Stains closer than this cannot be told apart: unmixing them would only amplify noise.
LEAST_STAIN_ANGLE_DEGREES = 1.0


class DetectionSettings(Section):
    image: Literal["hematoxylin", "optical density sum"] = setting(
        "hematoxylin", "QuPath", "The image in which nuclei are sought"
    )
    pixel_size_um: float = setting(0.5, "QuPath", "Pixel size of the working image", ge=0, le=4)
    round_downsample: bool = setting(
        True, "mdss", "Round a downsample that is within 2% of a whole number"
    )
    background_radius_um: float = setting(
        8.0, "QuPath", "Radius of the background estimate; 0 subtracts nothing", ge=0, le=100
    )
    background_by_reconstruction: bool = setting(
        True, "QuPath", "Estimate the background by reconstruction, not by a plain opening"
    )
    median_radius_um: float = setting(0.0, "QuPath", "Radius of a median filter", ge=0, le=10)
    sigma_um: float = setting(1.5, "QuPath", "Gaussian blur before the Laplacian", gt=0, le=10)
    min_area_um2: float = setting(10.0, "QuPath", "Smallest nucleus", ge=0)
    max_area_um2: float = setting(400.0, "QuPath", "Largest nucleus", gt=0)
    threshold: float = setting(0.1, "QuPath", "Least mean optical density of a nucleus", ge=0)
    max_background: float = setting(
        2.0, "QuPath", "Background density above which nothing is detected; 0 is off", ge=0
    )
    split_by_shape: bool = setting(True, "QuPath", "Split merged nuclei at their waists")
    cell_expansion_um: float = setting(
        5.0, "QuPath", "How far a cell reaches beyond its nucleus", ge=0, le=50
    )
    smooth_boundaries: bool = setting(True, "QuPath", "Smooth and simplify the outlines")
    hematoxylin: tuple[float, float, float] = setting(
        (0.65, 0.70, 0.29), "QuPath", "Stain vector of hematoxylin"
    )
    eosin: tuple[float, float, float] = setting(
        (0.2159, 0.8012, 0.5581), "QuPath", "Stain vector of eosin"
    )
    background: tuple[float, float, float] = setting(
        (255.0, 255.0, 255.0), "QuPath", "The colour that has optical density 0"
    )

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.min_area_um2 >= self.max_area_um2:
            raise ValueError("min_area_um2 must be less than max_area_um2")
        if not all(0 < value <= 255 for value in self.background):
            raise ValueError("each value of background must be above 0 and at most 255")
        dot = sum(h * e for h, e in zip(self.hematoxylin, self.eosin, strict=True))
        lengths = math.hypot(*self.hematoxylin) * math.hypot(*self.eosin)
        if abs(dot) >= lengths * math.cos(math.radians(LEAST_STAIN_ANGLE_DEGREES)):
            raise ValueError("hematoxylin and eosin must be non-zero and not parallel")
        return self

    def downsample(self, mpp: float) -> float:
        """Slide pixels per working pixel."""
        exact = max(1.0, self.pixel_size_um / mpp)
        whole = round(exact)
        if self.round_downsample and abs(exact - whole) <= WHOLE_DOWNSAMPLE_TOLERANCE * whole:
            return float(whole)
        return exact
