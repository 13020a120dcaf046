"""Survival curves, the log-rank test and cumulative incidence."""

from dataclasses import dataclass

import numpy as np
from lifelines import KaplanMeierFitter
from lifelines.statistics import logrank_test

from mdss.arrays import Floats, Mask
from mdss.stats.inference import Z_95, ChiSquare, Estimate, Unavailable, chi_square


@dataclass(frozen=True)
class Curve:
    """A step function with its 95% band. It starts at time 0 and ends with the follow-up."""

    times: Floats
    values: Floats
    low: Floats
    high: Floats
    complete: bool  # the last patients had an event, so the last value is final

    def at(self, time: float) -> Estimate | None:
        """None beyond the last patient's follow-up, unless no patient was left to follow."""
        if time > self.times[-1] and not self.complete:
            return None
        step = np.searchsorted(self.times, time, "right") - 1
        value, low, high = (float(line[step]) for line in (self.values, self.low, self.high))
        return Estimate(value, low, high) if low < high else Estimate(value)


def kaplan_meier(times: Floats, events: Mask) -> Curve:
    """With Greenwood's variance and the log-log interval."""
    fit = KaplanMeierFitter().fit(times, events)
    survival, (low, high) = fit.survival_function_.values[:, 0], fit.confidence_interval_.values.T
    return Curve(fit.timeline, survival, low, high, complete=bool(survival[-1] == 0))


def median_time(curve: Curve) -> float | None:
    """When a survival curve first falls to a half, if it does."""
    fallen = curve.times[curve.values <= 0.5 + 1e-9]
    return float(fallen[0]) if len(fallen) else None


def at_risk(times: Floats, moments: Floats) -> Floats:
    return (len(times) - np.searchsorted(np.sort(times), moments)).astype(float)


def require_events(events: Mask) -> None:
    if not len(events):
        raise Unavailable("no patient has the values that it needs")
    if not events.any():
        raise Unavailable(f"no events among {len(events)} patients")


def logrank(times: Floats, events: Mask, high_risk: Mask) -> ChiSquare:
    require_events(events)
    if high_risk.all() or not high_risk.any():
        raise Unavailable(f"the {'low' if high_risk.all() else 'high'}-risk group is empty")
    # Only a time with both groups at risk, and with someone who outlives it, has a variance.
    moments, failures = np.unique(times[events], return_counts=True)
    high, low = at_risk(times[high_risk], moments), at_risk(times[~high_risk], moments)
    if not np.any((high * low > 0) & (high + low > failures)):
        raise Unavailable("no event tells the two risk groups apart")
    test = logrank_test(times[high_risk], times[~high_risk], events[high_risk], events[~high_risk])
    return chi_square(test.test_statistic, 1)


def cumulative_incidence(times: Floats, events: Mask, competing: Mask) -> Curve:
    """The Aalen-Johansen estimate, with the delta method's variance and the log-log interval.

    lifelines' own estimator breaks tied times at random, so it differs from run to run.
    """
    moments, step = np.unique(np.append(times, 0.0), return_inverse=True)
    risk = at_risk(times, moments)
    wanted, ended = (
        np.bincount(step[:-1], kind, len(moments)) for kind in (events, events | competing)
    )
    free_before = np.append(1.0, np.cumprod(1 - ended / risk)[:-1])
    incidence = np.cumsum(free_before * wanted / risk).clip(max=1)

    # Each earlier time adds a * gap^2 - 2 b * gap + c, where gap is the incidence gained since.
    a = np.divide(ended, risk * (risk - ended), out=np.zeros(len(risk)), where=risk > ended)
    b = free_before * wanted / risk**2
    c = free_before**2 * wanted * (risk - wanted) / risk**3
    variance = (
        incidence**2 * np.cumsum(a)
        - 2 * incidence * np.cumsum(a * incidence + b)
        + np.cumsum(a * incidence**2 + 2 * b * incidence + c)
    )
    inside = (incidence > 0) & (incidence < 1 - 1e-12)
    share = np.where(inside, incidence, 0.5)
    spread = inside * Z_95 * np.sqrt(variance.clip(0)) / (share * -np.log(share))
    low, high = incidence ** np.exp(spread), incidence ** np.exp(-spread)
    return Curve(moments, incidence, low, high, complete=bool(ended[-1] == risk[-1]))
