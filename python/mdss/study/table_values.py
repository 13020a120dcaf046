"""What the cells of a column mean: numbers, yes or no, categories, or nothing."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

from mdss.errors import MdssError
from mdss.study.table_file import Column, StoredNumber, listing

MISSING = frozenset(
    {
        "",
        "-",
        "--",
        "---",
        "'--",
        "\N{EN DASH}",
        "\N{EM DASH}",
        ".",
        "?",
        "na",
        "n/a",
        "n.a.",
        "nan",
    }
    | {"<na>", "nat", "null", "nd", "n.d.", "unk", "unknown", "missing", "not available"}
    | {"not applicable", "not evaluated", "not reported", "not known", "discrepancy"}
    | {"#n/a", "#nv", "#value!", "#div/0!", "#ref!", "#name?", "#num!", "#null!"}
)
YES = frozenset(
    {"1", "yes", "y", "true", "x", "present", "positive", "dead", "deceased", "died"}
    | {"poor", "unfavourable", "unfavorable", "ja", "wahr", "oui", "vrai"}
)
NO = frozenset(
    {"0", "no", "n", "false", "none", "absent", "negative", "alive", "living", "censored"}
    | {"good", "favourable", "favorable", "nein", "falsch", "non", "faux"}
)

NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")
# 1,234 is a little over one in some countries and over a thousand in others.
AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([., '\u2019])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")


def plain(cell: str) -> str:
    """A cell without the differences of case, spacing and typography that mean nothing."""
    text = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")
    return " ".join(text.casefold().split())


def is_missing(cell: str) -> bool:
    return plain(cell).strip("[]") in MISSING


def code(cell: str | int) -> str:
    """A cell as a code to compare: `Yes` is `yes`, and `1.0` is `1`."""
    return re.sub(r"^(\d+)(?:[.,]0+)?(?:e\+?0+)?$", r"\1", plain(str(cell)))


def has_code(column: Column, values: Sequence[str | int]) -> list[bool]:
    """Whether each cell, or one of its parts between `|` or `;`, is among the values."""
    wanted = set(map(code, values))
    found = {
        cell: not wanted.isdisjoint(map(code, [cell, *re.split(r"[|;]", cell)]))
        for cell in set(column.cells)
    }
    return [found[cell] for cell in column.cells]


def is_yes_or_no(column: Column) -> bool:
    return all(is_missing(cell) or code(cell) in YES | NO for cell in set(column.cells))


def read_flags(column: Column, yes_values: Sequence[str | int], fix: str) -> list[bool | None]:
    """Yes, no or unknown. Without `yes_values`, other codes are refused with `fix` as advice."""
    if yes_values:
        flags = has_code(column, yes_values)
        # A cohort may have no events, but a word that occurs nowhere is more likely mistyped.
        if not any(flags) and not any(code(v).isdigit() or code(v) in YES for v in yes_values):
            raise MdssError(
                f"{column.table.path}: column {column.name!r} never holds "
                f"{listing(map(str, yes_values))}; it holds {_values(column)}"
            )
    else:
        flags = [code(cell) in YES for cell in column.cells]
        for index, cell in enumerate(column.cells):
            if not (flags[index] or code(cell) in NO or is_missing(cell)):
                raise column.error(index, f"is not yes or no (it holds {_values(column)}); {fix}")
    return [
        None if is_missing(cell) else flag for cell, flag in zip(column.cells, flags, strict=True)
    ]


def _values(column: Column) -> str:
    return listing(sorted(cell for cell in set(column.cells) if not is_missing(cell)), most=10)


def is_number(cell: str) -> bool:
    text = plain(cell).removesuffix("%").strip()
    return bool(NUMBER.fullmatch(text) or GROUPED.fullmatch(text))


def read_numbers(column: Column, unit: str = "") -> list[float | None]:
    """Numbers with decimal points or commas. `unit` is a pattern that may follow each."""
    texts = [re.sub(f" ?({unit})$", "", plain(cell)) for cell in column.cells]
    decimal_marks = _decimal_marks(column, texts) if any(map(AMBIGUOUS.search, texts)) else set()
    numbers: list[float | None] = []
    for index, (cell, text) in enumerate(zip(column.cells, texts, strict=True)):
        if is_missing(cell):
            numbers.append(None)
            continue
        if not is_number(text):
            raise column.error(index, "is not a number; correct it or leave the cell empty")
        marks = {"."} if isinstance(cell, StoredNumber) else decimal_marks
        digits = text.removesuffix("%").strip()
        if AMBIGUOUS.fullmatch(digits) and len(marks) != 1:
            raise column.error(
                index, "could be a decimal or thousands; save numbers without thousands separators"
            )
        number = _number(digits, marks) / (100 if text.endswith("%") else 1)
        if not math.isfinite(number):
            raise column.error(index, "is too large a number")
        numbers.append(number)
    return numbers


def _number(digits: str, decimal_marks: set[str]) -> float:
    grouped = GROUPED.fullmatch(digits)
    if grouped and not (AMBIGUOUS.fullmatch(digits) and grouped[1] in decimal_marks):
        digits = digits.replace(grouped[1], "")
    return float(digits.replace(",", "."))


def _decimal_marks(column: Column, texts: Sequence[str]) -> set[str]:
    """The decimal marks that the column's clear numbers use, or failing that the table's."""
    table = column.table
    return (
        _marks_in(texts)
        or _marks_in(plain(cell) for _, cells in table.rows for cell in cells)
        or (set() if table.separator == ";" or any("," in text for text in texts) else {"."})
    )


def _marks_in(texts: Iterable[str]) -> set[str]:
    marks: set[str] = set()
    for text in set(texts):
        digits = text.removesuffix("%").strip()
        if AMBIGUOUS.fullmatch(digits):
            continue
        if grouped := GROUPED.fullmatch(digits):
            marks.update((grouped[3] or "")[:1])
        elif NUMBER.fullmatch(digits):
            marks.update(set(digits) & {".", ","})
    return marks


def read_categories(column: Column) -> list[str | None]:
    """Each category under one spelling, the first in alphabetical order."""
    spelling = {code(cell): " ".join(cell.split()) for cell in sorted(column.cells, reverse=True)}
    return [None if is_missing(cell) else spelling[code(cell)] for cell in column.cells]


def read_covariate(column: Column) -> Sequence[float | str | None]:
    """Amounts if most cells are numbers, otherwise categories."""
    known = [cell for cell in column.cells if not is_missing(cell)]
    numbers = sum(map(is_number, known))
    if numbers < len(known) and is_yes_or_no(column):
        return yes_or_no(read_flags(column, (), ""))
    return read_numbers(column) if 2 * numbers > len(known) else read_categories(column)


def yes_or_no(flags: Iterable[bool | None]) -> list[str | None]:
    return [None if flag is None else ("no", "yes")[flag] for flag in flags]
