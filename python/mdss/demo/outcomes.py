"""Synthetic patients: a hidden risk that shapes the tissue, and outcomes that loosely follow it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

# How far apart the mean risks of patients with and without recurrence lie, in deviations.
# The best possible AUC is then 0.98.
SEPARATION = 2.9
RECURRENT_SHARE = 0.46
SHORT_FOLLOW_UP_SHARE = 0.05
MISSING_SHARE = 0.03

Row = dict[str, str | int | float | None]


@dataclass(frozen=True)
class SyntheticPatient:
    id: str
    risk: float
    row: Row  # of the clinical table


def invent_patients(prefix: str, count: int, random: np.random.Generator) -> list[SyntheticPatient]:
    """Risks are evenly spaced quantiles, so that no seed gives a small cohort a freak overlap."""
    recurrent, short = round(RECURRENT_SHARE * count), round(SHORT_FOLLOW_UP_SHARE * count)
    groups = [
        (recurrent, True, False),
        (count - recurrent - short, False, False),
        (short, False, True),
    ]
    cases = [
        (float(spread) + (recurs - 0.5) * SEPARATION, recurs, lost_early)
        for size, recurs, lost_early in groups
        for spread in ndtri((np.arange(size) + 0.5) / size)
    ]
    patients = []
    for number, case in enumerate(random.permutation(count), 1):
        risk, recurs, lost_early = cases[case]
        name = f"{prefix}{number:03}"
        course = _course(risk, recurs, lost_early, random)
        row: Row = {"patient": name, **course, **_covariates(risk, random)}
        patients.append(SyntheticPatient(name, risk, row))
    return patients


def _course(risk: float, recurs: bool, lost_early: bool, random: np.random.Generator) -> Row:
    last_contact = random.uniform(6, 20) if lost_early else random.uniform(40, 130)
    recurrence = min(3 + random.lognormal(3.0 - 0.2 * risk, 0.5), last_contact - 1)
    melanoma_death = recurrence + 2 + random.gamma(2, 8) if recurs else np.inf
    other_death = max(26, recurrence + 1) + random.exponential(400)
    end = min(last_contact, melanoma_death, other_death)
    return {
        "dmr": int(recurs),
        "dmr_months": round(recurrence, 1) if recurs else None,
        "follow_up_months": round(end, 1),
        "melanoma_death": int(end == melanoma_death),
        "death": int(end < last_contact),
    }


def _covariates(risk: float, random: np.random.Generator) -> Row:
    """Depth, ulceration and stage follow the risk loosely; age and sex do not."""
    depth = round(0.3 + random.lognormal(0.6 + 0.13 * risk, 0.6), 1)
    ulcerated = random.logistic(0.3 * risk - 0.4) > 0
    in_nodes = random.logistic(0.25 * risk - 1) > 0
    values: Row = {
        "age": int(np.clip(random.normal(61, 14), 22, 92)),
        "sex": "female" if random.random() < 0.45 else "male",
        "depth": depth,
        "ulceration": "yes" if ulcerated else "no",
        "stage": "III" if in_nodes else "II" if depth > (1 if ulcerated else 2) else "I",
    }
    for name in ("depth", "ulceration"):
        if random.random() < MISSING_SHARE:
            values[name] = None
    return values
