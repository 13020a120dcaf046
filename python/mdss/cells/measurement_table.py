"""The cells in one of QuPath's measurement tables, streamed."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, zip_longest
from pathlib import Path

import numpy as np

from mdss.arrays import Floats
from mdss.cells.classes import UNCLASSIFIED
from mdss.cells.export_files import MAX_MEASUREMENTS, MAX_OBJECTS, read_chunks, require_within
from mdss.cells.geojson_features import CELL_KINDS, LEGACY_KINDS, require_cells
from mdss.cells.table import Cells
from mdss.errors import MdssError

HEADER_SEARCH_LINES = 50
SEPARATORS = "\t,;|"
MAX_LINE_CHARACTERS = 10**6
BATCH_VALUES = 200_000
MISSING = frozenset(("", "na", "n/a", "#n/a", "null", "none", "-"))

# QuPath's own columns, by their names in lower case with single spaces between the words.
# What stands before the "m" of µm depends on the encoding in which the table was saved.
ROLES = {
    "x": r"(centroid|nucleus) x (px|\S{0,2}m)",
    "y": r"(centroid|nucleus) y (px|\S{0,2}m)",
    "class": r"class(ification)?",
    "kind": r"object type",
    "name": r"name",
    "image": r"image",
    "unused": r"|object id|parent|roi|tma core",
}

Row = tuple[int, list[str]]  # a line's number and its values


def read_table_cells(path: Path, mpp: float) -> Iterator[tuple[Cells, list[str]]]:
    """Batches of unclassified cells as the file has them, and their class names."""
    header, separator, rows = _open(path)
    table = _Table(path, header, separator, mpp)
    while batch := list(islice(rows, BATCH_VALUES // len(header))):
        if cell_rows := [row for row in batch if table.is_cell(row[1])]:
            yield table.convert(cell_rows)
    require_cells(path, table.kinds)


class _Table:
    """A table's columns, and what its rows so far have had in common."""

    def __init__(self, path: Path, header: list[str], separator: str, mpp: float) -> None:
        self.path, self.header, self.separator, self.mpp = path, header, separator, mpp
        roles = [_role(name) for name in header]
        self.at = {role: roles.index(role) for role in ROLES if role in roles}
        self.measured = [at for at, role in enumerate(roles) if role is None]
        names = Counter(header[at] for at, role in enumerate(roles) if role != "unused")
        if repeated := [name for name, count in names.items() if count > 1]:
            raise MdssError(f"{path}: two columns are named {repeated[0]!r}; remove one")
        self.kinds: Counter[str] = Counter()
        self.images: set[str] = set()
        self.decimal_marks: set[str] = set()

    def value(self, values: Sequence[str], role: str) -> str:
        return values[self.at[role]].strip() if self.at.get(role, len(values)) < len(values) else ""

    def is_cell(self, values: list[str]) -> bool:
        if not any(map(str.strip, values)) or self.value(values, "x") == self.header[self.at["x"]]:
            return False  # an empty row, or the header again
        kind = self.value(values, "kind") or LEGACY_KINDS.get(self.value(values, "name"), "cell")
        self.kinds[kind.lower()] += 1
        return kind.lower() in CELL_KINDS

    def convert(self, rows: Sequence[Row]) -> tuple[Cells, list[str]]:
        lines = [line for line, _ in rows]
        wanted = self.trusted_columns(rows)
        padded = zip_longest(*(values for _, values in rows), self.header, fillvalue="")
        texts = [column[:-1] for column in islice(padded, len(self.header))]
        x, y = (self.position(self.at[axis], texts[self.at[axis]], lines) for axis in "xy")
        self.require_one_image(rows)
        columns = {self.header[at]: self.numbers(at, texts[at], lines) for at in wanted}
        with np.errstate(over="ignore"):
            measurements: dict[str, Floats] = {
                name: values.astype(np.float32)
                for name, values in columns.items()
                if not np.isnan(values).all()
            }
        names = [self.value(values, "class") for _, values in rows]
        cells = Cells(x, y, np.full(len(rows), UNCLASSIFIED, np.int8), measurements)
        return cells, ["" if name.lower() in MISSING else name for name in names]

    def require_one_image(self, rows: Sequence[Row]) -> None:
        self.images |= {self.value(values, "image") for _, values in rows} - {""}
        if len(self.images) > 1:
            first, second, *_ = sorted(self.images)
            raise MdssError(
                f"{self.path}: has cells of several images ({first!r}, {second!r}); "
                "export one table for each"
            )

    def trusted_columns(self, rows: Sequence[Row]) -> list[int]:
        width = len(self.header)
        wide = [line for line, values in rows if any(map(str.strip, values[width:]))]
        if not wide:
            return self.measured
        if self.separator != "\t" or len(wide) < len(rows):
            raise MdssError(
                f"{self.path}: line {wide[0]} has more values than the header has names"
            )
        # The header has lost a tab. Only the first area, near its start, is sure of its name.
        return [at for at in self.measured if "area" in self.header[at].lower()][:1]

    def position(self, at: int, texts: Sequence[str], lines: Sequence[int]) -> Floats:
        values = self.numbers(at, texts, lines)
        for row in np.flatnonzero(~np.isfinite(values)).tolist():
            raise self.error(at, texts[row], lines[row], "is not a position")
        return values if "px" in self.header[at].lower() else values / self.mpp

    def numbers(self, at: int, texts: Sequence[str], lines: Sequence[int]) -> Floats:
        """NaN where a value is missing, and throughout a column of text."""
        joined = "\n".join(texts)
        plain = joined.replace(",", ".").split("\n") if "," in joined else texts
        values = _parse(plain if len(plain) == len(texts) else texts)
        gaps = np.flatnonzero(np.isnan(values)).tolist()
        wrong = [row for row in gaps if texts[row].strip().lower() not in MISSING | {"nan"}]
        if len(wrong) > len(texts) - len(gaps):
            return np.full(len(texts), np.nan)
        if wrong:
            raise self.error(at, texts[wrong[0]], lines[wrong[0]], "is not a number")
        self.decimal_marks.update(mark for mark in ".," if mark in joined)
        if len(self.decimal_marks) > 1:
            row = next(row for mark in ",." for row, text in enumerate(texts) if mark in text)
            cause = "is unclear: the table's numbers have both points and commas"
            raise self.error(at, texts[row], lines[row], cause)
        return values

    def error(self, at: int, text: str, line: int, cause: str) -> MdssError:
        return MdssError(f"{self.path}: line {line}, {self.header[at]!r}: {text[:40]!r} {cause}")


