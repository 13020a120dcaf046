"""The score test of proportional hazards, as in `cox.zph` of R's survival package.

It asks whether a coefficient drifts with the Kaplan-Meier transform of time. lifelines offers
only an older approximation, which has no global test.
"""

import numpy as np

from mdss.arrays import Floats, Mask
from mdss.stats.cox import CoxModel, standardised
from mdss.stats.efron import likelihood
from mdss.stats.inference import ChiSquare, Unavailable, chi_square
from mdss.stats.survival import at_risk

MAX_CONDITION = 1e10


def hazards_test(model: CoxModel) -> tuple[dict[str, ChiSquare], ChiSquare]:
    """The test of each covariate, and the global test."""
    sample = model.sample
    risk = sample.design() @ [term.coefficient for term in model.terms]
    design, clock = standardised(sample.design()), _transformed(sample.times, sample.events)
    count = design.shape[1]
    # The model gains a second copy of each column, multiplied by the clock.
    plain, once, twice = (
        likelihood(design, risk, sample.times, sample.events, sample.strata, clock**power)
        for power in range(3)
    )
    score = np.concatenate([plain.score, once.score])
    information = np.block(
        [[plain.information, once.information], [once.information, twice.information]]
    )
    if np.linalg.cond(information) > MAX_CONDITION:
        raise Unavailable("too few events at different times")

    def test(drifting: list[int]) -> ChiSquare:
        used = [*range(count), *(count + at for at in drifting)]
        solved = np.linalg.solve(information[np.ix_(used, used)], score[used])
        return chi_square(float(score[used] @ solved), len(drifting))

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
