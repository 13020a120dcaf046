"""ROC curves and their areas, with the variance of DeLong et al. (1988). Nothing is flipped."""

import math

import numpy as np

from mdss.arrays import Floats, Mask
from mdss.stats.inference import Estimate, Unavailable, wald

ROUNDING_ERROR = 1e-12


def auc(scores: Floats, labels: Mask) -> Estimate:
    """The area under the curve, tested against 0.5."""
    cases, controls = _placements(scores, labels)
    area = float(cases.mean())
    if min(len(cases), len(controls)) < 2:
        return Estimate(area, note="no interval: one outcome has a single patient")
    error = _standard_error(cases, controls)
    if error > ROUNDING_ERROR:
        return wald(area, error, 0.5, (0.0, 1.0))
    if np.ptp(scores) == 0:
        return Estimate(area, note="no interval: all patients have the same value")
    # Of all the ways to deal out the labels, one separates them this way and one the other way.
    exact_p = 2 / math.comb(len(scores), len(cases))
    note = "the outcomes separate perfectly, so DeLong's interval has no width; p is exact"
    return Estimate(area, area, area, exact_p, note)


def auc_difference(first: Floats, second: Floats, labels: Mask) -> Estimate:
    """The first score's area less the second's, on the same patients."""
    cases, controls = (
        one - other
        for one, other in zip(_placements(first, labels), _placements(second, labels), strict=True)
    )
    difference = float(cases.mean())
    if min(len(cases), len(controls)) < 2:
        return Estimate(difference, note="no test: one outcome has a single patient")
    error = _standard_error(cases, controls)
    if error < ROUNDING_ERROR:
        return Estimate(difference, note="no test: the difference has no variance")
    return wald(difference, error, 0.0, (-1.0, 1.0))


def roc_curve(scores: Floats, labels: Mask) -> tuple[Floats, Floats]:
    """False and true positive rates, from the highest cutoff to the lowest."""
    cutoffs = np.append(np.unique(scores), np.inf)[::-1]
    false_rate, true_rate = (
        1 - np.searchsorted(np.sort(group), cutoffs) / len(group)
        for group in (scores[~labels], scores[labels])
    )
    return false_rate, true_rate


def require_both_outcomes(labels: Mask) -> None:
    if not len(labels):
        raise Unavailable("no patient has both a value and a label")
    if labels.all() or not labels.any():
        outcome = "unfavourable" if labels.all() else "favourable"
        raise Unavailable(f"only one class: all {len(labels)} labelled patients are {outcome}")


def _placements(scores: Floats, labels: Mask) -> tuple[Floats, Floats]:
    """For each case and each control, the share of the other class that it is in order with."""
    require_both_outcomes(labels)
    cases, controls = scores[labels], scores[~labels]
    return _share_below(cases, controls), 1 - _share_below(controls, cases)


def _share_below(values: Floats, others: Floats) -> Floats:
    ordered = np.sort(others)
    twice = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return twice / (2.0 * len(others))


def _standard_error(cases: Floats, controls: Floats) -> float:
    return math.sqrt(cases.var(ddof=1) / len(cases) + controls.var(ddof=1) / len(controls))
