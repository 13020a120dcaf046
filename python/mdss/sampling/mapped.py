"""An array on disk that is written in parts and read by memory map: a JSON line, then its bytes."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from mdss.errors import MdssError
from mdss.files import replacing, require_format

FORMAT = 1
HEADER_BYTES = 128


@contextmanager
def writing_array(path: Path, shape: tuple[int, ...], dtype: str) -> Iterator[BinaryIO]:
    header = json.dumps({"format": FORMAT, "shape": shape, "dtype": dtype})
    with replacing(path) as partial, partial.open("wb") as file:
        file.write(header.ljust(HEADER_BYTES - 1).encode() + b"\n")
        yield file


def map_array(path: Path) -> NDArray[Any]:
    """The map, and the memory that it has touched, are released with the array."""
    try:
        with path.open("rb") as file:
            header = json.loads(file.read(HEADER_BYTES))
            require_format(path, header.get("format"), FORMAT)
            mapped = np.memmap(file, header["dtype"], "r", HEADER_BYTES, tuple(header["shape"]))
    except (OSError, ValueError) as error:
        raise MdssError(f"{path}: cannot be read ({error}); sample the slide again") from error
    # Slices of a plain array cost a fraction of a memmap's.
    return np.asarray(mapped)
