"""A table of results: rounded for the page, and with every digit as CSV."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mdss.report.spreadsheet import write_csv
from mdss.stats.inference import ChiSquare, Estimate, Unavailable

DASH = "\N{EN DASH}"
MAX_ROWS_SHOWN = 2000


class PValue(float):
    """A number to show as a p value."""


@dataclass(frozen=True)
class CohortName:
    name: str
    mark: str  # how far its results count as validation


Cell = str | int | float | Estimate | CohortName | Unavailable | None


@dataclass(frozen=True)
class ShownCell:
    text: str
    aside: str = ""  # an interval, or a cohort's mark
    footnote: int = 0
    number: bool = True


@dataclass(frozen=True)
class Table:
    name: str  # of its CSV file
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    folded: bool = False

    def footnotes(self) -> list[str]:
        return list(
            dict.fromkeys(note for row in self.rows for cell in row if (note := _note(cell)))
        )

    def shown_rows(self) -> list[list[ShownCell]]:
        """The cells as the page shows them. A first cell that repeats the one above is empty."""
        footnotes = ["", *self.footnotes()]
        shown = []
        for at, row in enumerate(self.rows[:MAX_ROWS_SHOWN]):
            cells = [_shown(cell, footnotes.index(_note(cell))) for cell in row]
            if at and row[0] == self.rows[at - 1][0]:
                cells[0] = ShownCell("", number=False)
            shown.append(cells)
        return shown

    def number_columns(self) -> list[bool]:
        columns = zip(*self.rows, strict=True)
        return [not any(isinstance(cell, str | CohortName) for cell in cells) for cells in columns]

    def save(self, folder: Path) -> None:
        """As CSV: an interval takes three columns, and a row's footnotes go into a last one."""
        path = folder / f"{self.name}.csv"
        if not self.rows:
            path.unlink(missing_ok=True)  # an earlier run's
            return
        columns: list[tuple[str, Sequence[object]]] = []
        subject = ""
        for title, cells in zip(self.header, zip(*self.rows, strict=True), strict=True):
            # Several columns are headed p, each for the column before it.
            is_p = title.startswith(("p,", "p ")) or title == "p"
            subject = subject if is_p else title
            columns.append((f"{subject}, {title}" if is_p else title, list(map(_value, cells))))
            if any(isinstance(cell, Estimate) for cell in cells):
                columns += [
                    (f"{title}, 95% {end}", [getattr(cell, end, None) for cell in cells])
                    for end in ("low", "high")
                ]
            if any(isinstance(cell, CohortName) for cell in cells):
                columns.append(("Role", [getattr(cell, "mark", None) for cell in cells]))
        if self.footnotes():
            notes = ["; ".join(dict.fromkeys(filter(None, map(_note, row)))) for row in self.rows]
            columns.append(("Notes", notes))
        titles, values = zip(*columns, strict=True)
        write_csv(path, titles, zip(*values, strict=True))


def p_of(result: Estimate | ChiSquare | Unavailable | None) -> Cell:
    if result is None or isinstance(result, Unavailable):
        return result
    return None if result.p is None else PValue(result.p)


def p_text(p: float) -> str:
    return "<0.0001" if p < 0.0001 else f"{p:.4f}" if p < 0.001 else f"{p:.3f}"


def number_text(value: float) -> str:
    """Three decimals below 1, otherwise three digits."""
    size = abs(value)
    if size < 1e-12 or 0.0005 <= size <= 1:
        text = f"{round(value, 12) + 0.0:.3f}"
    elif 100 <= size < 100_000:
        text = f"{value:.0f}"
    else:
        text = f"{value:#.3g}".removesuffix(".")
    return text.replace("-", "\N{MINUS SIGN}")


def interval_text(estimate: Estimate) -> str:
    if estimate.low is None or estimate.high is None or estimate.low == estimate.high:
        return ""
    return f"({number_text(estimate.low)} to {number_text(estimate.high)})"


def _note(cell: Cell) -> str:
    if isinstance(cell, Unavailable):
        return f"Not available: {cell}"
    return cell.note[:1].upper() + cell.note[1:] if isinstance(cell, Estimate) else ""


def _value(cell: Cell) -> object:
    if isinstance(cell, Estimate):
        return cell.value
    if isinstance(cell, CohortName):
        return cell.name
    return None if isinstance(cell, Unavailable) else cell


def _shown(cell: Cell, footnote: int) -> ShownCell:
    match cell:
        case CohortName():
            return ShownCell(cell.name, cell.mark, number=False)
        case str():
            return ShownCell(cell, number=False)
        case Estimate():
            return ShownCell(number_text(cell.value), interval_text(cell), footnote)
        case PValue():
            return ShownCell(p_text(cell))
        case float():
            return ShownCell(number_text(cell))
        case int():
            return ShownCell(str(cell))
        case Unavailable():
            return ShownCell(DASH, footnote=footnote)
    return ShownCell("")
