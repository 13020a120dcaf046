"""A slide whose pixels are an array in memory."""

from pathlib import Path

from mdss.slides.levels import Level, Scan
from mdss.slides.slide import Slide


class ArrayLevel(Level):
    def __init__(self, rgb):
        self.rgb = rgb
        self.height, self.width = rgb.shape[:2]

    def fill(self, out, x, y):
        out[:] = self.rgb[y : y + out.shape[0], x : x + out.shape[1]]
        return []

    def close(self):
        """The array is the caller's."""


def slide_from_array(rgb, mpp):
    return Slide(Path("array"), 0, Scan([ArrayLevel(rgb)]), mpp)
