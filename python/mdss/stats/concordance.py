"""Harrell's C-index with its infinitesimal jackknife error, as R's survival package has them."""

import math
from bisect import bisect_left, bisect_right, insort
from itertools import groupby

import numpy as np

from mdss.arrays import Floats, Mask
from mdss.stats.inference import Estimate, Unavailable, wald
from mdss.stats.survival import require_events


def c_index(scores: Floats, times: Floats, events: Mask) -> Estimate:
    """The share of comparable pairs in which the higher score has the earlier event.

    Tied scores count a half. Two events at one time are not compared, but a patient censored
    at the time of an event outlived it.
    """
    require_events(events)
    order = np.lexsort((~events, times)).tolist()
    keys = list(zip(times.tolist(), events.tolist(), strict=True))
    ties = [list(group) for _, group in groupby(order, keys.__getitem__)]
    # Each pair is counted for both of its patients, which gives every patient's influence.
    agreeing, pairs = _compare(-scores, ties, enters=events) + events * _compare(
        scores, ties[::-1], enters=np.ones_like(events)
    )
    if not pairs.any():
        raise Unavailable("no patient outlived another's event")
    value = float(agreeing.sum() / pairs.sum())
    error = math.sqrt(np.sum((agreeing - value * pairs) ** 2)) / (pairs.sum() / 2)
    if error < 1e-12:
        return Estimate(value, note="no interval: all pairs agree")
    return wald(value, error, 0.5, (0.0, 1.0))


def _compare(scores: Floats, ties: list[list[int]], enters: Mask) -> Floats:
    """For each patient, how many of those who entered earlier score lower, and how many in all."""
    values = scores.tolist()
    seen: list[float] = []
    counts = np.zeros((2, len(values)))
    for group in ties:
        for patient in group:
            lower = (bisect_left(seen, values[patient]) + bisect_right(seen, values[patient])) / 2
            counts[:, patient] = lower, len(seen)
        for patient in group:
            if enters[patient]:
                insort(seen, values[patient])
    return counts
