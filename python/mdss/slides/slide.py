"""One scanned image, read by its pixels or by micrometres."""

import math
from itertools import product
from pathlib import Path
from typing import Self

import numpy as np

from mdss.arrays import Rgb
from mdss.errors import SlideError
from mdss.slides.levels import WHITE, Box, Scan, blank, downsample_of, paste

MAX_LOST_SHARE = 0.1
# A level that is this little coarser than the pixels asked for still serves, as in QuPath.
LEVEL_SLACK = 1.01
# `read` takes a level in squares of this side, however much is asked for.
BLOCK_PX = 1024


class Slide:
    """Coordinates start at the corner of the scanned area, as QuPath's do.

    Reads are safe from threads and after a fork. What lies outside the image, is transparent or
    cannot be decoded is white.
    """

    def __init__(self, path: Path, image: int, scan: Scan, mpp: float) -> None:
        self.path, self.image, self.mpp = path, image, mpp
        self.origin, self.opened_by_openslide = scan.origin, scan.opened_by_openslide
        self.series = scan.series
        self._levels = scan.levels
        base = scan.levels[0]
        self.width, self.height = base.width, base.height
        self.downsamples = tuple(downsample_of(level, base) for level in scan.levels)
        self._lost: set[Box] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for level in self._levels:
            level.close()

    @property
    def lost_boxes(self) -> list[Box]:
        """The corrupt tiles met so far, as x, y, width and height."""
        return sorted(self._lost)

    @property
    def lost_share(self) -> float:
        """The share of the image that those tiles cover."""
        return sum(box[2] * box[3] for box in self.lost_boxes) / (self.width * self.height)

    def require_intact(self, area_px: float | None = None) -> None:
        """Fail if corrupt tiles took too much of the image, or of the area that was analysed."""
        share = self.lost_share * (self.width * self.height / area_px if area_px else 1)
        if share > MAX_LOST_SHARE:
            raise SlideError(
                f"{self.path}: corrupt tiles cover over {MAX_LOST_SHARE:.0%} of the "
                f"{'tissue' if area_px else 'image'}; copy or scan the slide again"
            )

    def level_for(self, downsample: float) -> int:
        """The coarsest level that is at least this fine."""
        limit = max(1, downsample * LEVEL_SLACK)
        return max(level for level, own in enumerate(self.downsamples) if own <= limit)

    def read_level(self, level: int, x: int, y: int, width: int, height: int) -> Rgb:
        """A box of one level, in that level's pixels."""
        out = np.empty((height, width, 3), np.uint8)
        source = self._levels[level]
        left, top = max(x, 0), max(y, 0)
        right, bottom = min(x + width, source.width), min(y + height, source.height)
        if (right - left, bottom - top) != (width, height):
            out.fill(WHITE)
        if left < right and top < bottom:
            for box in source.fill(out[top - y : bottom - y, left - x : right - x], left, top):
                paste(out, x, y, self._replacement(level, box), box[0], box[1])
        return out

    def _replacement(self, level: int, lost: Box) -> Rgb:
        x, y, width, height = lost
        if level == 0:
            self._lost.add(lost)
            self.require_intact()
            return blank(width, height)
        # A coarse tile covers much tissue, all of which the finer level still holds.
        scale = self.downsamples[level] / self.downsamples[level - 1]
        return self._resampled(level - 1, x * scale, y * scale, width, height, scale=scale)

    def read(self, x: float, y: float, width: int, height: int, mpp: float) -> Rgb:
        """`width` by `height` pixels of size `mpp`, each the mean of the area that it covers.

        The top left corner, (x, y), is in full-resolution pixels.
        """
        level = self.level_for(mpp / self.mpp)
        own = self.downsamples[level]
        return self._resampled(level, x / own, y / own, width, height, scale=mpp / self.mpp / own)

    def _resampled(
        self, level: int, x: float, y: float, width: int, height: int, *, scale: float
    ) -> Rgb:
        if math.isclose(scale, 1) and x == int(x) and y == int(y):
            return self.read_level(level, int(x), int(y), width, height)

        from mdss.slides.filters import average_areas  # so that opening a slide needs no numba

        out = np.empty((height, width, 3), np.uint8)
        step = max(1, int(BLOCK_PX / scale))
        for row, column in product(range(0, height, step), range(0, width, step)):
            rows, columns = min(step, height - row), min(step, width - column)
            left, top = x + column * scale, y + row * scale
            x0, y0 = math.floor(left), math.floor(top)
            x1, y1 = math.ceil(left + columns * scale), math.ceil(top + rows * scale)
            source = self.read_level(level, x0, y0, x1 - x0, y1 - y0)
            block = average_areas(source, float(left - x0), float(top - y0), scale, columns, rows)
            paste(out, 0, 0, block, column, row)
        return out
