"""Times in a table: amounts of days, months or years, or dates counted from the diagnosis."""

import re
from collections.abc import Sequence
from datetime import date, datetime

from mdss.errors import MdssError
from mdss.settings.clinical import DateOrder, TimeUnit
from mdss.study.table_file import Column, header_words
from mdss.study.table_values import is_missing, plain, read_numbers

MONTHS_IN: dict[TimeUnit, float] = {"days": 12 / 365.25, "months": 1.0, "years": 12.0}
UNIT_WORDS: dict[TimeUnit, tuple[str, ...]] = {
    "days": ("days", "day", "d"),
    "months": ("months", "month", "mths", "mos", "mo"),
    "years": ("years", "year", "yrs", "yr", "y"),
}
MAX_MONTHS = 1200  # nobody is followed for a century: the unit must be wrong

CLOCK = re.compile(r"[ t,]+\d{1,2}:\d\d.*$")
DAY_AND_MONTH = re.compile(r"(\d{1,2})[./-] ?(\d{1,2})[./-] ?(\d{4}|\d\d)")
# Spellings that can be read in one way only, once their punctuation is spaces.
CLEAR_DATES = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%d%b%Y")


def unit_in_header(header: str) -> TimeUnit | None:
    words = set(header_words(header))
    units = [unit for unit, spellings in UNIT_WORDS.items() if words.intersection(spellings)]
    return units[0] if len(units) == 1 else None


def read_amounts(column: Column, unit: TimeUnit | None) -> list[float | None]:
    """Times as they stand in the column; a cell may repeat the unit."""
    times = read_numbers(column, "|".join(UNIT_WORDS[unit]) if unit else "")
    for index, time in enumerate(times):
        if unit and time and time * MONTHS_IN[unit] > MAX_MONTHS:
            raise column.error(index, f"{unit} is over a century; is the time unit right?")
    return times


def read_months(
    columns: Sequence[Column], start: Column | None, unit: TimeUnit | None, order: DateOrder | None
) -> list[list[float | None]]:
    """Each column in months since diagnosis. Dates are counted from the dates in `start`."""
    dated = [column for column in columns if any(map(_looks_like_date, set(column.cells)))]
    if not dated:
        return [_amounts_in_months(column, unit) for column in columns]
    if start is None:
        raise MdssError(
            f"{dated[0].table.path}: column {dated[0].name!r} holds dates; "
            "name the column that they count from as `diagnosis_date`"
        )
    order = order or _date_order([start, *dated])
    starts = _read_dates(start, order)
    return [
        [
            (day - first).days * MONTHS_IN["days"] if day and first else None
            for day, first in zip(_read_dates(column, order), starts, strict=True)
        ]
        if column.name in {other.name for other in dated}
        else _amounts_in_months(column, unit)
        for column in columns
    ]


def _amounts_in_months(column: Column, stated: TimeUnit | None) -> list[float | None]:
    unit = unit_in_header(column.name) or stated
    times = read_amounts(column, unit)
    if unit is None:
        if any(times):
            raise MdssError(
                f"{column.table.path}: the unit of column {column.name!r} is not known; "
                'set `time_unit` to "days", "months" or "years", or save its dates as dates'
            )
        return times
    return [None if time is None else time * MONTHS_IN[unit] for time in times]


def _day_text(cell: str) -> str:
    return CLOCK.sub("", plain(cell))


def _looks_like_date(cell: str) -> bool:
    return len(re.findall(r"\d+|[a-z]{3,}", _day_text(cell))) == 3 and bool(
        _parse_date(cell, "day first") or _parse_date(cell, "month first")
    )


def _parse_date(cell: str, order: DateOrder) -> date | None:
    text = _day_text(cell)
    forms: Sequence[str] = CLEAR_DATES
    if DAY_AND_MONTH.fullmatch(text):
        front = "%d %m" if order == "day first" else "%m %d"
        forms = (f"{front} %Y", f"{front} %y")
    spaced = re.sub(r"(?:(?<=\d)(?:st|nd|rd|th))?[ ,./-]+", " ", text).replace("sept ", "sep ")
    for form in forms:
        try:
            return datetime.strptime(spaced, form).date()
        except ValueError:
            continue
    return None


def _date_order(columns: Sequence[Column]) -> DateOrder:
    """The order that the table's dates prove: 25/03/2015 can only have its day first."""
    proofs: dict[DateOrder, tuple[Column, int]] = {}
    doubt = None
    for column in columns:
        for index, cell in enumerate(column.cells):
            if parts := DAY_AND_MONTH.fullmatch(_day_text(cell)):
                first, second = int(parts[1]), int(parts[2])
                if "-" in cell and len(parts[3]) == 2:  # 15-03-25 may also begin with its year
                    doubt = doubt or (column, index)
                elif max(first, second) > 12:
                    proofs.setdefault("day first" if first > 12 else "month first", (column, index))
                elif first != second:
                    doubt = doubt or (column, index)
    if len(proofs) > 1:
        (column, index), (other, at) = proofs["month first"], proofs["day first"]
        raise column.error(index, f"has its month first, but {other.cells[at]!r} has its day first")
    if doubt and not proofs:
        raise doubt[0].error(
            doubt[1], 'can be read two ways; set `date_order` to "day first" or "month first"'
        )
    return next(iter(proofs), "day first")


def _read_dates(column: Column, order: DateOrder) -> list[date | None]:
    dates = [None if is_missing(cell) else _parse_date(cell, order) for cell in column.cells]
    for index, cell in enumerate(column.cells):
        if dates[index] is None and not is_missing(cell):
            raise column.error(index, "is not a whole date; write it as 2015-03-25")
    return dates
