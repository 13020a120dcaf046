"""Choosing a cutoff, and what it does. A score at or above the cutoff is high risk."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from mdss.arrays import Floats, Mask
from mdss.errors import MdssError
from mdss.stats.inference import Estimate, proportion


def choose_cutoff(scores: ArrayLike, labels: ArrayLike, min_sensitivity: float) -> float:
    """The highest cutoff whose sensitivity is at least `min_sensitivity`."""
    recurrent = np.sort(np.asarray(scores, float)[np.asarray(labels, bool)])[::-1]
    if not len(recurrent):
        raise MdssError("no cutoff can be chosen: no scored patient had a distant recurrence")
    sensitivities = np.arange(1, len(recurrent) + 1) / len(recurrent)
    return float(recurrent[np.argmax(sensitivities >= min_sensitivity)])


def median_cutoff(scores: Floats) -> float:
    """The median, or the next score above it if no score lies below it."""
    median = float(np.median(scores))
    above = scores[scores > median]
    return float(above.min()) if median == scores.min() and len(above) else median


@dataclass(frozen=True)
class Confusion:
    true_positive: int
    false_positive: int
    false_negative: int
    true_negative: int
    sensitivity: Estimate | None
    specificity: Estimate | None
    positive_predictive_value: Estimate | None
    negative_predictive_value: Estimate | None


def confusion(high_risk: Mask, labels: Mask) -> Confusion:
    hit, false_alarm, miss, clear = (
        int(np.sum(called & actual))
        for called in (high_risk, ~high_risk)
        for actual in (labels, ~labels)
    )
    return Confusion(
        hit,
        false_alarm,
        miss,
        clear,
        proportion(hit, hit + miss),
        proportion(clear, clear + false_alarm),
        proportion(hit, hit + false_alarm),
        proportion(clear, clear + miss),
    )
