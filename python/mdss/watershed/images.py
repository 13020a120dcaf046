"""How a tile's images are laid out.

Every image of a tile has a frame of one pixel that holds zero. A kernel can thus look at a pixel's
neighbours without testing for the edge, and can name a pixel by its index in the flat image.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Levels = NDArray[np.uint16]  # optical density in whole steps
Bytes = NDArray[np.uint8]
Labels = NDArray[np.int32]  # 0 is no object
Pixels = NDArray[np.uint32]  # indices into a flat image; unsigned, which spares numba a sign test

TOP_LEVEL = 65535
ONE = np.uint64(1)  # a plain 1 would make an unsigned sum signed


def blank(like: NDArray[Any], dtype: type) -> NDArray[Any]:
    """An image of zeros. Made outside kernels, since NumPy asks for huge pages and numba not."""
    return np.zeros(like.shape, dtype)


def unframed(image: NDArray[Any]) -> NDArray[Any]:
    return image[1:-1, 1:-1]


def clear_frame(image: NDArray[Any]) -> NDArray[Any]:
    image[[0, -1]] = image[:, [0, -1]] = 0
    return image
