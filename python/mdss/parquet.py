"""Parquet files that carry their format version and a little JSON about themselves."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from mdss.errors import MdssError
from mdss.files import require_format


def stamped(schema: pa.Schema, version: int, **about: object) -> pa.Schema:
    return schema.with_metadata({"mdss": json.dumps({"format": version, **about})})


def open_stamped(path: Path, version: int) -> tuple[pq.ParquetFile, dict[str, Any]]:
    try:
        file = pq.ParquetFile(path)
    except (OSError, pa.ArrowInvalid) as error:
        raise MdssError(f"{path}: cannot be read as Parquet ({error})") from error
    about = json.loads((file.schema_arrow.metadata or {}).get(b"mdss", "{}"))
    require_format(path, about.get("format"), version)
    return file, about


def to_arrow(values: NDArray[Any]) -> pa.Array:
    """Numbers, booleans or text, as bare buffers: Arrow's own converters import pandas."""
    if values.dtype.kind in "OU":
        texts = [text.encode() for text in values]
        ends = np.cumsum([0, *map(len, texts)], dtype=np.int32)
        return pa.StringArray.from_buffers(len(texts), *map(pa.py_buffer, (ends, b"".join(texts))))
    data = np.packbits(values, bitorder="little") if values.dtype == bool else values
    buffers = [None, pa.py_buffer(np.ascontiguousarray(data))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def from_arrow(array: pa.Array) -> NDArray[Any]:
    """The reverse of `to_arrow`."""
    if array.type in (pa.bool_(), pa.string()):
        return np.array(array.to_pylist(), bool if array.type == pa.bool_() else object)
    return np.from_dlpack(array).copy()