def _parse(texts: Sequence[str]) -> Floats:
    with suppress(ValueError):
        return np.fromiter(map(float, texts), np.float64, len(texts))
    values = np.full(len(texts), np.nan)
    for row, text in enumerate(texts):
        with suppress(ValueError):
            values[row] = float(text)
    return values


def _role(name: str) -> str | None:
    words = " ".join(re.findall(r"[^\W_]+", name.lower()))
    return next((role for role, pattern in ROLES.items() if re.fullmatch(pattern, words)), None)


def _open(path: Path) -> tuple[list[str], str, Iterator[Row]]:
    """The header is the first line that names a centroid's two coordinates."""
    lines = _lines(path)
    for number, line in enumerate(islice(lines, HEADER_SEARCH_LINES), 1):
        for separator in SEPARATORS if "x" in line.lower() else "":
            names = line.replace('"', "").split(separator, MAX_MEASUREMENTS)
            if {"x", "y"} <= set(map(_role, names)):
                rows = _rows(path, chain([line], lines), separator, number - 1)
                return [" ".join(name.split()) for name in next(rows)[1]], separator, rows
    raise MdssError(
        f"{path}: is neither GeoJSON nor a UTF-8 table with the columns "
        "'Centroid X µm' and 'Centroid Y µm' (or px)"
    )


def _rows(path: Path, lines: Iterator[str], separator: str, skipped: int) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for values in reader:
            require_within(path, reader.line_num, MAX_OBJECTS, "lines")
            require_within(path, len(values), MAX_MEASUREMENTS, "columns")
            if values:
                yield skipped + reader.line_num, values
    except csv.Error as error:
        raise MdssError(f"{path}: line {skipped + reader.line_num} is damaged ({error})") from error


def _lines(path: Path) -> Iterator[str]:
    rest = ""
    for text in codecs.iterdecode(read_chunks(path), "utf-8-sig", "replace"):
        *lines, rest = io.StringIO(rest + text, newline="").readlines()
        require_within(
            path, max(map(len, [*lines, rest])), MAX_LINE_CHARACTERS, "characters a line"
        )
        yield from lines
    yield rest
