"""The report's sections on who was studied: the summary, the cohorts and the exclusions."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from mdss.report.results import CohortResult, Results, Section
from mdss.report.survival_sections import hazard_ratios, step_text
from mdss.report.tables import DASH, Cell, Table, p_of
from mdss.stats.covariates import Covariate
from mdss.stats.cox import MAX_LEVELS
from mdss.stats.inference import Unavailable
from mdss.stats.survival import kaplan_meier, median_time
from mdss.study.clinical_records import EVERYTHING


def summary_section(results: Results) -> Section:
    key, words = next(iter(results.endpoints.items()))
    labelled: list[list[Cell]] = []
    followed: list[list[Cell]] = []
    for one in results.cohorts:
        analysis, survival = one.analysis, one.analysis.survival[key]
        counts, score = analysis.confusion, analysis.cohort.score.name
        rates: list[Cell] = (
            [counts] * 2
            if isinstance(counts, Unavailable)
            else [counts.sensitivity, counts.specificity]
        )
        if analysis.cohort.labels is not None:
            labels = analysis.cohort.labelled()[1]
            size = [len(labels), int(labels.sum())]
            labelled.append([one.cohort, *size, analysis.auc, p_of(analysis.auc), *rates])
        adjusted = hazard_ratios(survival.multivariable, score, results.score_step)[""]
        test = p_of(survival.logrank)
        followed.append(
            [
                one.cohort,
                survival.n,
                survival.events,
                survival.c_index,
                test,
                adjusted,
                p_of(adjusted),
            ]
        )
    has_covariates = any(one.analysis.cohort.covariates for one in results.cohorts)
    ratio = f"{'Multivariable ' * has_covariates}HR{step_text(results.score_step)}"
    return Section(
        "Summary",
        f"A score of {results.cohorts[0].analysis.cutoff:.4g} or more is high risk: "
        f"{results.cutoff_source}. Intervals are 95%. P values are two-sided and not corrected "
        "for multiple tests.",
        [
            Table(
                "summary-label",
                results.outcome,
                ["Cohort", "Labelled", "Unfavourable", "AUC", "p", "Sensitivity", "Specificity"],
                labelled,
            ),
            Table(
                f"summary-{key}",
                words.title,
                ["Cohort", "Patients", "Events", "C-index", "Log-rank p", ratio, "p"],
                followed,
            ),
        ],
    )


def cohort_section(results: Results) -> Section:
    columns = [dict(_characteristics(one, results)) for one in results.cohorts]
    lines = list(dict.fromkeys(line for column in columns for line in column))
    order = {name: at for at, name in enumerate(dict.fromkeys(name for name, _ in lines))}
    lines.sort(key=lambda line: (order[line[0]], line[1] == "unknown", line[1].casefold()))
    table = Table(
        "cohorts",
        "Characteristics of the scored patients",
        ["Characteristic", "Value", *(one.title for one in results.cohorts)],
        [
            [*line, *(column.get(line, _absent(line, column)) for column in columns)]
            for line in lines
        ],
        "Counts are n (%).",
    )
    return Section("Cohorts", "", [table])


def _absent(line: tuple[str, str], column: dict[tuple[str, str], str]) -> str:
    """What a cohort shows on a line that only other cohorts have."""
    name, what = line
    recorded = any(name == other for other, _ in column)
    counted = not what.startswith("median") and (name, "median (range)") not in column
    return "0" if recorded and (counted or what == "unknown") else DASH


def _characteristics(one: CohortResult, results: Results) -> Iterator[tuple[tuple[str, str], str]]:
    cohort = one.analysis.cohort
    yield ("patients", "n"), str(len(cohort.score.values))
    endpoint = next(iter(cohort.endpoints.values()))
    follow_up = Covariate("follow-up" + ", months" * results.in_months, endpoint.times)
    for covariate in (*one.described, cohort.score, follow_up):
        yield from (((covariate.name, what), text) for what, text in _describe(covariate))
    known = endpoint.take(follow_up.known)
    if len(known.times) and (median := median_time(kaplan_meier(known.times, ~known.events))):
        yield (follow_up.name, "median by reverse Kaplan-Meier"), _rounded(median)


def _describe(covariate: Covariate) -> Iterator[tuple[str, str]]:
    def share(count: int) -> str:
        return f"{count} ({100 * count / len(covariate.values):.1f})"

    values = covariate.values[covariate.known]
    distinct, counts = np.unique(values, return_counts=True)
    if covariate.levels and len(distinct) > MAX_LEVELS:
        yield "categories", str(len(distinct))
    elif covariate.levels:
        yield from zip(covariate.present_levels(), map(share, counts), strict=True)
    elif distinct.tolist() == [0, 1]:
        yield from zip("01", map(share, counts), strict=True)
    elif len(values):
        median, least, most = map(_rounded, np.quantile(values, [0.5, 0, 1]))
        yield "median (range)", f"{median} ({least} to {most})"
    if missing := int(np.sum(~covariate.known)):
        yield "unknown", share(missing)


def _rounded(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def exclusion_section(results: Results) -> Section:
    counted: list[list[Cell]] = []
    listed: list[list[Cell]] = []
    for one in results.cohorts:
        lines = [(out.stage, out.reason, out.kind, out.name) for out in one.exclusions]
        lines.sort(key=lambda line: (line[0] != EVERYTHING, line[:3]))
        for (stage, reason, kind), count in Counter(line[:3] for line in lines).items():
            counts = [count if kind == which else None for which in ("patient", "slide")]
            counted.append([one.cohort, stage, reason, *counts])
        listed += [[one.cohort, kind, name, stage, reason] for stage, reason, kind, name in lines]
    return Section(
        "Exclusions",
        "A patient who lacks what one analysis needs stays in the others."
        if listed
        else "No patient or slide was left out of any analysis.",
        [
            Table(
                "exclusion-counts",
                "Patients and slides left out",
                ["Cohort", "Left out of", "Reason", "Patients", "Slides"],
                counted,
            ),
            Table(
                "exclusions",
                "Each patient and slide left out",
                ["Cohort", "Kind", "Name", "Left out of", "Reason"],
                listed,
                folded=True,
            ),
        ],
    )
