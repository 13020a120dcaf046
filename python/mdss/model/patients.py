"""What the model is given about a patient."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mdss.arrays import Rgb
from mdss.sampling.sampled import SampledSlide


@dataclass(frozen=True)
class Patient:
    id: str
    slides: Sequence[SampledSlide]
    label: bool | None = None  # True for distant metastatic recurrence
    site: str = ""

    @property
    def sequence_count(self) -> int:
        return sum(len(slide) for slide in self.slides)

    def patches(self, sequence: int) -> Rgb:
        """One sequence, counted through the slides in their order."""
        for slide in self.slides:
            if sequence < len(slide):
                return np.asarray(slide.patches(np.array([sequence]))[0])
            sequence -= len(slide)
        raise IndexError(sequence)
