"""The study's statistics for any score column of any table."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mdss.arrays import Floats
from mdss.errors import MdssError
from mdss.files import write_json
from mdss.report.metrics import Metrics, cohort_metrics
from mdss.report.results import (
    CohortResult,
    EndpointWords,
    Results,
    endpoint_of,
    missing_covariates,
)
from mdss.report.results_page import write_results
from mdss.report.tables import CohortName
from mdss.settings.clinical import TimeUnit
from mdss.stats.analysis import Cohort, analyse, calibration_of
from mdss.stats.covariates import Covariate
from mdss.stats.cutoff import median_cutoff
from mdss.study.clinical_columns import are_body_sites, usual_role
from mdss.study.clinical_records import Exclusion, patient_key
from mdss.study.outcomes import Ending, Outcome, outcome
from mdss.study.table_file import Column, Table, read_table, same_header
from mdss.study.table_times import MONTHS_IN, read_amounts, unit_in_header
from mdss.study.table_values import has_code, is_missing, read_covariate, read_flags, read_numbers

SURVIVAL = EndpointWords(
    "Survival", "the event", "Event-free share", "Patients without the event are censored."
)


def evaluate_table(
    table: Path | str,
    *,
    score: str,
    time: str,
    event: str,
    out: Path | str,
    event_value: str | None = None,
    competing_value: str | None = None,
    time_unit: TimeUnit | None = None,
    label: str | None = None,
    cutoff: float | None = None,
    covariates: Sequence[str] = (),
    sheet: str | None = None,
) -> Metrics:
    """Write report.html and metrics.json into `out`, and return the metrics.

    `event_value` and `competing_value` are the codes in the event column for the event and for
    a death of another cause. Without a cutoff, the risk groups split at the median.
    """
    if time_unit not in (None, *MONTHS_IN):
        raise MdssError(f"the time unit is days, months or years, not {time_unit!r}")
    if cutoff is not None and not np.isfinite(cutoff):
        raise MdssError(f"the cutoff must be a number, not {cutoff}")
    table, out = Path(table), Path(out)
    named = [score, time, event, *filter(None, [label]), *covariates]
    rows = read_table(table, lambda header: any(same_header(header, one) for one in named), sheet)
    rows, exclusions = _scored_rows(rows, score)
    _require_one_row_each(rows)
    names = _row_names(rows)
    unit = time_unit or unit_in_header(rows.column(time).name)
    outcomes = _outcomes(rows.column(time), rows.column(event), unit, event_value, competing_value)
    others = [
        Covariate.of(name, read_covariate(rows.column(name)))
        for name in dict.fromkeys(covariates)
        if rows.column(name).name != rows.column(score).name
    ]
    cohort = Cohort(
        Covariate.of(score, read_numbers(rows.column(score))),
        _labels(rows, label, event, event_value) if label else None,
        {"survival": endpoint_of(outcomes, competing_value is not None)},
        others,
        others,
    )
    exclusions += [
        Exclusion("patient", name, reason, "survival")
        for name, reason in zip(names, outcomes, strict=True)
        if isinstance(reason, str)
    ]
    exclusions += missing_covariates(names, others)
    if cohort.labels is not None:
        exclusions += [
            Exclusion("patient", names[at], "label missing", "ROC and cutoff")
            for at in np.flatnonzero(np.isnan(cohort.labels))
        ]

    scores, calibration = cohort.score.values, calibration_of(cohort)
    analysis = analyse(cohort, median_cutoff(scores) if cutoff is None else cutoff, calibration)
    results = Results(
        [CohortResult(CohortName(table.stem, ""), analysis, others, exclusions)],
        {"survival": SURVIVAL},
        f"Outcome in column {label}",
        "the groups split at the median" if cutoff is None else "this cutoff was given",
        calibration,
        "these same patients (so its fit is optimistic)",
        score_step=0.1 if scores.min() >= 0 and scores.max() <= 1 and np.any(scores % 1) else 1.0,
        in_months=unit is not None,
    )
    about = {
        "Table": table.name,
        "Score": score,
        "Time": f"{time}, in {unit}" if unit else time,
        "Event": event if event_value is None else f"{event} is {event_value}",
    }
    write_results(out, f"{score} in {table.name}", results, about=about)
    metrics = cohort_metrics(results.cohorts[0], calibration)
    write_json(out / "metrics.json", metrics)
    return metrics


def _scored_rows(table: Table, score: str) -> tuple[Table, list[Exclusion]]:
    scored = [not is_missing(cell) for cell in table.column(score).cells]
    if not any(scored):
        raise MdssError(f"{table.path}: column {score!r} has no values")
    unscored = _row_names(table.where(not has for has in scored))
    return table.where(scored), [Exclusion("patient", name, "score missing") for name in unscored]


def _usual_cells(table: Table, role: str) -> list[str]:
    """The patients' IDs or sites, if a header says that a column holds them."""
    at = next((at for at, name in enumerate(table.header) if usual_role(name) == role), None)
    return ["" if at is None or is_missing(cells[at]) else cells[at] for _, cells in table.rows]


def _row_names(table: Table) -> list[str]:
    ids = _usual_cells(table, "patient")
    return [name or f"row {row}" for name, (row, _) in zip(ids, table.rows, strict=True)]


def _require_one_row_each(table: Table) -> None:
    """A patient counted twice would make every interval too narrow."""
    first_rows: dict[tuple[str, str], int] = {}
    ids, sites = _usual_cells(table, "patient"), _usual_cells(table, "site")
    if are_body_sites(sites):
        sites = [""] * len(ids)
    for name, site, (row, _) in zip(ids, sites, table.rows, strict=True):
        first = first_rows.setdefault((patient_key(name), patient_key(site)), row)
        if name and first != row:
            raise MdssError(
                f"{table.path}: patient {name!r} is in rows {first} and {row}; "
                "the statistics need one row for each patient"
            )


def _outcomes(
    time: Column, event: Column, unit: TimeUnit | None, value: str | None, competing: str | None
) -> list[Outcome | str]:
    fix = "say which value is the event with --event-value"
    events = read_flags(event, [] if value is None else [value], fix)
    others = has_code(event, [] if competing is None else [competing])
    scale = MONTHS_IN[unit] if unit else 1.0
    return [
        "event missing"
        if happened is None
        else outcome(
            None if amount is None else amount * scale,
            Ending.EVENT if happened else Ending.OTHER_DEATH if other else Ending.CENSORED,
        )
        for amount, happened, other in zip(read_amounts(time, unit), events, others, strict=True)
    ]


def _labels(table: Table, label: str, event: str, event_value: str | None) -> Floats:
    column = table.column(label)
    is_event = event_value is not None and column.name == table.column(event).name
    values = [str(event_value)] if is_event else []
    return np.array(read_flags(column, values, "write a label as 1 or 0"), float)
