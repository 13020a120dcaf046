"""Parquet files that carry their format version and a little JSON about themselves."""

import json
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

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
