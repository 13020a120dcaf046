"""From a score to a probability, and how well that probability holds in a cohort."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from mdss.arrays import Floats, Mask
from mdss.stats.inference import Estimate, Unavailable, proportion, wald
from mdss.stats.roc import require_both_outcomes

MAX_STEPS = 500
MAX_STEP = 2.0  # log odds a standard deviation; a longer Newton step can overshoot
PATIENTS_A_GROUP = 10
MAX_GROUPS = 10


@dataclass(frozen=True)
class Calibration:
    intercept: float
    slope: float
    slope_error: float

    def log_odds(self, scores: Floats) -> Floats:
        return self.intercept + self.slope * scores

    def probability(self, scores: Floats) -> Floats:
        probabilities: Floats = expit(self.log_odds(scores))
        return probabilities


@dataclass(frozen=True)
class CalibrationCheck:
    n: int
    observed: int
    expected: float
    brier: float
    brier_without_score: float  # of giving everyone the cohort's own share of recurrences
    slope: Estimate | None  # 1 is ideal; below 1 the probabilities are too extreme
    groups: list[tuple[float, Estimate]]  # mean probability and observed share, by rising score


def calibrate(scores: Floats, labels: Mask) -> Calibration:
    """Logistic regression with Firth's penalty, which stays finite under perfect separation."""
    require_both_outcomes(labels)
    if np.ptp(scores) == 0:
        raise Unavailable("all patients have the same score")
    centre, scale = float(scores.mean()), float(scores.std())
    design = np.column_stack([np.ones(len(scores)), (scores - centre) / scale])
    coefficients = np.zeros(2)
    for _ in range(MAX_STEPS):
        fitted = expit(design @ coefficients)
        weights = fitted * (1 - fitted)
        covariance = np.linalg.pinv((design.T * weights) @ design)
        leverage = weights * np.sum(design @ covariance * design, axis=1)
        # The penalty counts each patient 1 + leverage times, which also damps the step.
        curvature = (design.T * weights * (1 + leverage)) @ design
        gradient = design.T @ (labels - fitted + leverage * (0.5 - fitted))
        step = np.linalg.pinv(curvature) @ gradient
        if (length := np.abs(step).max()) < 1e-9:
            slope = float(coefficients[1] / scale)
            error = float(np.sqrt(covariance[1, 1]) / scale)
            return Calibration(float(coefficients[0]) - slope * centre, slope, error)
        coefficients += step * min(1.0, MAX_STEP / length)
    raise Unavailable("the logistic fit does not converge")


def check_calibration(calibration: Calibration, scores: Floats, labels: Mask) -> CalibrationCheck:
    if not len(labels):
        raise Unavailable("no patient has a label")
    predicted = calibration.probability(scores)
    try:
        refit = calibrate(calibration.log_odds(scores), labels)
        slope = wald(refit.slope, refit.slope_error, 1.0)
    except Unavailable:
        slope = None
    # Groups are cut at quantiles, so that patients with one score stay together.
    count = np.clip(len(scores) // PATIENTS_A_GROUP, 2, MAX_GROUPS)
    group = np.searchsorted(np.quantile(scores, np.arange(1, count) / count), scores)
    groups = [
        (float(predicted[group == at].mean()), share)
        for at in range(count)
        if (share := proportion(int(labels[group == at].sum()), int(np.sum(group == at))))
    ]
    return CalibrationCheck(
        len(labels),
        int(labels.sum()),
        float(predicted.sum()),
        float(np.mean((predicted - labels) ** 2)),
        float(labels.var()),
        slope,
        groups,
    )
