"""One cohort's object in metrics.json. A figure that cannot be had is null, and says why."""

from collections import Counter
from dataclasses import is_dataclass
from typing import Any

from mdss.report.results import CohortResult
from mdss.stats.analysis import Survival
from mdss.stats.calibration import Calibration
from mdss.stats.cox import CoxModel
from mdss.stats.inference import Unavailable, attempt, given

FORMAT_VERSION = 1

Metrics = dict[str, Any]


def cohort_metrics(result: CohortResult, calibration: Calibration | Unavailable) -> Metrics:
    """The main endpoint's figures stand at the top level, and each other's under its name."""
    analysis, cohort = result.analysis, result.analysis.cohort
    names = [one.name for one in (cohort.score, *cohort.covariates)]
    (_, main), *others = analysis.survival.items()
    left_out = Counter((one.kind, one.stage, one.reason) for one in result.exclusions)
    metrics = {
        **_survival(main, names),
        "auc": analysis.auc,
        "cutoff": analysis.cutoff,
        "confusion": analysis.confusion,
        "calibration": calibration,
        "calibration_check": analysis.calibration,
        **analysis.comparisons,
        **{name: _survival(survival, names) for name, survival in others},
        "missing": {one.name: int((~one.known).sum()) for one in cohort.covariates},
        "left_out": [
            {"kind": kind, "of": stage, "reason": reason, "count": count}
            for (kind, stage, reason), count in left_out.items()
        ],
    }
    reasons: dict[str, str] = {}
    return {
        **_plain(metrics, "", reasons),
        "unavailable": reasons,
        "format_version": FORMAT_VERSION,
    }


def _survival(survival: Survival, names: list[str]) -> Metrics:
    index, model, hazards = survival.c_index, survival.multivariable, survival.hazards
    return {
        "n": survival.n,
        "events": survival.events,
        "c_index": attempt(lambda: given(index).value),
        "c_index_interval": attempt(lambda: {"low": given(index).low, "high": given(index).high}),
        "logrank": survival.logrank,
        "cox": {key: ratio for name in names for key, ratio in _ratios(model, name).items()},
        "cox_n": attempt(lambda: len(given(model).sample.times)),
        "cox_univariable": {
            key: ratio
            for name, alone in survival.univariable.items()
            for key, ratio in _ratios(alone, name).items()
        },
        "proportional_hazards": attempt(
            lambda: {"each": given(hazards)[0], "global": given(hazards)[1]}
        ),
        "added_value": survival.added_value,
    }


def _ratios(model: CoxModel | Unavailable, name: str) -> Metrics:
    """Keyed by the column, or by `column=level` for a category of more than two levels."""
    if isinstance(model, Unavailable):
        return {name: model}
    if name in model.set_aside:
        return {name: Unavailable(model.set_aside[name])}
    terms = [term for term in model.terms if term.covariate == name]
    ratios = {}
    for term in terms:
        ratio = term.hazard_ratio()
        ratios[name if len(terms) == 1 else f"{name}={term.level}"] = {
            "hr": ratio.value,
            "low": ratio.low,
            "high": ratio.high,
            "p": ratio.p,
            **({"level": term.level, "reference": term.reference} if term.level else {}),
        }
    return ratios


def _plain(value: Any, path: str, reasons: dict[str, str]) -> Any:
    """The value as JSON types, with each missing figure's reason filed under its path."""
    if isinstance(value, Unavailable):
        reasons[path] = str(value)
        return None
    if is_dataclass(value):
        value = {key: part for key, part in vars(value).items() if part != ""}
    if isinstance(value, dict):
        return {
            key: _plain(part, f"{path}.{key}" if path else key, reasons)
            for key, part in value.items()
        }
    if isinstance(value, list | tuple):
        return [_plain(part, path, reasons) for part in value]
    return value
