"""A cohort's clinical table: its patients, their outcomes and their covariates."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from mdss.errors import MdssError
from mdss.settings.clinical import ClinicalSettings, EvaluationSettings, Event
from mdss.study.clinical_columns import TIME_OF, find_columns, is_known_header
from mdss.study.clinical_records import ClinicalPatient, ClinicalTable, Exclusion, patient_key
from mdss.study.clinical_slides import Matching, match_slides
from mdss.study.outcomes import History, label_of, recurrence_of, survival_of
from mdss.study.table_file import Column, Table, listing, read_table
from mdss.study.table_times import read_months
from mdss.study.table_values import (
    has_code,
    is_missing,
    plain,
    read_categories,
    read_covariate,
    read_flags,
    read_numbers,
    yes_or_no,
)

__all__ = ["ClinicalTable", "Matching", "find_table", "match_slides", "read_clinical"]

TABLE_NAMES = ("clinical.csv", "clinical.tsv", "clinical.xlsx")
STAGE = re.compile(r"(?:stage ?)?(iv|i{1,3}|[0-4]) ?[a-d]?")
ROMAN = {"1": "I", "2": "II", "3": "III", "4": "IV"}
SEXES = {"f": "female", "m": "male"}
OUTCOME_COLUMNS = {
    "dmr": "distant recurrence",
    "follow_up": "the length of follow-up",
    "melanoma_death": "death from melanoma",
}

Columns = Mapping[str, Column]
Values = dict[str, Sequence[float | str | None]]


def find_table(folder: Path, columns: ClinicalSettings) -> Path | None:
    """The table that the settings name, or the project folder's one table of a usual name."""
    if columns.table:
        return folder / columns.table
    found = sorted(path for path in folder.glob("*") if path.name.lower() in TABLE_NAMES)
    if len(found) > 1:
        names = listing(path.name for path in found)
        raise MdssError(f"{folder}: holds {names}; name one as `table` under [clinical]")
    return found[0] if found else None


def read_clinical(
    path: Path, columns: ClinicalSettings, evaluation: EvaluationSettings
) -> ClinicalTable:
    table = read_table(path, lambda header: is_known_header(header, columns), columns.sheet)
    for name, values in columns.select.items():
        table = table.where(has_code(table.column(name), values))
        if not table.rows:
            raise MdssError(f"{path}: no row has {listing(map(str, values))} in column {name!r}")
    table, exclusions = _eligible_rows(table, columns)
    found = find_columns(table, columns)
    covariates = _covariates(table, found, columns)
    described = _more_columns(table, columns.described, columns)
    blank = [None] * len(table.rows)
    sites = read_categories(found["site"]) if "site" in found else blank
    slides = found["slide"].cells if "slide" in found else [""] * len(table.rows)
    rows = [
        ClinicalPatient(
            " ".join(found["patient"].cells[at].split()),
            sites[at] or "",
            () if is_missing(slides[at]) else (slides[at],),
            history,
            *label_of(history, evaluation.min_follow_up_months),
            survival_of(history),
            recurrence_of(history),
            {name: values[at] for name, values in covariates.items()},
            {name: values[at] for name, values in described.items()},
        )
        for at, history in enumerate(_histories(found, columns))
    ]
    patients = _merge_rows(table, rows)
    headers = {role: column.name for role, column in found.items()}
    return ClinicalTable(path, patients, exclusions, headers, [*_absent(found), *_late(patients)])


def _eligible_rows(table: Table, settings: ClinicalSettings) -> tuple[Table, list[Exclusion]]:
    ids = find_columns(table, settings)["patient"].cells
    left_out = {
        at: Exclusion("patient", f"row {table.rows[at][0]}", "no patient ID")
        for at, name in enumerate(ids)
        if is_missing(name)
    }
    for name, values in settings.eligible.items():
        column = table.column(name)
        for at, eligible in enumerate(has_code(column, values)):
            if not eligible:
                reason = f"not eligible: {column.name} is {column.cells[at] or 'empty'}"
                left_out.setdefault(at, Exclusion("patient", str(ids[at]), reason))
    kept = table.where(at not in left_out for at in range(len(ids)))
    return kept, list(dict.fromkeys(left_out.values()))


def _histories(columns: Columns, settings: ClinicalSettings) -> list[History]:
    unknown = [None] * len(columns["patient"].cells)
    timed = [role for role in ("follow_up", *TIME_OF.values()) if role in columns]
    months = read_months(
        [columns[role] for role in timed],
        columns.get("diagnosis_date"),
        settings.time_unit,
        settings.date_order,
    )
    times = dict(zip(timed, months, strict=True))
    dmr_time, local_time, follow_up, death_time = (
        times.get(role, unknown)
        for role in ("dmr_time", "local_recurrence_time", "follow_up", "death_time")
    )
    events: tuple[Event, ...] = ("dmr", "local_recurrence", "melanoma_death", "death")
    dmr, local, melanoma_death, death = (_flags(event, columns, settings) for event in events)
    # One column may give the time of whichever recurrence came, and then it censors nothing.
    names = [
        columns[role].name for role in ("dmr_time", "local_recurrence_time") if role in columns
    ]
    shared = len(set(names)) < len(names)
    histories = []
    for at in range(len(unknown)):
        if melanoma_death[at] and death[at] is False and "death" in columns:
            raise columns["death"].error(at, "contradicts the death from melanoma in that row")
        died = melanoma_death[at] or death[at]
        histories.append(
            History(
                dmr=dmr[at],
                dmr_months=None if shared and not dmr[at] else dmr_time[at],
                local_recurrence=local[at],
                local_recurrence_months=local_time[at],
                follow_up_months=(
                    death_time[at] if died and death_time[at] is not None else follow_up[at]
                ),
                melanoma_death=False if died is False else melanoma_death[at],
                death=died,
            )
        )
    return histories


