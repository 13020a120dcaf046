"""A cohort's predictions, patient pages and table of scores, each redone only when stale."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote, unquote

from mdss.files import digest
from mdss.model.prediction import Prediction
from mdss.parallel import progress
from mdss.report.spreadsheet import write_csv
from mdss.study.cohort import Cohort
from mdss.study.folder import SURVEY
from mdss.study.freshness import is_current, locked, making, remove, results_in
from mdss.study.project import PROJECT_FILE
from mdss.study.provenance import evidence, usable
from mdss.study.trained import TrainedModel
from mdss.study.training import patient_of

SCORES = "scores.csv"
PATIENTS = "patients"


@dataclass(frozen=True)
class PatientResult:
    patient: str
    prediction: Prediction
    risk: str  # "high", "low" or "no call"
    page: Path


def patient_file(results: Path, patient: str, suffix: str) -> Path:
    """Any ID makes a file name once it is percent-encoded."""
    return results / PATIENTS / f"{quote(patient, safe=' ()')}{suffix}"


def prediction_key(cohort: Cohort, patient: str, model: TrainedModel) -> str:
    records = cohort.records_of(patient)
    return digest(model.provenance.key, evidence(records), list(cautions(cohort, patient, model)))


def cautions(cohort: Cohort, patient: str, model: TrainedModel) -> Iterator[str]:
    for record in cohort.records_of(patient):
        if record.status != "ok":
            yield f"Slide {record.name} is not used ({record.status}): {record.reason}"
            continue
        yield from (f"Slide {record.name}: {warning}" for warning in record.warnings)
        if record.classifier is None and model.provenance.classifier:
            yield f"Slide {record.name}: its cell classes were imported, not given by the model's"


def predict_cohort(cohort: Cohort, model: TrainedModel) -> dict[str, Prediction]:
    predictions = {}
    with locked(cohort.results):
        for patient in progress(sorted(cohort.matching.slides), f"Scoring {cohort.project.name}"):
            path = patient_file(cohort.results, patient, ".json")
            if not is_current(path, key := prediction_key(cohort, patient, model)):
                with making(path, key):
                    predict_anew(cohort, patient, model).save(path)
            predictions[patient] = Prediction.load(path)
    return predictions


def predict_anew(cohort: Cohort, patient: str, model: TrainedModel) -> Prediction:
    records = cohort.records_of(patient)
    if usable(records):
        prediction = model.predict(patient_of(cohort, patient), records)
    else:
        prediction = Prediction(
            no_call="; ".join(f"{r.name} {r.status}: {r.reason}" for r in records)
        )
    return replace(prediction, warnings=[*prediction.warnings, *cautions(cohort, patient, model)])


def publish(
    cohort: Cohort, predictions: Mapping[str, Prediction], model: TrainedModel
) -> list[PatientResult]:
    """Write each patient's page and the table of scores, under the model's cutoff."""
    cutoff, results, keys = model.card.cutoff, [], {}
    with locked(cohort.results):
        for patient, prediction in progress(predictions.items(), "Patient pages"):
            page = patient_file(cohort.results, patient, ".html")
            key = keys[patient] = digest(prediction_key(cohort, patient, model), cutoff)
            if not is_current(page, key):
                with making(page, key):
                    write_page(page, cohort, patient, prediction, model)
            results.append(PatientResult(patient, prediction, risk_group(prediction, cutoff), page))
        table = cohort.results / SCORES
        if not is_current(table, key := digest(keys)):
            with making(table, key):
                write_scores(table, results, model)
        if (cohort.project.folder / PROJECT_FILE).exists():
            remove_former_patients(cohort)
    return results


def remove_former_patients(cohort: Cohort) -> None:
    """After a slide is paired anew, its old page would show a score under the wrong patient."""
    for path in results_in(cohort.results / PATIENTS):
        if unquote(path.stem) not in cohort.matching.slides:
            remove(path)


def risk_group(prediction: Prediction, cutoff: float) -> str:
    if prediction.no_call or prediction.score is None:
        return "no call"
    return "high" if prediction.score >= cutoff else "low"


def write_page(
    path: Path, cohort: Cohort, name: str, prediction: Prediction, model: TrainedModel
) -> None:
    from mdss.report.patient_page import write_patient_page
    from mdss.slides.survey import Survey

    patient = patient_of(cohort, name)
    surveys = {slide.name: Survey.load(slide.folder / SURVEY) for slide in patient.slides}
    notices = list(model.notices())
    write_patient_page(
        path, patient, prediction, model.card.cutoff, surveys=surveys, notices=notices
    )


def write_scores(path: Path, results: list[PatientResult], model: TrainedModel) -> None:
    """The share of votes of a no call has its own column, lest it be analysed as a score."""
    header = ["patient", "score", "low", "high", "risk", "cutoff", "no_call", "uncalled_share"]
    notices, rows = " ".join(model.notices()), []
    for result in results:
        p = result.prediction
        score = [None, None, None] if p.no_call else [p.score, p.low, p.high]
        uncalled = [p.no_call, p.score if p.no_call else None]
        rows.append([result.patient, *score, result.risk, model.card.cutoff, *uncalled, notices])
    write_csv(path, [*header, "notices"], rows)
