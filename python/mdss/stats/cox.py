"""Cox models with Efron's rule for ties. What cannot be estimated is set aside with its reason."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from lifelines import CoxPHFitter
from lifelines.exceptions import ConvergenceError

from mdss.arrays import Floats, Ints, Mask
from mdss.stats.covariates import Covariate
from mdss.stats.efron import maximum
from mdss.stats.inference import Z_95, ChiSquare, Estimate, Unavailable, chi_square, normal_p
from mdss.stats.survival import require_events

MAX_LEVELS = 20  # more than AJCC's substages; beyond that a column is free text
# A coefficient on its way to infinity ends with a vast error, here per standard deviation.
DIVERGED_ERROR = 100.0


@dataclass(frozen=True)
class Term:
    covariate: str
    level: str  # empty for an amount
    reference: str
    coefficient: float
    error: float

    def hazard_ratio(self, per: float = 1.0) -> Estimate:
        with np.errstate(over="ignore"):
            ratios = np.exp(per * (self.coefficient + Z_95 * self.error * np.array([0, -1, 1])))
        value, low, high = ratios.tolist()
        return Estimate(value, low, high, normal_p(self.coefficient / self.error))


@dataclass(frozen=True)
class Sample:
    """The patients who have every value that a model needs."""

    times: Floats
    events: Mask
    strata: Ints
    covariates: list[Covariate]

    def design(self) -> Floats:
        return np.hstack([covariate.columns() for covariate in self.covariates])


@dataclass(frozen=True)
class CoxModel:
    sample: Sample
    terms: list[Term]
    log_likelihood: float
    set_aside: dict[str, str]  # why a covariate has no hazard ratio
    stratified_by: list[str]


class _CovariateError(Unavailable):
    def __init__(self, name: str, reason: str, *, stratify: bool = False) -> None:
        super().__init__(reason)
        self.name, self.stratify = name, stratify


def fit_cox(
    times: Floats, events: Mask, covariates: Sequence[Covariate], strata: Sequence[Covariate] = ()
) -> CoxModel:
    """Fit on the complete cases. Of two collinear covariates the later one gives way.

    A category whose hazard ratio would be infinite becomes a stratum, so that the other
    covariates stay adjusted for it.
    """
    require_events(events)
    active, strata = list(covariates), list(strata)
    set_aside: dict[str, str] = {}
    while active:
        try:
            sample = _complete_cases(times, events, active, strata)
            _screen(sample)
            terms, log_likelihood = _fit(sample)
            return CoxModel(sample, terms, log_likelihood, set_aside, [one.name for one in strata])
        except _CovariateError as fault:
            faulty = active.pop([one.name for one in active].index(fault.name))
            set_aside[fault.name] = str(fault)
            if fault.stratify and faulty is not covariates[0]:
                strata.append(faulty)
    if len(covariates) == 1:
        raise Unavailable(set_aside[covariates[0].name])
    raise Unavailable("; ".join(f"{name}: {reason}" for name, reason in set_aside.items()))


def likelihood_ratio(model: CoxModel, name: str) -> ChiSquare:
    """What one covariate adds to the model's others, on the same patients."""
    if name in model.set_aside:
        raise Unavailable(f"{name}: {model.set_aside[name]}")
    sample = model.sample
    others = [one for one in sample.covariates if one.name != name]
    if not others:
        raise Unavailable("; ".join(f"{other}: {why}" for other, why in model.set_aside.items()))
    terms, log_likelihood = _fit(Sample(sample.times, sample.events, sample.strata, others))
    return chi_square(2 * (model.log_likelihood - log_likelihood), len(model.terms) - len(terms))


def _complete_cases(
    times: Floats, events: Mask, covariates: Sequence[Covariate], strata: Sequence[Covariate]
) -> Sample:
    for covariate in covariates:
        if not covariate.known.any():
            raise _CovariateError(covariate.name, "missing for every patient")
        if len(covariate.present_levels()) > MAX_LEVELS:
            raise _CovariateError(covariate.name, f"over {MAX_LEVELS} categories")
        if np.ptp(covariate.values[covariate.known]) == 0:
            raise _CovariateError(covariate.name, "constant: the same for every patient")
    rows = np.all([one.known for one in (*covariates, *strata)], axis=0)
    if not events[rows].any():
        sparsest = min(reversed(covariates), key=lambda one: int(one.known[events].sum()))
        raise _CovariateError(sparsest.name, "no events among the patients who have every value")
    stratum = np.column_stack([np.zeros(len(rows)), *(one.values for one in strata)])[rows]
    numbers = np.unique(stratum, axis=0, return_inverse=True)[1].ravel()
    return Sample(times[rows], events[rows], numbers, [one.take(rows) for one in covariates])


