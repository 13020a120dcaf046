"""The score test of proportional hazards, as in `cox.zph` of R's survival package.

It asks whether a coefficient drifts with the Kaplan-Meier transform of time. lifelines offers
only an older approximation, which has no global test.
"""

import numpy as np

from mdss.arrays import Floats, Mask
from mdss.stats.cox import CoxModel
from mdss.stats.inference import ChiSquare, Unavailable, chi_square
from mdss.stats.survival import at_risk

MAX_CONDITION = 1e10


def hazards_test(model: CoxModel) -> tuple[dict[str, ChiSquare], ChiSquare]:
    """The test of each covariate, and the global test."""
    sample = model.sample
    design = sample.design() - sample.design().mean(axis=0)
    weights = np.exp(design @ [term.coefficient for term in model.terms])
    design /= design.std(axis=0)
    clock = _transformed(sample.times, sample.events)
    count = design.shape[1]
    score, information = np.zeros(2 * count), np.zeros((2 * count, 2 * count))
    for stratum in np.unique(sample.strata[sample.events]):
        rows = sample.strata == stratum
        parts = _score_and_information(
            design[rows], weights[rows], sample.times[rows], sample.events[rows], clock[rows]
        )
        score, information = score + parts[0], information + parts[1]
    if np.linalg.cond(information) > MAX_CONDITION:
        raise Unavailable("too few events at different times")

    def test(drifting: list[int]) -> ChiSquare:
        used = [*range(count), *(count + at for at in drifting)]
        solved = np.linalg.solve(information[np.ix_(used, used)], score[used])
        return chi_square(score[used] @ solved, len(drifting))

    each = {
        one.name: test([at for at, term in enumerate(model.terms) if term.covariate == one.name])
        for one in sample.covariates
    }
    return each, test(list(range(count)))


def _transformed(times: Floats, events: Mask) -> Floats:
    """One less the Kaplan-Meier estimate just before each time, centred on the events."""
    moments, failures = np.unique(times[events], return_counts=True)
    survival = np.append(1.0, np.cumprod(1 - failures / at_risk(times, moments)))
    fallen: Floats = 1 - survival[np.searchsorted(moments, times)]
    return fallen - float(fallen[events].mean())


def _score_and_information(
    design: Floats, weights: Floats, times: Floats, events: Mask, clock: Floats
) -> tuple[Floats, Floats]:
    """Those of Efron's likelihood, for the columns followed by the columns times the clock."""
    order = np.argsort(times, kind="stable")
    design, weights, times, events, clock = (
        values[order] for values in (design, weights, times, events, clock)
    )
    failed, clock = times[events], clock[events]
    first, after = np.searchsorted(failed, times, "left"), np.searchsorted(failed, times, "right")
    # Efron: at the k-th of d tied events, k/d of each of those patients has left the risk set.
    gone = (np.arange(len(failed)) - first[events]) / (after - first)[events]

    def running(values: Floats) -> Floats:
        return np.concatenate([np.zeros_like(values[:1]), np.cumsum(values, axis=0)])

    weighted = weights[:, None] * np.column_stack([np.ones(len(times)), design])
    tied = running(weighted[events])
    totals = np.cumsum(weighted[::-1], axis=0)[::-1][np.searchsorted(times, failed)]
    totals -= gone[:, None] * (tied[after[events]] - tied[first[events]])
    means = totals[:, 1:] / totals[:, :1]

    def covariance(power: int) -> Floats:
        """The sum over events of the risk set's covariance, times that power of the clock."""
        share = clock**power / totals[:, 0]
        left = running(share * gone)
        exposure = running(share)[after] - events * (left[after] - left[first])
        total: Floats = (design.T * weights * exposure) @ design - (means.T * clock**power) @ means
        return total

    residuals = design[events] - means
    score = np.concatenate([residuals.sum(axis=0), clock @ residuals])
    return score, np.block([[covariance(0), covariance(1)], [covariance(1), covariance(2)]])
