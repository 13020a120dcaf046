"""Where tiles and patches can lie. Lengths are whole steps of a lattice set in micrometres."""

import math
from dataclasses import dataclass

import numpy as np

from mdss.arrays import Floats, Ints
from mdss.settings.sampling import STEPS_PER_PATCH, SamplingSettings


@dataclass(frozen=True)
class Grid:
    """The lattice of one slide. Names that end in `_px` are in the slide's own pixels."""

    width: int
    height: int
    mpp: float
    settings: SamplingSettings

    @property
    def patch_px(self) -> float:
        return self.settings.patch_um / self.mpp

    @property
    def step_px(self) -> float:
        return self.patch_px / STEPS_PER_PATCH

    @property
    def tile_px(self) -> float:
        return self.patch_px * self.settings.tile_patches

    @property
    def tile_steps(self) -> int:
        return STEPS_PER_PATCH * self.settings.tile_patches

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns of tiles. The last of each may reach past the slide."""
        return math.ceil(self.height / self.tile_px), math.ceil(self.width / self.tile_px)

    def squares(self, x: Floats, y: Floats) -> tuple[Ints, Ints]:
        """Row and column of the lattice square under each point."""
        rows, cols = (count * self.tile_steps for count in self.shape)
        return (
            np.clip(y / self.step_px, 0, rows - 1).astype(np.int64),
            np.clip(x / self.step_px, 0, cols - 1).astype(np.int64),
        )

    def tile_numbers(self, x: Floats, y: Floats) -> Ints:
        """The tile under each point, numbered row by row."""
        row, col = self.squares(x, y)
        return row // self.tile_steps * self.shape[1] + col // self.tile_steps
