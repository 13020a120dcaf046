"""Finding the header and the rows in a CSV, TSV or xlsx file, as people save them."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from mdss.errors import MdssError

# The TCGA workbook, the largest table in the field, has 11,160 rows and 380,000 cells.
MAX_ROWS = 100_000
MAX_CELLS = 10_000_000
MAX_BYTES = 200_000_000  # of text, or of a workbook once unpacked
HEADER_SEARCH_ROWS = 50
SEPARATORS = ",;\t|"
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
UNREADABLE_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers")
SUMMARY = re.compile(r"((grand )?totals?|sum|mean|median|average|count):?", re.IGNORECASE)

Row = tuple[int, list[str]]  # its number as a spreadsheet shows it, and its cells
Recogniser = Callable[[str], bool]


class StoredNumber(str):
    """A workbook's cell that holds a number, so that a point in it is surely a decimal point."""


@dataclass(frozen=True)
class Column:
    table: "Table"
    name: str
    cells: list[str]

    def error(self, index: int, cause: str) -> MdssError:
        row = self.table.rows[index][0]
        return MdssError(
            f"{self.table.path}: row {row}, column {self.name!r}: {self.cells[index]!r} {cause}"
        )


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    rows: list[Row]
    separator: str = ""

    def column(self, name: str) -> Column:
        """The column of that name, whatever its case, spaces and punctuation."""
        found = [at for at, header in enumerate(self.header) if header == name] or [
            at for at, header in enumerate(self.header) if same_header(header, name)
        ]
        if not found:
            headers = listing(header for header in self.header if header)
            raise MdssError(f"{self.path}: has no column {name!r}; its columns are {headers}")
        if len(found) > 1:
            raise MdssError(f"{self.path}: {len(found)} columns are named {name!r}; rename one")
        return Column(self, self.header[found[0]], [cells[found[0]] for _, cells in self.rows])

    def where(self, wanted: Iterable[bool]) -> "Table":
        return replace(
            self, rows=[row for row, keep in zip(self.rows, wanted, strict=True) if keep]
        )


