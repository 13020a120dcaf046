"""What the model is given about a patient."""

from collections.abc import Sequence
from dataclasses import dataclass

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
