"""CSV files in which text stays text when a spreadsheet opens them."""

import csv
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

from mdss.files import replacing

FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """None and NaN become empty cells. Text that would run as a formula gets a leading `'`."""
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_inert, header))
        writer.writerows(map(_inert, row) for row in rows)


def _inert(value: object) -> object:
    if isinstance(value, str) and value.lstrip().startswith(FORMULA_STARTS):
        return f"'{value}"
    if isinstance(value, float) and math.isnan(value):
        return None
    return value