def header_words(header: str) -> list[str]:
    """`FollowUp (months)` and `follow_up.months` have the same words."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", header))
    return re.findall(r"[^\W_]+", spaced.casefold())


def same_header(header: str, name: str) -> bool:
    letters = "".join(header_words(header))
    return header == name or (bool(letters) and letters == "".join(header_words(name)))


def listing(values: Iterable[str], most: int = 40) -> str:
    distinct = list(dict.fromkeys(values))
    return ", ".join(map(repr, distinct[:most])) + (" and more" if len(distinct) > most else "")


def read_table(path: Path, recognises: Recogniser, sheet: str | None = None) -> Table:
    """Read a table. Its header is the row with the most cells that `recognises` accepts."""
    suffix = path.suffix.lower()
    if suffix in UNREADABLE_SUFFIXES:
        raise MdssError(f"{path}: {suffix} files cannot be read; save it as .xlsx or CSV")
    try:
        if suffix in WORKBOOK_SUFFIXES:
            return _read_workbook(path, recognises, sheet)
        return _read_text(path, recognises)
    except OSError as error:
        raise MdssError(f"{path}: cannot be read ({error.strerror or error})") from error


def _read_text(path: Path, recognises: Recogniser) -> Table:
    _limit(path, path.stat().st_size, MAX_BYTES, "bytes")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise MdssError(f"{path}: is not UTF-8 text; save it as 'CSV UTF-8' or .xlsx") from error

    def rows(separator: str, *, strict: bool) -> Iterator[Row]:
        reader = csv.reader(
            io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict
        )
        number = 0
        try:
            for number, cells in enumerate(reader, 1):
                yield number, [cell.strip() for cell in cells]
        except csv.Error as error:
            raise MdssError(f"{path}: row {number + 1} is not valid CSV ({error})") from error

    separator = max(SEPARATORS, key=lambda mark: _header(rows(mark, strict=False), recognises)[0])
    _, header = _header(rows(separator, strict=False), recognises)
    return replace(_table(path, header, rows(separator, strict=True)), separator=separator)


def _read_workbook(path: Path, recognises: Recogniser, name: str | None) -> Table:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            _limit(path, sum(part.file_size for part in archive.infolist()), MAX_BYTES, "bytes")
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and validations, which are not read
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheet, header = _choose_sheet(path, workbook.worksheets, recognises, name)
            return _table(path, header, _sheet_rows(sheet))
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise MdssError(f"{path}: is damaged, has a password or is no xlsx workbook") from error


def _choose_sheet(
    path: Path, sheets: Sequence[Any], recognises: Recogniser, name: str | None
) -> tuple[Any, Row]:
    candidates = [
        sheet
        for sheet in sheets
        if (same_header(sheet.title, name) if name else sheet.sheet_state == "visible")
    ]
    if not candidates:
        titles = listing(sheet.title for sheet in sheets)
        raise MdssError(f"{path}: has no sheet {name!r}; its sheets are {titles}")
    found = [(sheet, *_header(_sheet_rows(sheet), recognises)) for sheet in candidates]
    most = max(recognised for _, (recognised, _), _ in found)
    best = [(sheet, header) for sheet, (recognised, _), header in found if recognised == most]
    if most and len(best) > 1:
        titles = listing(sheet.title for sheet, _ in best)
        raise MdssError(f"{path}: the sheets {titles} all have the columns; name one with `sheet`")
    return best[0]


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs record a wrong size, which would cut rows off
    for number, cells in enumerate(sheet.iter_rows(), 1):
        yield number, [_cell_text(cell) for cell in cells]


def _cell_text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if type(value) not in (int, float):
        return str(value).strip()
    # The IDs 007 and 1.10 are stored as 7 and 1.1, with a format that shows the zeros.
    if digits := re.fullmatch(r"0+(?:\.(0+))?", cell.number_format):
        shown = f"{value:0{len(digits[0])}.{len(digits[1] or '')}f}"
        if float(shown) == value:
            return StoredNumber(shown)
    return StoredNumber(str(value).removesuffix(".0"))


def _header(rows: Iterable[Row], recognises: Recogniser) -> tuple[tuple[int, int], Row]:
    """The likeliest header, and how many recognised and filled cells it has."""
    fits = [
        ((sum(map(recognises, set(cells))), sum(map(bool, cells))), (number, cells))
        for number, cells in islice((row for row in rows if any(row[1])), HEADER_SEARCH_ROWS)
    ]
    return max(fits, key=lambda fit: fit[0], default=((0, 0), (0, [])))


def _table(path: Path, header: Row, rows: Iterable[Row]) -> Table:
    start, names = header
    width = len(names)
    body: list[Row] = []
    for number, cells in rows:
        if number <= start or cells == names:
            continue
        if path.suffix.lower() not in WORKBOOK_SUFFIXES and any(cells[width:]):
            raise MdssError(
                f"{path}: row {number} has {len(cells)} cells but the header has {width}; "
                "a value that holds the separator needs quotes"
            )
        if any(cells[:width]):
            body.append((number, cells[:width] + [""] * (width - len(cells))))
        _limit(path, len(body), MAX_ROWS, "rows")
        _limit(path, len(body) * width, MAX_CELLS, "cells")
    while body and SUMMARY.fullmatch(next(filter(None, body[-1][1]))):
        body.pop()  # a spreadsheet's row of totals is no patient
    if not body:
        raise MdssError(f"{path}: has no rows below its header")
    return Table(path, [" ".join(name.split()) for name in names], body)


def _limit(path: Path, found: int, most: int, what: str) -> None:
    if found > most:
        raise MdssError(f"{path}: has over {most:,} {what}, the limit for a table")
