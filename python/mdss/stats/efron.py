"""Efron's partial likelihood and its derivatives, without a loop over patients."""

from dataclasses import dataclass

import numpy as np

from mdss.arrays import Floats, Ints, Mask

MAX_STEPS = 40
MAX_HALVINGS = 20
CONVERGED_STEP = 1e-8
LIKELIHOOD_ROUNDING = 1e-12


@dataclass(frozen=True)
class Likelihood:
    log: float
    score: Floats
    information: Floats


def likelihood(
    design: Floats,
    risk: Floats,
    times: Floats,
    events: Mask,
    strata: Ints,
    clock: Floats | None = None,
) -> Likelihood:
    """At the log hazards `risk`. A clock weights each event's part of the derivatives."""
    clock = np.ones(len(times)) if clock is None else clock
    parts = []
    for stratum in np.unique(strata[events]):
        rows = np.flatnonzero(strata == stratum)
        rows = rows[np.argsort(times[rows], kind="stable")]
        parts.append(_stratum(design[rows], risk[rows], times[rows], events[rows], clock[rows]))
    return Likelihood(
        sum(part.log for part in parts),
        np.sum([part.score for part in parts], axis=0),
        np.sum([part.information for part in parts], axis=0),
    )


def maximum(design: Floats, times: Floats, events: Mask, strata: Ints) -> Floats | None:
    """The best coefficients by Newton's method with halved steps; None if they are infinite."""
    coefficients = np.zeros(design.shape[1])
    here = likelihood(design, design @ coefficients, times, events, strata)
    for _ in range(MAX_STEPS):
        step: Floats = np.linalg.solve(here.information, here.score)
        if np.abs(step).max() < CONVERGED_STEP:
            return coefficients + step
        for _ in range(MAX_HALVINGS):
            there = likelihood(design, design @ (coefficients + step), times, events, strata)
            if 0 > there.log >= here.log * (1 + LIKELIHOOD_ROUNDING):
                break
            step = step / 2
        else:
            return None
        coefficients, here = coefficients + step, there
    return None


def _running(values: Floats) -> Floats:
    return np.concatenate([np.zeros_like(values[:1]), np.cumsum(values, axis=0)])


def _stratum(
    design: Floats, risk: Floats, times: Floats, events: Mask, clock: Floats
) -> Likelihood:
    """The patients are in order of time."""
    risk = risk - (risk.max() + risk.min()) / 2  # keeps the exponentials in range
    weights, failed, clock = np.exp(risk), times[events], clock[events]
    first, after = np.searchsorted(failed, times, "left"), np.searchsorted(failed, times, "right")
    # At the k-th of d tied events, k/d of each of those patients has left the risk set.
    gone = (np.arange(len(failed)) - first[events]) / (after - first)[events]
    weighted = weights[:, None] * np.column_stack([np.ones(len(times)), design])
    later = _running(weighted[events][::-1])[::-1]
    totals = np.cumsum(weighted[::-1], axis=0)[::-1][np.searchsorted(times, failed)]
    totals -= gone[:, None] * (later[first[events]] - later[after[events]])
    means = totals[:, 1:] / totals[:, :1]

    share = clock / totals[:, 0]
    left = _running(share * gone)
    exposure = _running(share)[after] - events * (left[after] - left[first])
    return Likelihood(
        float(np.sum(risk[events] - np.log(totals[:, 0]))),
        clock @ (design[events] - means),
        (design.T * weights * exposure) @ design - (means.T * clock) @ means,
    )
