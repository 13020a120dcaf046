"""The formats that only OpenSlide understands."""

import os
from itertools import product
from pathlib import Path

import numpy as np
from openslide import OpenSlide, OpenSlideError

from mdss.arrays import Rgb
from mdss.slides.levels import Box, Level, Scan, over_white, paste

# After an error a read is repeated in squares of this size, to lose no more than a tile or so.
SALVAGE_PX = 256


def openslide_scan(path: Path) -> Scan:
    handle = _Handle(path)
    slide = handle.get()
    stated = slide.properties
    bounds = [stated.get(f"openslide.bounds-{part}") for part in ("x", "y", "width", "height")]
    x, y, width, height = (
        (0, 0, *slide.dimensions) if None in bounds else map(int, map(str, bounds))
    )
    levels = [
        _OpenSlideLevel(handle, index, (x, y, width, height)) for index in range(slide.level_count)
    ]
    across, down = (float(stated.get(f"openslide.mpp-{axis}", 0)) for axis in "xy")
    return Scan(levels, (across, down or across) if across else None, (x, y), True)


class _Handle:
    """OpenSlide's handle, opened anew in each process, and after an error, which spoils it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._by_process: dict[int, OpenSlide] = {}

    def get(self) -> OpenSlide:
        slide = self._by_process.get(os.getpid())
        if slide is None:
            slide = self._by_process[os.getpid()] = OpenSlide(self.path)
        return slide

    def drop(self) -> None:
        """It closes itself once the threads that are still reading from it let go."""
        self._by_process.pop(os.getpid(), None)


class _OpenSlideLevel(Level):
    def __init__(self, handle: _Handle, index: int, bounds: Box) -> None:
        self._handle, self._index = handle, index
        self._left, self._top, width, height = bounds
        self._downsample = handle.get().level_downsamples[index]
        self.width = max(1, round(width / self._downsample))
        self.height = max(1, round(height / self._downsample))

    def fill(self, out: Rgb, x: int, y: int) -> list[Box]:
        try:
            out[:] = self._read(self._handle.get(), (x, y, out.shape[1], out.shape[0]))
        except OpenSlideError:
            self._handle.drop()
            return self._salvage(out, x, y)
        return []

    def close(self) -> None:
        self._handle.drop()

    def _read(self, slide: OpenSlide, box: Box) -> Rgb:
        x, y, width, height = box
        corner = self._left + round(x * self._downsample), self._top + round(y * self._downsample)
        region = slide.read_region(corner, self._index, (width, height))
        if region.getchannel("A").getextrema()[0] == 255:
            return np.asarray(region.convert("RGB"))  # far quicker to copy than a view of RGBA
        return over_white(np.asarray(region))

    def _salvage(self, out: Rgb, x: int, y: int) -> list[Box]:
        # A handle of its own, so that another thread's error is not taken for a loss here.
        slide = OpenSlide(self._handle.path)
        lost = []
        for top, left in product(
            range(y - y % SALVAGE_PX, y + out.shape[0], SALVAGE_PX),
            range(x - x % SALVAGE_PX, x + out.shape[1], SALVAGE_PX),
        ):
            box = left, top, min(SALVAGE_PX, self.width - left), min(SALVAGE_PX, self.height - top)
            try:
                paste(out, x, y, self._read(slide, box), left, top)
            except OpenSlideError:
                lost.append(box)
                slide = OpenSlide(self._handle.path)
        return lost