def _screen(sample: Sample) -> None:
    """Raise for the first covariate that is constant, collinear or perfectly separating."""
    informative = np.zeros(len(sample.times), bool)  # at risk at some event of their stratum
    for stratum in np.unique(sample.strata[sample.events]):
        rows = sample.strata == stratum
        informative |= rows & (sample.times >= sample.times[rows & sample.events].min())
    design = np.equal.outer(sample.strata, np.unique(sample.strata[informative])).astype(float)
    for covariate in sample.covariates:
        name, values = covariate.name, covariate.values
        if np.ptp(values[informative]) == 0:
            raise _CovariateError(name, "constant among the patients at risk in this model")
        categorical = bool(covariate.levels) or len(np.unique(values)) == 2
        for level in np.unique(values) if covariate.levels else ():
            if not sample.events[values == level].any():
                reason = f"perfect separation: no events with {covariate.levels[int(level)]!r}"
                raise _CovariateError(name, reason, stratify=True)
        design = np.hstack([design, standardised(covariate.columns())])
        if np.linalg.matrix_rank(design[informative], rtol=1e-7) < design.shape[1]:
            raise _CovariateError(name, "collinear: it follows from the other covariates")
        if any(_separates(sign * x, sample) for x in covariate.columns().T for sign in (1, -1)):
            reason = "perfect separation: its hazard ratio would be zero or infinite"
            raise _CovariateError(name, reason, stratify=categorical)


def _separates(values: Floats, sample: Sample) -> bool:
    """Whether every event befalls a patient with the highest value among those at risk."""
    for stratum in np.unique(sample.strata):
        rows = np.flatnonzero(sample.strata == stratum)
        rows = rows[np.lexsort((-values[rows], -sample.times[rows]))]
        if np.any(sample.events[rows] & (values[rows] < np.maximum.accumulate(values[rows]))):
            return False
    return True


def standardised(design: Floats) -> Floats:
    scaled: Floats = (design - design.mean(axis=0)) / design.std(axis=0, ddof=1)
    return scaled


def _fit(sample: Sample) -> tuple[list[Term], float]:
    design = sample.design()
    names = []
    for covariate in sample.covariates:
        reference, *levels = covariate.present_levels() or ["", ""]
        names += [(covariate.name, level, reference) for level in levels]
    diverged = "perfect or nearly perfect separation: the model has no finite fit"
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            fit = _lifelines_fit(standardised(design), sample)
    except (ConvergenceError, np.linalg.LinAlgError) as error:
        raise _CovariateError(names[-1][0], diverged) from error
    coefficients, errors = fit.params_.to_numpy(), fit.standard_errors_.to_numpy()
    if len(vast := np.flatnonzero(~(errors < DIVERGED_ERROR))):
        raise _CovariateError(names[vast[-1]][0], diverged)
    terms = [
        Term(*name, float(coefficient / scale), float(error / scale))
        for name, coefficient, error, scale in zip(
            names, coefficients, errors, design.std(axis=0, ddof=1), strict=True
        )
    ]
    return terms, float(fit.log_likelihood_)


def _lifelines_fit(design: Floats, sample: Sample) -> CoxPHFitter:
    # From its own start, lifelines stops while the fourth digit is still moving, and in a small
    # cohort with a strong score it can overshoot and return a point far from the maximum.
    start = maximum(design, sample.times, sample.events, sample.strata)
    if start is None:
        raise ConvergenceError("the likelihood has no maximum")
    frame = pd.DataFrame(design).add_prefix("x").assign(time=sample.times, event=sample.events)
    if stratified := bool(sample.strata.any()):
        frame["stratum"] = sample.strata
    fitter = CoxPHFitter(strata="stratum" if stratified else None)
    return fitter.fit(frame, "time", "event", initial_point=start)
