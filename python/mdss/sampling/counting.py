"""Counts over boxes of the lattice, in constant time a box."""

import numpy as np

from mdss.arrays import Ints, Mask
from mdss.cells.classes import IMMUNE, OTHER, TUMOR
from mdss.cells.table import Cells
from mdss.sampling.grid import Grid


class SummedArea:
    """A summed-area table. Its sums may wrap around, which leaves a box's count exact."""

    def __init__(self, counts: Ints) -> None:
        self._sums = np.zeros(np.add(counts.shape, 1), np.uint32)
        for row, values in enumerate(counts):
            self._sums[row + 1, 1:] = self._sums[row, 1:] + values.cumsum(dtype=np.uint32)

    def count(self, corners: Ints, size: int) -> Ints:
        """The totals of squares of `size` steps, given their top left corners as x, y."""
        left, top = corners.T
        right, bottom, sums = left + size, top + size, self._sums
        total = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
        return np.asarray(total, np.int64)


class Content:
    """How much white, and how many cells, any square of a slide holds."""

    def __init__(self, grid: Grid, white_pixels: Ints, cells: Cells) -> None:
        self.white_pixels = SummedArea(white_pixels)
        row, col = grid.squares(cells.x, cells.y)

        def summed(which: Mask) -> SummedArea:
            counts = np.zeros(white_pixels.shape, np.uint32)
            np.add.at(counts, (row[which], col[which]), np.uint32(1))
            return SummedArea(counts)

        self.tumor_or_immune = summed((cells.classes == TUMOR) | (cells.classes == IMMUNE))
        self.other = summed(cells.classes == OTHER)
