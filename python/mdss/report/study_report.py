"""A study's report.html and metrics.json."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mdss.files import write_json
from mdss.report.cohorts import CohortScores, PatientScores
from mdss.report.metrics import Metrics, cohort_metrics
from mdss.report.results import (
    FEATURE_ALONE,
    OTHER_MODELS,
    WITHOUT_FEATURE,
    CohortResult,
    EndpointWords,
    Results,
    Section,
    endpoint_of,
    missing_covariates,
)
from mdss.report.results_page import write_results
from mdss.report.tables import CohortName, Table
from mdss.report.tuning import TuningGrid, tuning_section
from mdss.settings.clinical import EvaluationSettings
from mdss.stats.analysis import Cohort, analyse, calibration_of
from mdss.stats.covariates import Covariate
from mdss.study.clinical_records import ClinicalPatient, Exclusion
from mdss.study.outcomes import Outcome

VOTE_SHARE_STEP = 0.1
ESTABLISHED = ("depth", "ulceration")
ENDPOINTS = {
    "survival": EndpointWords(
        "Disease-specific survival",
        "melanoma death",
        "Disease-specific survival",
        "Time to death from melanoma. Patients with short follow-up are kept, and deaths of "
        "other causes are censored.",
    ),
    "recurrence": EndpointWords(
        "Time to distant recurrence",
        "distant recurrence",
        "Free of distant recurrence",
        "A death from melanoma with no distant recurrence on record counts as one at the time of "
        "death. Local recurrences are no events, and deaths of other causes are censored.",
    ),
}
TEST, CUTOFF, TRAIN, BOTH = "test", "set the cutoff", "out of fold", "out of fold, set the cutoff"
ROLES = {
    TEST: "Used neither for training nor for the cutoff. Only these results validate the model.",
    CUTOFF: "Not used for training, so its AUC, C-index and the score's hazard ratios are "
    "independent. Its sensitivity, specificity, risk groups and calibration are optimistic.",
    TRAIN: "The training patients, each scored by the fold that did not learn from them. This is "
    "internal validation, and says little of other hospitals.",
    BOTH: "The training patients, each scored by the fold that did not learn from them. This is "
    "internal validation, and its sensitivity, specificity, risk groups and calibration are "
    "optimistic.",
}


def write_study_report(
    out: Path,
    cohorts: Sequence[CohortScores],
    cutoff: float,
    *,
    synthetic: bool = False,
    notices: Sequence[str] = (),
    about: Mapping[str, object] | None = None,
    evaluation: EvaluationSettings | None = None,
    tuning: TuningGrid | None = None,
) -> dict[str, Metrics]:
    """Without a cohort of the role "cutoff", the training cohort is taken to have set it."""
    chooser = min(cohorts, key=lambda one: ("cutoff", "train", "test").index(one.role))
    arrays = {one.name: _arrays(one) for one in cohorts}
    calibration = calibration_of(arrays[chooser.name])
    marks = {"test": TEST, "cutoff": CUTOFF, "train": BOTH if chooser.role == "train" else TRAIN}
    reported = [
        CohortResult(
            CohortName(one.name, marks[one.role]),
            analyse(arrays[one.name], cutoff, calibration),
            _described(one, arrays[one.name]),
            list(_exclusions(one, arrays[one.name])),
        )
        for one in cohorts
    ]
    sensitivity = (evaluation or EvaluationSettings()).min_sensitivity
    source = f"the {'out-of-fold ' * (chooser.role == 'train')}scores of {chooser.name}"
    rule = f"the highest cutoff with a sensitivity of at least {sensitivity:g} in {source}"
    outcome = "Distant metastatic recurrence"
    notes = [f"{one.name}: {note}" for one in cohorts for note in one.table.notes]
    if all(one.role != "test" for one in cohorts):
        notes.append("This study has no test cohort, so nothing here validates the cutoff.")
    write_results(
        out,
        "Study report",
        Results(reported, ENDPOINTS, outcome, rule, calibration, source, VOTE_SHARE_STEP),
        synthetic=synthetic,
        notices=[*notices, *notes],
        roles={one.cohort.mark: ROLES[one.cohort.mark] for one in reported},
        more=[*([tuning_section(tuning)] if tuning else []), _data_section(cohorts, reported)],
        about=about or {},
    )
    metrics = {
        one.name: cohort_metrics(result, calibration)
        | {"role": one.role, "set_the_cutoff": one is chooser, "synthetic": synthetic}
        for one, result in zip(cohorts, reported, strict=True)
    }
    _patients_table(cohorts, reported).save(out / "tables")
    write_json(out / "metrics.json", metrics)
    return metrics


def _scored(cohort: CohortScores) -> dict[str, ClinicalPatient]:
    return {name: one for name, one in cohort.table.patients.items() if name in cohort.scores}


def _arrays(cohort: CohortScores) -> Cohort:
    patients = list(_scored(cohort).values())
    scores = [cohort.scores[name] for name in _scored(cohort)]
    covariates = [
        replace(one, name="score in the table") if one.name == "score" else one
        for one in _covariates([patient.covariates for patient in patients])
    ]
    competing = not cohort.table.columns.keys().isdisjoint(("death", "death_time"))
    return Cohort(
        Covariate.of("score", [one.score for one in scores]),
        np.array([patient.label for patient in patients], float),
        {key: endpoint_of([getattr(one, key) for one in patients], competing) for key in ENDPOINTS},
        covariates,
        [one for one in covariates if one.name in ESTABLISHED] or covariates,
        {
            OTHER_MODELS: _covariates([_other_models(one) for one in scores]),
            WITHOUT_FEATURE: _covariates([one.ablated for one in scores]),
            FEATURE_ALONE: _covariates([one.features for one in scores]),
        },
    )


def _other_models(scores: PatientScores) -> dict[str, float]:
    # Few lymphocytes are the known bad sign, so that direction is fixed before any data is seen.
    low_etils = None if scores.etils is None else -scores.etils
    models = {"features only": scores.features_only, "low eTILs": low_etils}
    return {name: value for name, value in models.items() if value is not None}


def _covariates(patients: Sequence[Mapping[str, float | str | None]]) -> list[Covariate]:
    names = dict.fromkeys(name for patient in patients for name in patient)
    return [Covariate.of(name, [patient.get(name) for patient in patients]) for name in names]


def _described(cohort: CohortScores, arrays: Cohort) -> list[Covariate]:
    patients = _scored(cohort).values()
    sites = Covariate.of("site", [patient.site or None for patient in patients])
    return [
        *([sites] if sites.levels else []),
        *arrays.covariates,
        *_covariates([patient.described for patient in patients]),
        Covariate.of("label", [_label_text(patient) for patient in patients]),
        Covariate.of("last status", [_status(patient) for patient in patients]),
    ]


def _label_text(patient: ClinicalPatient) -> str | None:
    if patient.label is None:
        return None
    return f"{'unfavourable' if patient.label else 'favourable'}: {patient.label_reason}"


def _status(patient: ClinicalPatient) -> str | None:
    history = patient.history
    if history.melanoma_death is None:
        return "died, cause unknown" if history.death else None
    if history.melanoma_death:
        return "died of melanoma"
    return {True: "died of another cause", False: "alive", None: "no melanoma death"}[history.death]


def _exclusions(cohort: CohortScores, arrays: Cohort) -> Iterator[Exclusion]:
    given = dict.fromkeys([*cohort.table.exclusions, *cohort.exclusions])
    yield from given
    explained = {one.name for one in given if one.kind == "patient"}
    for name, patient in cohort.table.patients.items():
        if name not in cohort.scores:
            if name not in explained:
                yield Exclusion("patient", name, "no score")
            continue
        if patient.label is None:
            yield Exclusion("patient", name, patient.label_reason, "ROC and cutoff")
        for key, words in ENDPOINTS.items():
            if isinstance(reason := getattr(patient, key), str):
                yield Exclusion("patient", name, reason, words.title.lower())
    yield from missing_covariates(list(_scored(cohort)), arrays.covariates)


def _data_section(cohorts: Sequence[CohortScores], reported: Sequence[CohortResult]) -> Section:
    rows = [
        (result.cohort, cohort.table.path.name, header, role)
        for cohort, result in zip(cohorts, reported, strict=True)
        for role, header in cohort.table.columns.items()
    ]
    header = ["Cohort", "File", "Column", "Read as"]
    return Section(
        "Data",
        "tables/patients.csv has each patient's score and outcomes, to check or analyse elsewhere.",
        [Table("columns", "The columns that were read", header, rows, folded=True)],
    )


def _patients_table(cohorts: Sequence[CohortScores], reported: Sequence[CohortResult]) -> Table:
    """Kept out of the page, which gets passed around."""
    rows = []
    for cohort, result in zip(cohorts, reported, strict=True):
        for name, patient in _scored(cohort).items():
            score = float(cohort.scores[name].score)
            group = "high" if score >= result.analysis.cutoff else "low"
            label = None if patient.label is None else int(patient.label)
            outcomes = [*_outcome_cells(patient.survival), *_outcome_cells(patient.recurrence)]
            rows.append((result.cohort, name, score, group, label, *outcomes))
    header = ["Cohort", "Patient", "Score", "Risk", "Label"]
    header += [f"{key.capitalize()} {part}" for key in ENDPOINTS for part in ("months", "status")]
    return Table("patients", "Each scored patient", header, rows)


def _outcome_cells(outcome: Outcome | str) -> tuple[float | None, int | None]:
    return (None, None) if isinstance(outcome, str) else (outcome.months, int(outcome.ending))
