"""What the sections of a report are made from, and made of."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mdss.report.figures import Figure
from mdss.report.tables import CohortName, Table
from mdss.stats.analysis import Analysis, Endpoint
from mdss.stats.calibration import Calibration
from mdss.stats.covariates import Covariate
from mdss.stats.inference import Unavailable
from mdss.study.clinical_records import Exclusion
from mdss.study.outcomes import Ending, Outcome

# The kinds of score that stand beside the main one.
OTHER_MODELS, WITHOUT_FEATURE, FEATURE_ALONE = "other_models", "without_feature", "feature_alone"


@dataclass(frozen=True)
class EndpointWords:
    title: str
    event: str
    curve: str  # the axis of its Kaplan-Meier plot
    meaning: str


@dataclass(frozen=True)
class CohortResult:
    cohort: CohortName
    analysis: Analysis
    described: Sequence[Covariate]  # the lines of the cohort table
    exclusions: Sequence[Exclusion]

    @property
    def title(self) -> str:
        return f"{self.cohort.name} ({self.cohort.mark})" if self.cohort.mark else self.cohort.name


@dataclass(frozen=True)
class Results:
    cohorts: Sequence[CohortResult]
    endpoints: Mapping[str, EndpointWords]  # the first is the main one
    outcome: str  # what the label stands for
    cutoff_source: str
    calibration: Calibration | Unavailable
    calibration_source: str
    score_step: float  # the score's hazard ratios are shown per this much
    in_months: bool = True  # otherwise the unit of time is not known


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    blocks: Sequence[Table | Sequence[Figure]]


def endpoint_of(outcomes: Sequence[Outcome | str], other_deaths_known: bool) -> Endpoint:
    unknown = Outcome(np.nan, Ending.CENSORED)
    known = [unknown if isinstance(outcome, str) else outcome for outcome in outcomes]
    endings = np.array([outcome.ending for outcome in known], int)
    return Endpoint(
        np.array([outcome.months for outcome in known], float),
        endings == Ending.EVENT,
        endings == Ending.OTHER_DEATH if other_deaths_known else None,
    )


def missing_covariates(
    names: Sequence[str], covariates: Sequence[Covariate]
) -> Iterator[Exclusion]:
    for covariate in covariates:
        for at in np.flatnonzero(~covariate.known).tolist() if covariate.known.any() else ():
            stage = f"Cox models with {covariate.name}"
            yield Exclusion("patient", names[at], f"{covariate.name} missing", stage)
