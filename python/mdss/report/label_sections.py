"""The report's sections on the label: ROC, the cutoff, other scores, and calibration."""

from collections.abc import Iterator

import numpy as np

from mdss.report.figures import Figure, calibration_figure, roc_figure
from mdss.report.results import (
    FEATURE_ALONE,
    OTHER_MODELS,
    WITHOUT_FEATURE,
    CohortResult,
    Results,
    Section,
)
from mdss.report.tables import Cell, Table, number_text, p_of
from mdss.stats.analysis import Comparison
from mdss.stats.inference import Unavailable, attempt, given
from mdss.stats.roc import roc_curve

SCORES_TABULATED = 11


def roc_section(results: Results) -> Section:
    figures = [
        Figure(f"roc-{one.cohort.name}", f"ROC curve, {one.title}", attempt(_roc, one))
        for one in results.cohorts
    ]
    header = ["Cohort", "Risk group", "Unfavourable", "Favourable"]
    confusion = Table(
        "confusion",
        f"Risk groups at the cutoff of {results.cohorts[0].analysis.cutoff:.4g}",
        [*header, "Sensitivity", "Specificity", "Predictive value"],
        [row for one in results.cohorts for row in _confusion_rows(one)],
        "The predictive value is the share of the group whose outcome was the predicted one. "
        "Intervals are Wilson's.",
    )
    models = Table(
        "auc",
        "Area under the curve",
        ["Cohort", "Predictor", "Patients", "AUC", "p against 0.5", "Score's lead", "p, paired"],
        [row for one in results.cohorts for row in _model_rows(one)],
        "Intervals and tests are DeLong's. The lead is the score's AUC less the other "
        "predictor's, on the patients who have both.",
    )
    return Section(
        "ROC and cutoff",
        "How well the score tells unfavourable patients from favourable ones. A higher score is "
        "taken as worse, so an AUC below 0.5 means that it points the wrong way.",
        [figures, models, confusion],
    )


def _roc(one: CohortResult) -> bytes:
    analysis, cohort = one.analysis, one.analysis.cohort
    scores, labels = cohort.labelled()
    curves = {
        f"{cohort.score.name}, AUC {given(analysis.auc).value:.3f}": roc_curve(scores, labels)
    }
    for rival in cohort.rivals.get(OTHER_MODELS, ()):
        comparison = analysis.comparisons[OTHER_MODELS][rival.name]
        if isinstance(comparison, Comparison):
            curves[f"{rival.name}, {comparison.auc.value:.3f}"] = roc_curve(*cohort.labelled(rival))
    high = scores >= analysis.cutoff
    return roc_figure(one.title, curves, (float(high[~labels].mean()), float(high[labels].mean())))


def _confusion_rows(one: CohortResult) -> list[list[Cell]]:
    counts = one.analysis.confusion
    if one.analysis.cohort.labels is None:
        return []
    if isinstance(counts, Unavailable):
        return [[one.cohort, "both", *[counts] * 5]]
    high = [counts.true_positive, counts.false_positive, counts.sensitivity, None]
    low = [counts.false_negative, counts.true_negative, None, counts.specificity]
    return [
        [one.cohort, "high risk", *high, counts.positive_predictive_value],
        [one.cohort, "low risk", *low, counts.negative_predictive_value],
    ]


def _model_rows(one: CohortResult) -> Iterator[list[Cell]]:
    analysis, cohort = one.analysis, one.analysis.cohort
    if cohort.labels is None:
        return
    count = len(cohort.labelled()[1])
    yield [one.cohort, cohort.score.name, count, analysis.auc, p_of(analysis.auc), None, None]
    for name, rival in analysis.comparisons.get(OTHER_MODELS, {}).items():
        count_cell = rival if isinstance(rival, Unavailable) else rival.n
        yield [one.cohort, name, count_cell, *_compared(rival)]


def _compared(rival: Comparison | Unavailable | None) -> list[Cell]:
    """Its AUC and p, then the score's lead over it and p."""
    if not isinstance(rival, Comparison):
        return [rival] * 4
    return [rival.auc, p_of(rival.auc), rival.difference, p_of(rival.difference)]


def feature_section(results: Results) -> Section | None:
    rows: list[list[Cell]] = []
    for one in results.cohorts:
        without, alone = (
            one.analysis.comparisons.get(kind, {}) for kind in (WITHOUT_FEATURE, FEATURE_ALONE)
        )
        for name in {**without, **alone}:
            area, _, loss, p = _compared(without.get(name))
            rows.append([one.cohort, name, area, loss, p, *_compared(alone.get(name))[:2]])
    table = Table(
        "features",
        "Each regional feature removed, and alone",
        [
            "Cohort",
            "Feature",
            "AUC without it",
            "AUC lost",
            "p, paired",
            "AUC alone",
            "p against 0.5",
        ],
        rows,
        "Alone, a feature is its mean over the patient's sequences, and an AUC below 0.5 means "
        "that higher values go with a favourable course.",
    )
    text = (
        "To remove a feature, the network's dense layers are fitted again without it. The "
        "features overlap, so the others may make up for one that matters."
    )
    return Section("Features", text, [table]) if rows else None


def calibration_section(results: Results) -> Section:
    title, calibration = "Calibration", results.calibration
    checks = [(one, one.analysis.calibration) for one in results.cohorts]
    figures = [
        Figure(
            f"calibration-{one.cohort.name}",
            f"Calibration, {one.title}",
            check
            if isinstance(check, Unavailable)
            else calibration_figure(one.title, check.groups),
        )
        for one, check in checks
    ]
    rows: list[list[Cell]] = []
    probabilities: list[list[Cell]] = []
    text = ""
    if not isinstance(calibration, Unavailable):
        for one, check in checks:
            cells: list[Cell] = (
                [check] * 6
                if isinstance(check, Unavailable)
                else [
                    check.n,
                    check.observed,
                    check.expected,
                    check.slope,
                    check.brier,
                    check.brier_without_score,
                ]
            )
            rows.append([one.cohort, *cells])
        scores = np.concatenate([one.analysis.cohort.score.values for one in results.cohorts])
        grid = np.linspace(scores.min(), scores.max(), SCORES_TABULATED)
        probabilities = np.column_stack([grid, calibration.probability(grid)]).tolist()
        text = (
            f"The score is no probability. Logistic regression with Firth's penalty, fitted on "
            f"{results.calibration_source}, turns it into one: the log odds of an unfavourable "
            f"outcome have the intercept {number_text(calibration.intercept)} and the slope "
            f"{number_text(calibration.slope)}. That holds only where the outcome is about as "
            "common, and follow-up about as long. The points are groups of patients by score."
        )
    header = [
        "Cohort",
        "Patients",
        "Observed",
        "Expected",
        "Slope",
        "Brier score",
        "Without the score",
    ]
    return Section(
        title,
        text,
        [
            figures,
            Table(
                "calibration",
                "Unfavourable outcomes, observed and expected",
                header,
                rows,
                "A slope of 1 is ideal; below it the probabilities are too extreme. A lower Brier "
                "score is better. The last column is the Brier score of giving every patient the "
                "cohort's own share.",
            ),
            Table(
                "probability",
                "From score to probability",
                ["Score", "Probability"],
                probabilities,
                folded=True,
            ),
        ],
    )
