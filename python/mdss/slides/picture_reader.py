"""PNG and JPEG, which are decoded whole, on the first read."""

import threading
from pathlib import Path

import numpy as np
from PIL import Image, JpegImagePlugin, PngImagePlugin

from mdss.arrays import Rgb
from mdss.errors import SlideError
from mdss.slides.levels import MAX_DECODED_PIXELS, Box, Level, Scan, over_white

MICROMETRES_PER_INCH = 25_400


def picture_scan(path: Path, *, png: bool) -> Scan:
    level = _PictureLevel(path, png)
    if level.width * level.height > MAX_DECODED_PIXELS:
        raise SlideError(
            f"{path}: {level.width} x {level.height} is over the limit of {MAX_DECODED_PIXELS:,} "
            "pixels for PNG and JPEG; save it as a tiled TIFF"
        )
    if not all(level.dpi):
        return Scan([level])
    return Scan([level], (MICROMETRES_PER_INCH / level.dpi[0], MICROMETRES_PER_INCH / level.dpi[1]))


class _PictureLevel(Level):
    def __init__(self, path: Path, png: bool) -> None:
        self._path = path
        # Not Image.open, whose own limit on pixels is lower than ours.
        self._open = PngImagePlugin.PngImageFile if png else JpegImagePlugin.JpegImageFile
        self._picture: Image.Image | None = None
        self._lock = threading.Lock()
        with self._open(path) as header:
            self.width, self.height = header.size
            self.dpi = [float(dots) for dots in header.info.get("dpi", (0, 0))]

    def fill(self, out: Rgb, x: int, y: int) -> list[Box]:
        piece = self._decoded().crop((x, y, x + out.shape[1], y + out.shape[0]))
        if piece.has_transparency_data:
            out[:] = over_white(np.asarray(piece.convert("RGBA")))
        else:
            out[:] = np.asarray(piece.convert("RGB"))
        return []

    def close(self) -> None:
        self._picture = None

    def _decoded(self) -> Image.Image:
        with self._lock:
            if self._picture is None:
                try:
                    with self._path.open("rb") as file:
                        picture = self._open(file)
                        picture.load()
                except (OSError, SyntaxError) as error:
                    raise SlideError(f"{self._path}: the image is damaged ({error})") from error
                self._picture = picture
            return self._picture