def _flags(event: Event, columns: Columns, settings: ClinicalSettings) -> Sequence[bool | None]:
    """Whether the event happened. With only a column of its times, a time means yes."""
    time = columns.get(TIME_OF.get(event, ""))
    count = len(columns["patient"].cells)
    timed = [not is_missing(cell) for cell in time.cells] if time else [False] * count
    if event not in columns:
        if time is None:
            return [None] * count
        # An empty cell is no event, but "unknown" is not.
        return [
            has or (None if cell else False) for has, cell in zip(timed, time.cells, strict=True)
        ]
    column = columns[event]
    fix = f"list the values that mean yes as `{event}_values` under [clinical]"
    flags = read_flags(column, getattr(settings, f"{event}_values"), fix)
    if event in settings.empty_means_no:
        return [flag if has else bool(flag) for flag, has in zip(flags, timed, strict=True)]
    if True in flags and False not in flags and "" in column.cells:
        raise column.error(
            column.cells.index(""),
            "could be no or unknown, as no row says no; "
            f'write no, or set `empty_means_no = ["{event}"]`',
        )
    return flags


def _covariates(table: Table, columns: Columns, settings: ClinicalSettings) -> Values:
    found: Values = {}
    if "age" in columns:
        found["age"] = read_numbers(columns["age"], "years|y")
    if "sex" in columns:
        sexes = read_categories(columns["sex"])
        found["sex"] = [sex and SEXES.get(plain(sex), plain(sex)) for sex in sexes]
    if "stage" in columns:
        found["stage"] = [
            stage and _main_stage(stage) for stage in read_categories(columns["stage"])
        ]
    if "depth" in columns:
        found["depth"] = read_numbers(columns["depth"], "mm")
    if "ulceration" in columns:
        found["ulceration"] = yes_or_no(read_flags(columns["ulceration"], (), "write yes or no"))
    for name in ("age", "depth"):
        for at, value in enumerate(found.get(name, ())):
            if isinstance(value, float) and value < 0:
                raise columns[name].error(at, "is negative; leave the cell empty if it is unknown")
    standard = {columns[name].name for name in found}
    more = _more_columns(table, settings.covariates, settings)
    return found | {name: values for name, values in more.items() if name not in standard}


def _more_columns(table: Table, names: Sequence[str], settings: ClinicalSettings) -> Values:
    coded = {table.column(name).name for name in settings.categories}
    return {
        column.name: read_categories(column) if column.name in coded else read_covariate(column)
        for column in map(table.column, names)
    }


def _main_stage(stage: str) -> str:
    parts = STAGE.fullmatch(plain(stage))
    return ROMAN.get(parts[1], parts[1].upper()) if parts else stage


def _merge_rows(table: Table, rows: Sequence[ClinicalPatient]) -> dict[str, ClinicalPatient]:
    """One patient for each ID and site. Rows of one patient may differ only in their slides."""
    merged: dict[tuple[str, str], tuple[int, ClinicalPatient]] = {}
    for (number, _), row in zip(table.rows, rows, strict=True):
        identity = (patient_key(row.id), row.site)
        first_number, first = merged.setdefault(identity, (number, row))
        if first is row:
            continue
        facts, earlier = ({**vars(one.history), **one.covariates} for one in (row, first))
        if differing := [name for name in facts if facts[name] != earlier[name]]:
            raise MdssError(
                f"{table.path}: patient {row.id!r} is in rows {first_number} and {number}, "
                f"which differ in {listing(differing)}"
            )
        merged[identity] = (first_number, replace(first, slides=first.slides + row.slides))
    uses = Counter(key for key, _ in merged)
    for (key, site), (number, patient) in merged.items():
        if uses[key] > 1 and not site:
            raise MdssError(
                f"{table.path}: row {number} has no site, but its patient {patient.id!r} "
                "is also in a row that has one"
            )
    return {
        patient.id if uses[key] == 1 else f"{patient.id} ({site})": patient
        for (key, site), (_, patient) in merged.items()
    }


def _absent(columns: Columns) -> list[str]:
    return [
        f"The table has no recognised column for {what}; name one as `{role}` under [clinical]."
        for role, what in OUTCOME_COLUMNS.items()
        if role not in columns and TIME_OF.get(role) not in columns
    ]


def _late(patients: Mapping[str, ClinicalPatient]) -> list[str]:
    late = [
        name
        for name, patient in patients.items()
        if (history := patient.history).dmr
        and history.follow_up_months is not None
        and (history.dmr_months or 0) > history.follow_up_months >= 0
    ]
    if not late:
        return []
    return [
        f"The distant recurrence of {listing(late, most=10)} is later than the end of follow-up. "
        "Both times are used as they stand."
    ]
