"""Which patients each network learns from, stops on and is scored on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mdss.arrays import Ints
from mdss.errors import MdssError
from mdss.model.patients import Patient

STOPPING_SHARE = 0.2  # of the patients that a fold is not scored on
LEAST_PER_CLASS = 3  # one to learn from, one to stop on and one to score
LARGEST_SITE_FOLD = 0.5  # holding out more than this would leave too little to learn from


@dataclass(frozen=True)
class Fold:
    """Three disjoint sets of indices into the cohort."""

    fit: list[int]
    stop: list[int]
    scored: list[int]


def make_folds(patients: Sequence[Patient], count: int, seed: int) -> list[Fold]:
    """Stratified folds of whole sites if there are enough of them, else of patients."""
    labels = np.array([bool(patient.label) for patient in patients], int)
    favourable, recurrent = np.bincount(labels, minlength=2)
    if min(favourable, recurrent) < LEAST_PER_CLASS:
        raise MdssError(
            f"training needs at least {LEAST_PER_CLASS} recurrent and {LEAST_PER_CLASS} favourable"
            f" patients with usable tissue; the cohort has {recurrent} and {favourable}"
        )
    count = int(min(count, favourable, recurrent))
    random = np.random.default_rng(seed)
    sites = np.array([patient.site for patient in patients])
    fold_of = _deal_sites(sites, labels, count)
    if fold_of is None:
        fold_of = _deal_patients(sites, labels, count, random)
    return [_split(fold_of == number, labels, random) for number in range(count)]


def _deal_patients(sites: Ints, labels: Ints, count: int, random: np.random.Generator) -> Ints:
    """Deal like cards, class by class and site by site, so that every fold gets its share."""
    order = np.lexsort((random.random(len(labels)), sites, labels))
    return np.argsort(order) % count


def _deal_sites(sites: Ints, labels: Ints, count: int) -> Ints | None:
    """Give each site, largest first, to the fold that has the least of its classes so far."""
    totals = np.bincount(labels)
    held = np.zeros((count, 2), int)
    fold_of = np.empty(len(labels), int)
    for site, _ in Counter(sites).most_common():
        brought = np.bincount(labels[sites == site], minlength=2)
        fold = int(np.argmin((held / totals) @ (brought / totals)))
        held[fold] += brought
        fold_of[sites == site] = fold
    sizes = held.sum(1)
    even = sizes.min() > 0 and sizes.max() <= LARGEST_SITE_FOLD * len(labels)
    return fold_of if even and (totals - held).min() >= LEAST_PER_CLASS - 1 else None


def _split(scored: Ints, labels: Ints, random: np.random.Generator) -> Fold:
    fit: list[int] = []
    stop: list[int] = []
    for label in (0, 1):
        others = random.permutation(np.flatnonzero(~scored & (labels == label))).tolist()
        stopping = max(1, round(STOPPING_SHARE * len(others)))
        stop += others[:stopping]
        fit += others[stopping:]
    return Fold(sorted(fit), sorted(stop), np.flatnonzero(scored).tolist())
