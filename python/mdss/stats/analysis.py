"""Every statistic of one score in one cohort. Studies and single tables both go through here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from mdss.arrays import Floats, Mask
from mdss.stats.calibration import Calibration, CalibrationCheck, calibrate, check_calibration
from mdss.stats.concordance import c_index
from mdss.stats.covariates import Covariate
from mdss.stats.cox import CoxModel, fit_cox, likelihood_ratio
from mdss.stats.cutoff import Confusion, confusion
from mdss.stats.inference import ChiSquare, Estimate, Unavailable, attempt, given
from mdss.stats.proportional_hazards import hazards_test
from mdss.stats.roc import auc, auc_difference
from mdss.stats.survival import Curve, cumulative_incidence, kaplan_meier, logrank

RISK_GROUP = "risk group"
LOW, HIGH = "low risk", "high risk"


@dataclass(frozen=True)
class Endpoint:
    times: Floats  # NaN for patients whose outcome is not known
    events: Mask
    competing: Mask | None = None  # deaths of other causes, if the table tells them apart

    def take(self, rows: Mask) -> "Endpoint":
        competing = None if self.competing is None else self.competing[rows]
        return Endpoint(self.times[rows], self.events[rows], competing)


@dataclass(frozen=True)
class Cohort:
    """The scored patients, one position in every array each."""

    score: Covariate
    labels: Floats | None  # 1, 0, or NaN for no label; None if labels were not asked for
    endpoints: Mapping[str, Endpoint]
    covariates: Sequence[Covariate]
    established: Sequence[Covariate]  # the predictors that the score should add to
    rivals: Mapping[str, Sequence[Covariate]] = field(default_factory=dict)  # other scores, by kind

    def labelled(
        self, score: Covariate | None = None, among: Mask | bool = True
    ) -> tuple[Floats, Mask]:
        """The main score, or another, and the labels of the patients who have both."""
        if self.labels is None:
            raise Unavailable("no label column was named")
        score = score or self.score
        known = ~np.isnan(self.labels) & score.known & among
        return score.values[known], self.labels[known] == 1


@dataclass(frozen=True)
class RiskGroup:
    patients: Endpoint
    survival: Curve
    incidence: Curve | None


@dataclass(frozen=True)
class Survival:
    n: int
    events: int
    groups: dict[str, RiskGroup]  # those that have patients
    logrank: ChiSquare | Unavailable
    c_index: Estimate | Unavailable
    high_against_low: CoxModel | Unavailable
    univariable: dict[str, CoxModel | Unavailable]
    multivariable: CoxModel | Unavailable
    hazards: tuple[dict[str, ChiSquare], ChiSquare] | Unavailable
    with_established: CoxModel | Unavailable
    added_value: ChiSquare | Unavailable


@dataclass(frozen=True)
class Comparison:
    """Another score beside the main one, on the labelled patients who have both."""

    n: int
    auc: Estimate
    difference: Estimate  # the main score's area less this one's


@dataclass(frozen=True)
class Analysis:
    cohort: Cohort
    cutoff: float
    auc: Estimate | Unavailable
    confusion: Confusion | Unavailable
    calibration: CalibrationCheck | Unavailable
    comparisons: dict[str, dict[str, Comparison | Unavailable]]
    survival: dict[str, Survival]


def calibration_of(cohort: Cohort) -> Calibration | Unavailable:
    return attempt(lambda: calibrate(*cohort.labelled()))


def analyse(cohort: Cohort, cutoff: float, calibration: Calibration | Unavailable) -> Analysis:
    return Analysis(
        cohort,
        cutoff,
        attempt(lambda: auc(*cohort.labelled())),
        attempt(_confusion, cohort, cutoff),
        attempt(lambda: check_calibration(given(calibration), *cohort.labelled())),
        {
            kind: {rival.name: attempt(_compare, cohort, rival) for rival in rivals}
            for kind, rivals in cohort.rivals.items()
        },
        {name: _survival(cohort, endpoint, cutoff) for name, endpoint in cohort.endpoints.items()},
    )


def _confusion(cohort: Cohort, cutoff: float) -> Confusion:
    scores, labels = cohort.labelled()
    if not len(labels):
        raise Unavailable("no patient has a label")
    return confusion(scores >= cutoff, labels)


def _compare(cohort: Cohort, rival: Covariate) -> Comparison:
    values, labels = cohort.labelled(rival)
    scores, _ = cohort.labelled(among=rival.known)
    return Comparison(len(labels), auc(values, labels), auc_difference(scores, values, labels))


def _survival(cohort: Cohort, endpoint: Endpoint, cutoff: float) -> Survival:
    rows = ~np.isnan(endpoint.times)
    patients, score = endpoint.take(rows), cohort.score.take(rows)
    times, events, high = patients.times, patients.events, score.values >= cutoff
    models: dict[tuple[str, ...], CoxModel | Unavailable] = {}

    def cox(*covariates: Covariate) -> CoxModel | Unavailable:
        names = tuple(one.name for one in covariates)
        if names not in models:
            models[names] = attempt(fit_cox, times, events, [one.take(rows) for one in covariates])
        return models[names]

    test = attempt(logrank, times, events, high)
    risk_group = Covariate(RISK_GROUP, high.astype(float), (LOW, HIGH))
    multivariable = cox(cohort.score, *cohort.covariates)
    with_established = (
        cox(cohort.score, *cohort.established)
        if cohort.established
        else Unavailable("there is no covariate to add it to")
    )
    return Survival(
        n=len(times),
        events=int(events.sum()),
        groups={
            name: _risk_group(patients.take(members))
            for name, members in ((LOW, ~high), (HIGH, high))
            if members.any()
        },
        logrank=test,
        c_index=attempt(c_index, score.values, times, events),
        high_against_low=(
            test if isinstance(test, Unavailable) else attempt(fit_cox, times, events, [risk_group])
        ),
        univariable={one.name: cox(one) for one in (cohort.score, *cohort.covariates)},
        multivariable=multivariable,
        hazards=attempt(lambda: hazards_test(given(multivariable))),
        with_established=with_established,
        added_value=attempt(lambda: likelihood_ratio(given(with_established), score.name)),
    )


def _risk_group(patients: Endpoint) -> RiskGroup:
    times, events, competing = patients.times, patients.events, patients.competing
    incidence = None if competing is None else cumulative_incidence(times, events, competing)
    return RiskGroup(patients, kaplan_meier(times, events), incidence)
