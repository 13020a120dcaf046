"""Writing an image as a scanner would."""

from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from mdss.arrays import Rgb
from mdss.files import replacing

TILE_PX = 256
LEVEL_FACTOR = 4
JPEG_QUALITY = 85


def write_pyramid(path: Path, rgb: Rgb, mpp: float) -> None:
    """A tiled, pyramidal JPEG TIFF that OpenSlide and QuPath open."""
    with replacing(path) as partial, tifffile.TiffWriter(partial) as tiff:
        level, downsample = rgb, 1
        while True:
            tiff.write(
                level,
                photometric="rgb",
                tile=(TILE_PX, TILE_PX),
                compression="jpeg",
                compressionargs={"level": JPEG_QUALITY},
                resolution=(1e4 / (mpp * downsample),) * 2,
                resolutionunit="centimeter",
                subfiletype=int(downsample > 1),
                metadata=None,
                maxworkers=1,
            )
            if max(level.shape[:2]) <= LEVEL_FACTOR * TILE_PX:
                return
            level = np.asarray(Image.fromarray(level).reduce(LEVEL_FACTOR))
            downsample *= LEVEL_FACTOR
