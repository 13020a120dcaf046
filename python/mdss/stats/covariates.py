"""A variable of a cohort, an amount or a category, with its missing values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mdss.arrays import Floats, Mask


@dataclass(frozen=True)
class Covariate:
    name: str
    values: Floats  # NaN where missing; for a category, positions in `levels`
    levels: tuple[str, ...] = ()  # in alphabetical order; the first one present is the reference

    @classmethod
    def of(cls, name: str, values: Sequence[float | str | None]) -> "Covariate":
        levels = sorted({value for value in values if isinstance(value, str)}, key=str.casefold)
        position = {level: at for at, level in enumerate(levels)}
        numbers = [position[value] if isinstance(value, str) else value for value in values]
        return cls(name, np.array(numbers, float), tuple(levels))

    @property
    def known(self) -> Mask:
        return ~np.isnan(self.values)

    def take(self, rows: Mask) -> "Covariate":
        return Covariate(self.name, self.values[rows], self.levels)

    def present_levels(self) -> list[str]:
        return [self.levels[int(at)] for at in np.unique(self.values[self.known]) if self.levels]

    def columns(self) -> Floats:
        """A model's columns: the amount, or an indicator of each level but the reference."""
        if not self.levels:
            return self.values[:, None]
        indicators: Floats = np.equal.outer(self.values, np.unique(self.values)[1:]).astype(float)
        return indicators
