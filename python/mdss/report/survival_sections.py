"""The report's section on one endpoint: Kaplan-Meier, cumulative incidence and Cox models."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.ticker import MaxNLocator

from mdss.arrays import Floats
from mdss.report.figures import BLUE, VERMILION, Figure, Steps, time_figure
from mdss.report.results import CohortResult, Results, Section
from mdss.report.tables import Cell, Table, p_of, p_text
from mdss.stats.analysis import HIGH, LOW, RISK_GROUP, Survival
from mdss.stats.cox import CoxModel
from mdss.stats.inference import Estimate, Unavailable, attempt
from mdss.stats.survival import Curve, at_risk

COLOURS = {LOW: BLUE, HIGH: VERMILION}
LANDMARK_MONTHS = (24.0, 60.0, 120.0)
TICK_MONTHS = (1, 3, 6, 12, 24, 36, 60, 120, 240)
MAX_TICKS = 7
EVENTS_A_TERM = 10  # the usual rule of thumb for a stable Cox model
NO_COMPETING = "the table does not tell deaths of other causes from censoring"


def survival_section(results: Results, key: str) -> Section:
    words = results.endpoints[key]
    cohorts = [(one, one.analysis.survival[key]) for one in results.cohorts]
    longest = max((g.survival.times[-1] for _, s in cohorts for g in s.groups.values()), default=0)
    landmarks = (
        {f"{months / 12:g} years": months for months in LANDMARK_MONTHS}
        if results.in_months
        else {f"time {tick:g}": float(tick) for tick in _ticks(longest, False)[1::2]}
    )
    landmarks = {name: time for name, time in landmarks.items() if time <= longest}

    def figures(name: str, caption: str, incidence: bool) -> list[Figure]:
        return [
            Figure(
                f"{name}-{key}-{one.cohort.name}",
                f"{caption}, {one.title}",
                attempt(_curves, one, results, key, incidence),
            )
            for one, _ in cohorts
        ]

    groups = Table(
        f"kaplan-meier-{key}",
        f"{words.curve} by risk group (Kaplan-Meier)",
        ["Cohort", "Risk group", "Patients", "Events", *(f"At {name}" for name in landmarks)],
        [
            [
                one.cohort,
                name,
                len(group.patients.times),
                int(group.patients.events.sum()),
                *_at(group.survival, landmarks),
            ]
            for one, survival in cohorts
            for name, group in survival.groups.items()
        ],
        "Bands and intervals are log-log. Ticks on a curve mark censored patients.",
    )
    incidence = Table(
        f"incidence-{key}",
        f"Cumulative incidence of {words.event}",
        ["Cohort", "Risk group", "Other deaths", *(f"By {name}" for name in landmarks)],
        [
            [
                one.cohort,
                name,
                int(group.patients.competing.sum()),
                *_at(group.incidence, landmarks),
            ]
            for one, survival in cohorts
            for name, group in survival.groups.items()
            if group.incidence and group.patients.competing is not None
        ],
        "Aalen-Johansen estimates, with deaths of other causes as a competing risk. Kaplan-Meier "
        "censors those deaths, and so overstates the share of patients who have the event.",
    )
    return Section(
        words.title,
        words.meaning,
        [
            figures("kaplan-meier", "Kaplan-Meier curves", False),
            _tests_table(cohorts, key),
            groups,
            _cox_table(cohorts, key, results.score_step),
            _added_value_table(cohorts, key),
            figures("incidence", "Cumulative incidence", True),
            incidence,
        ],
    )


def _ticks(longest: float, in_months: bool) -> Floats:
    if in_months:
        step = next((step for step in TICK_MONTHS if longest < step * MAX_TICKS), TICK_MONTHS[-1])
        return np.arange(0, max(longest, step) + 1e-9, step, dtype=float)
    ticks = np.array(MaxNLocator(MAX_TICKS, steps=[1, 2, 5, 10]).tick_values(0, longest or 1))
    return ticks[ticks <= (longest or 1)]


def _at(curve: Curve, landmarks: dict[str, float]) -> list[Cell]:
    beyond = Unavailable("nobody in the group was followed that long")
    return [curve.at(time) or beyond for time in landmarks.values()]


def _curves(one: CohortResult, results: Results, key: str, incidence: bool) -> bytes:
    survival, words = one.analysis.survival[key], results.endpoints[key]
    if not survival.groups:
        raise Unavailable("no patient has a known outcome and time")
    longest = max(group.survival.times[-1] for group in survival.groups.values())
    ticks = _ticks(longest, results.in_months)
    lines = {}
    for name, group in survival.groups.items():
        curve, patients = group.incidence if incidence else group.survival, group.patients
        if curve is None:
            raise Unavailable(NO_COMPETING)
        censored = patients.times[:0] if incidence else patients.times[~patients.events]
        lines[name] = Steps(COLOURS[name], curve, censored, at_risk(patients.times, ticks))
    remark = ""
    if not incidence and not isinstance(survival.logrank, Unavailable):
        remark = f"Log-rank p = {p_text(survival.logrank.p)}".replace("= <", "< ")
    across = "Months" if results.in_months else "Time"
    up = f"Incidence of {words.event}" if incidence else words.curve
    return time_figure(one.title, lines, ticks, (across, up), remark)


def step_text(step: float) -> str:
    return f" per {step:g}" if step != 1 else ""


def hazard_ratios(
    model: CoxModel | Unavailable, name: str, step: float = 1.0
) -> dict[str, Estimate | Unavailable]:
    """One covariate's hazard ratios by contrast. "" is an amount's, or says why there are none."""
    if isinstance(model, Unavailable):
        return {"": model}
    if name in model.set_aside:
        fate = "; the model is stratified by it" if name in model.stratified_by else ""
        return {"": Unavailable(f"{name}: {model.set_aside[name]}{fate}")}
    return {
        term.level and f"{term.level} against {term.reference}": term.hazard_ratio(step)
        for term in model.terms
        if term.covariate == name
    }


def _tests_table(cohorts: Sequence[tuple[CohortResult, Survival]], key: str) -> Table:
    rows: list[list[Cell]] = []
    for one, survival in cohorts:
        test = survival.logrank
        (ratio,) = hazard_ratios(survival.high_against_low, RISK_GROUP).values()
        chi2 = test if isinstance(test, Unavailable) else test.chi2
        size = [survival.n, survival.events]
        rows.append([one.cohort, *size, chi2, p_of(test), ratio, survival.c_index])
    header = ["Cohort", "Patients", "Events", "Log-rank χ²", "p", "HR, high against low", "C-index"]
    note = (
        "The C-index is Harrell's, for the score itself. Below 0.5 the score points the wrong way."
    )
    return Table(f"logrank-{key}", "The two risk groups compared", header, rows, note)


def _cox_table(cohorts: Sequence[tuple[CohortResult, Survival]], key: str, step: float) -> Table:
    note = (
        "Hazard ratios (HR) are per unit unless a step is given, with Efron's rule for ties and "
        "Wald's intervals. PH tests proportional hazards in the multivariable model: a small p "
        "means that the HR changes with time, so that the one shown is an average."
    )
    for one, survival in cohorts:
        if isinstance(model := survival.multivariable, CoxModel):
            events = int(model.sample.events.sum())
            if events < EVENTS_A_TERM * len(model.terms):
                note += (
                    f" In {one.cohort.name}, {events} events are few for {len(model.terms)} terms."
                )
    header = ["Cohort", "Variable", "n", "Univariable HR", "p", "Multivariable HR", "p"]
    return Table(
        f"cox-{key}",
        "Cox regression",
        [*header, "PH p"],
        [[one.cohort, *row] for one, survival in cohorts for row in _cox_rows(survival, step)],
        note,
    )


def _cox_rows(survival: Survival, score_step: float) -> Iterator[list[Cell]]:
    hazards, full = survival.hazards, survival.multivariable
    for at, (name, model) in enumerate(survival.univariable.items()):
        step = 1.0 if at else score_step
        alone, together = hazard_ratios(model, name, step), hazard_ratios(full, name, step)
        count = len(model.sample.times) if isinstance(model, CoxModel) else None
        drift = None if isinstance(hazards, Unavailable) else p_of(hazards[0].get(name))
        for contrast in [contrast for contrast in {**alone, **together} if contrast] or [""]:
            ratios = [found.get(contrast, found.get("")) for found in (alone, together)]
            cells = [cell for ratio in ratios for cell in (ratio, _p(ratio))]
            yield [
                f"{name}: {contrast}" if contrast else name + step_text(step),
                count,
                *cells,
                drift,
            ]
            count = drift = None
    if isinstance(full, CoxModel):
        overall = p_of(hazards if isinstance(hazards, Unavailable) else hazards[1])
        title = f"all together ({full.sample.events.sum()} events)"
        yield [title, len(full.sample.times), None, None, None, None, overall]


def _p(ratio: Estimate | Unavailable | None) -> Cell:
    return p_of(ratio) if isinstance(ratio, Estimate) else None


def _added_value_table(cohorts: Sequence[tuple[CohortResult, Survival]], key: str) -> Table:
    rows: list[list[Cell]] = []
    for one, survival in cohorts:
        model, test = survival.with_established, survival.added_value
        if isinstance(test, Unavailable) or isinstance(model, Unavailable):
            rows.append([one.cohort, "", None, None, p_of(test), p_of(test)])
            continue
        others = [covariate.name for covariate in model.sample.covariates[1:]]
        others += [f"{name} (as strata)" for name in model.stratified_by]
        size = [len(model.sample.times), int(model.sample.events.sum())]
        rows.append([one.cohort, ", ".join(others), *size, test.chi2, p_of(test)])
    return Table(
        f"added-value-{key}",
        "What the score adds",
        ["Cohort", "Added to", "Patients", "Events", "Likelihood-ratio χ²", "p"],
        rows,
        "Cox models with and without the score, on the same patients; one degree of freedom.",
    )
