"""What every reader provides: the levels of one scanned image."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mdss.arrays import Rgb

WHITE = 255
# PNG, JPEG and a TIFF's compressed strip can only be decoded whole, at up to 4 bytes a pixel.
MAX_DECODED_PIXELS = 300_000_000

Box = tuple[int, int, int, int]  # x, y, width, height


class Level(ABC):
    """One resolution of an image. Safe to read from threads, and after a fork."""

    width: int
    height: int

    @abstractmethod
    def fill(self, out: Rgb, x: int, y: int) -> list[Box]:
        """Copy the pixels from (x, y) on into `out`, which fits inside the level.

        Returns the boxes of the level that could not be decoded, and leaves them as they were.
        """

    @abstractmethod
    def close(self) -> None:
        """Give back memory and handles."""


@dataclass(frozen=True)
class Scan:
    """One scanned image of a file. The levels run from the finest to the coarsest."""

    levels: Sequence[Level]
    mpp: tuple[float, float] | None = None  # across and down, as the file states it
    origin: tuple[int, int] = (0, 0)
    opened_by_openslide: bool = False
    series: int | None = None  # its place among all that the file lists, as Bio-Formats counts


def downsample_of(level: Level, base: Level) -> float:
    """Scanners round a level's size, so a whole factor that explains the size is the true one."""
    ratio = (base.width / level.width + base.height / level.height) / 2
    whole = max(1, round(ratio))
    misfit = max(abs(base.width / whole - level.width), abs(base.height / whole - level.height))
    return float(whole) if misfit <= 1 else ratio


def blank(width: int, height: int) -> Rgb:
    return np.broadcast_to(np.uint8(WHITE), (height, width, 3))


def paste(out: Rgb, x: int, y: int, piece: Rgb, piece_x: int, piece_y: int) -> None:
    """Copy what two overlapping arrays share, given the top left corner of each."""
    target = out[max(piece_y - y, 0) :, max(piece_x - x, 0) :]
    source = piece[max(y - piece_y, 0) :, max(x - piece_x, 0) :]
    height, width = min(len(target), len(source)), min(target.shape[1], source.shape[1])
    target[:height, :width] = source[:height, :width]


def over_white(rgba: Rgb) -> Rgb:
    """Show what is transparent as glass."""
    colour, alpha = rgba[..., :-1], rgba[..., -1:]
    if alpha.min() == WHITE:
        return colour
    ink = (WHITE - colour).astype(np.uint16) * alpha
    return np.asarray(WHITE - (ink + WHITE // 2) // WHITE, np.uint8)
