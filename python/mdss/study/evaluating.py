"""`mdss evaluate`: bring a whole study up to date, and report it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mdss.files import digest, file_digest
from mdss.model.prediction import Prediction
from mdss.study.checking import check_study
from mdss.study.clinical_records import Exclusion
from mdss.study.cohort import Cohort
from mdss.study.freshness import is_current, locked, making
from mdss.study.preprocessing import preprocess
from mdss.study.project import DEFAULT_STUDY, Role
from mdss.study.record import SlideRecord
from mdss.study.runner import Runner
from mdss.study.scoring import predict_cohort, prediction_key, publish
from mdss.study.trained import TrainedModel
from mdss.study.training import update_model
from mdss.study.tuning import stored_grid
from mdss.version import VERSION

if TYPE_CHECKING:
    from mdss.report.cohorts import CohortScores

REPORT, METRICS = "report.html", "metrics.json"
Scored = tuple[Cohort, Role, Mapping[str, Prediction]]


@dataclass(frozen=True)
class Evaluation:
    report: Path
    metrics: dict[str, Any]  # by cohort, as in metrics.json
    roles: dict[str, Role]
    cutoff: float
    slides: list[SlideRecord]
    notices: list[str]


def evaluate(
    study: Path | str = DEFAULT_STUDY, *, workers: int | None = None, scheduler: str | None = None
) -> Evaluation:
    """Segment, sample, train and predict what is stale; choose the cutoff; write the report."""
    with Runner(workers, scheduler) as runner:
        cohorts = check_study(study, runner.worker).accept()
        records = preprocess(cohorts, runner)
    opened = cohorts[0].project.study
    roles = opened.roles()
    model = update_model([cohort for cohort in cohorts if roles[cohort.project.name] == "train"])
    scored = [(c, roles[c.project.name], predict_cohort(c, model)) for c in cohorts]
    report, metrics = opened.results / REPORT, opened.results / METRICS
    with locked(opened.results):
        model.set_cutoff(study_cutoff(scored, opened.settings.evaluation.min_sensitivity))
        if not (is_current(report, key := report_key(scored, model)) and metrics.exists()):
            with making(report, key):
                write_report(scored, model)
    for cohort, _, predictions in scored:
        publish(cohort, predictions, model)
    figures = json.loads(metrics.read_bytes())
    return Evaluation(report, figures, roles, model.card.cutoff, records, list(model.notices()))


def report_key(scored: Sequence[Scored], model: TrainedModel) -> str:
    study = scored[0][0].project.study
    facts = [
        (
            cohort.project.name,
            role,
            cohort.project.settings.model_dump(mode="json", include={"clinical", "site"}),
            cohort.table and file_digest(cohort.table.path),
            cohort.matching,
            [prediction_key(cohort, patient, model) for patient in predictions],
            [record.til for record in cohort.records.values()],
        )
        for cohort, role, predictions in scored
    ]
    tuning = stored_grid([cohort for cohort, role, _ in scored if role == "train"])
    return digest(VERSION, facts, study.settings.tables("evaluation"), tuning)


def write_report(scored: Sequence[Scored], model: TrainedModel) -> None:
    from mdss.report.study_report import write_study_report
    from mdss.report.tuning import TuningGrid

    study = scored[0][0].project.study
    classifier, card = model.provenance.classifier, model.card
    grid = stored_grid([cohort for cohort, role, _ in scored if role == "train"])
    write_study_report(
        study.results,
        [cohort_scores(*each) for each in scored],
        card.cutoff,
        synthetic=study.settings.synthetic,
        notices=[classifier.notice] if classifier and classifier.notice else [],
        about={
            "mdss": VERSION,
            "Cell detection": model.provenance.engine,
            "Cell classifier": classifier.name if classifier else "",
            "Model": f"{card.folds} folds, trained on {card.recurrent} recurrent and "
            f"{card.favourable} favourable patients; fingerprint {card.fingerprint}",
        },
        evaluation=study.settings.evaluation,
        tuning=TuningGrid(**grid) if grid else None,
    )


def study_cutoff(scored: Sequence[Scored], min_sensitivity: float) -> float:
    """From the cohort named for it, or else from the training patients' out-of-fold scores."""
    from mdss.stats.cutoff import choose_cutoff

    source = "cutoff" if any(role == "cutoff" for _, role, _ in scored) else "train"
    pairs = [
        (prediction.score, label)
        for cohort, role, predictions in scored
        for patient, prediction in predictions.items()
        if role == source
        and not prediction.no_call
        and prediction.score is not None
        and (label := cohort.label_of(patient)) is not None
    ]
    return choose_cutoff(
        [score for score, _ in pairs], [label for _, label in pairs], min_sensitivity
    )


def cohort_scores(
    cohort: Cohort, role: Role, predictions: Mapping[str, Prediction]
) -> "CohortScores":
    from mdss.report.cohorts import CohortScores, PatientScores
    from mdss.study.til_summary import pooled_tils

    assert cohort.table  # the check refuses a study's cohort without one
    scores, exclusions = {}, list(cohort.matching.exclusions)
    for name, p in predictions.items():
        records = cohort.records_of(name)
        exclusions += [
            Exclusion("slide", record.name, f"{record.status}: {record.reason}")
            for record in records
            if record.status != "ok"
        ]
        if p.no_call or p.score is None:
            exclusions.append(Exclusion("patient", name, f"no call: {p.no_call}"))
        else:
            etils = pooled_tils(records).get("eTILs")
            scores[name] = PatientScores(p.score, p.features_only, p.ablated, p.features, etils)
    return CohortScores(cohort.project.name, role, cohort.table, scores, exclusions)
