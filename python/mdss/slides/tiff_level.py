"""A level of a TIFF, decoded straight from its tiles or strips.

This is several times faster than OpenSlide's `read_region`, which paints each tile through Cairo.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG, TIFF, TiffFrame, TiffPage

from mdss.arrays import Rgb
from mdss.errors import SlideError
from mdss.slides.levels import MAX_DECODED_PIXELS, Box, Level, blank, over_white, paste

# Uncompressed pixels can be cut anywhere, however the file groups them.
RAW_STRIP_ROWS = 16
# Readers sweep a slide in rows of blocks. The cache spans such a row, so nothing is decoded twice.
CACHED_TILE_ROWS = 3
CACHED_STRIP_PIXEL_ROWS = 2560
# A miss costs one tile at a block's rim, but a strip of the slide's whole width.
MAX_CACHED_TILE_PIXELS = 32_000_000
MAX_CACHED_STRIP_PIXELS = 150_000_000
END_OF_JPEG = b"\xff\xd9"


class TiffLevel(Level):
    """`pages` is one page, or three that hold red, green and blue."""

    def __init__(self, path: Path, pages: Sequence[TiffPage | TiffFrame]) -> None:
        self._path = path
        page = pages[0].keyframe
        assert page is not None
        self._page = page
        self.width, self.height = page.imagewidth, page.imagelength
        self._tile_width = page.tilewidth or self.width
        self._tile_height = page.tilelength or min(page.rowsperstrip, self.height)
        self._offsets = np.concatenate([np.array(each.dataoffsets, np.int64) for each in pages])
        self._sizes = np.concatenate([np.array(each.databytecounts, np.int64) for each in pages])
        self._tables = [each.jpegtables for each in pages]
        separate = page.planarconfig == PLANARCONFIG.SEPARATE
        self._planes = len(pages) * (page.samplesperpixel if separate else 1)
        self._raw = page.is_final and not page.is_tiled and self._planes == 1
        if self._raw:
            self._cut_into_strips()
        self._columns = math.ceil(self.width / self._tile_width)
        self._tiles = self._columns * math.ceil(self.height / self._tile_height)
        self._check()
        self._decode = page.decode
        self._colours = page.colormap if page.photometric == PHOTOMETRIC.PALETTE else None
        self._cached_tile = lru_cache(self._cache_size())(self._tile)

    def fill(self, out: Rgb, x: int, y: int) -> list[Box]:
        height, width = out.shape[:2]
        across, down = self._tile_width, self._tile_height
        lost = []
        for top, left in product(
            range(y - y % down, y + height, down), range(x - x % across, x + width, across)
        ):
            used_up = x <= left <= x + width - across and y <= top <= y + height - down
            index = top // down * self._columns + left // across
            tile = self._tile(index) if used_up else self._cached_tile(index)
            size = min(across, self.width - left), min(down, self.height - top)
            if tile is None or tile.shape[1] < size[0] or tile.shape[0] < size[1]:
                lost.append((left, top, *size))
            else:
                paste(out, x, y, tile, left, top)
        return lost

    def close(self) -> None:
        self._cached_tile.cache_clear()

    def _cut_into_strips(self) -> None:
        row_bytes = self._page.nbytes // self.height
        tops = np.arange(0, self.height, RAW_STRIP_ROWS)
        self._offsets = self._offsets[0] + tops * row_bytes
        self._sizes = np.minimum(RAW_STRIP_ROWS, self.height - tops) * row_bytes
        self._tile_height = RAW_STRIP_ROWS

    def _check(self) -> None:
        page = self._page
        if str(page.dtype) not in ("uint8", "uint16") or page.photometric == PHOTOMETRIC.SEPARATED:
            raise SlideError(f"{self._path}: its pixels are not 8- or 16-bit RGB")
        if page.compression not in TIFF.DECOMPRESSORS:
            raise SlideError(f"{self._path}: its compression, {page.compression}, is not supported")
        if self._tile_width * self._tile_height > MAX_DECODED_PIXELS:
            raise SlideError(
                f"{self._path}: over {MAX_DECODED_PIXELS:,} pixels are compressed in one piece; "
                "save it as a tiled TIFF"
            )
        listed = min(len(self._offsets), len(self._sizes)) >= self._tiles * self._planes
        if not listed or (self._offsets + self._sizes).max() > self._path.stat().st_size:
            raise SlideError(f"{self._path}: the file is truncated; copy it again")

    def _cache_size(self) -> int:
        if self._page.is_tiled:
            wanted, limit = CACHED_TILE_ROWS * self._columns + 32, MAX_CACHED_TILE_PIXELS
        else:
            wanted = math.ceil(CACHED_STRIP_PIXEL_ROWS / self._tile_height) + 1
            limit = MAX_CACHED_STRIP_PIXELS
        return max(1, min(wanted, limit // (self._tile_width * self._tile_height)))

    def _tile(self, index: int) -> Rgb | None:
        """None if it is corrupt."""
        if not self._sizes[index]:  # never scanned
            return blank(self._tile_width, self._tile_height)
        try:
            planes = [self._samples(index + plane * self._tiles) for plane in range(self._planes)]
        except (RuntimeError, ValueError):  # imagecodecs' errors, and tifffile's
            return None
        except OSError as error:
            raise SlideError(f"{self._path}: cannot be read ({error.strerror})") from error
        return self._as_rgb(planes[0] if len(planes) == 1 else np.concatenate(planes, axis=2))

    def _samples(self, index: int) -> NDArray[Any]:
        # Opening costs little beside decoding, and leaves no handle for threads or forks to share.
        with self._path.open("rb", buffering=0) as file:
            file.seek(self._offsets[index])
            data = file.read(self._sizes[index])
        page = self._page
        if self._raw:
            stored = np.dtype(page.dtype).newbyteorder(page.parent.byteorder)
            return np.frombuffer(data, stored).reshape(-1, self.width, page.samplesperpixel)
        if page.compression == COMPRESSION.JPEG and data.rfind(END_OF_JPEG) < 0:
            raise ValueError("the decoder would make up the rest of this tile")
        owner, place = divmod(index, len(self._offsets) // len(self._tables))
        samples = self._decode(data, place, jpegtables=self._tables[owner])[0]
        assert samples is not None
        return np.asarray(samples[0])

    def _as_rgb(self, samples: NDArray[Any]) -> Rgb:
        if self._colours is not None:
            samples = self._colours.T[samples[..., 0]]
        if samples.dtype != np.uint8:
            samples = (samples >> 8).astype(np.uint8)
        if samples.shape[2] in (2, 4):
            samples = over_white(samples)
        return samples[..., :3]  # grey has one channel, which pasting repeats
