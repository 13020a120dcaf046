"""`mdss train`: from a study's training cohorts to its model."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from mdss.files import digest
from mdss.model.patients import Patient
from mdss.model.tensor_files import FORMAT as MODEL_FORMAT
from mdss.sampling.sampled import SampledSlide
from mdss.study.checking import check_study
from mdss.study.cohort import Cohort
from mdss.study.freshness import is_current, locked, making
from mdss.study.job import CELL_TABLES, SEQUENCE_TABLES
from mdss.study.preprocessing import preprocess
from mdss.study.project import DEFAULT_STUDY
from mdss.study.provenance import Provenance, evidence, slide_hash, usable
from mdss.study.record import SlideRecord
from mdss.study.runner import Runner
from mdss.study.trained import TrainedModel, out_of_fold_file, work_folder

log = logging.getLogger("mdss")


@dataclass(frozen=True)
class Training:
    model: Path
    slides: list[SlideRecord]


def train(
    study: Path | str = DEFAULT_STUDY, *, workers: int | None = None, scheduler: str | None = None
) -> Training:
    """Bring the training cohorts' sequences up to date, and then the model."""
    with Runner(workers, scheduler) as runner:
        cohorts = check_study(study, runner.worker, only_training=True).accept()
        records = preprocess(cohorts, runner)
    return Training(update_model(cohorts).path, records)


def members_of(cohorts: Sequence[Cohort]) -> list[tuple[Cohort, str]]:
    """The patients who have sequences."""
    return [
        (cohort, name)
        for cohort in cohorts
        for name in sorted(cohort.matching.slides)
        if usable(cohort.records_of(name))
    ]


def patient_of(cohort: Cohort, name: str, prefix: str = "") -> Patient:
    slides = [SampledSlide(cohort.folder_of(r.name)) for r in usable(cohort.records_of(name))]
    return Patient(prefix + name, slides, cohort.label_of(name), cohort.site_of(name))


def training_patients(cohorts: Sequence[Cohort]) -> list[Patient]:
    """Named with their cohort's number, since two sites may use one ID."""
    numbers = {cohort.project.name: number for number, cohort in enumerate(cohorts)}
    return [patient_of(c, name, f"{numbers[c.project.name]}/") for c, name in members_of(cohorts)]


def update_model(cohorts: Sequence[Cohort]) -> TrainedModel:
    study = cohorts[0].project.study
    members = members_of(cohorts)
    facts = [(c.label_of(n), c.site_of(n), n, evidence(c.records_of(n))) for c, n in members]
    key = digest(MODEL_FORMAT, study.settings.tables("training", "synthetic"), facts)
    with locked(study.results):
        held_out = [out_of_fold_file(study.model, key, c.records_of(n)) for c, n in members]
        if not (is_current(study.model, key) and all(path.exists() for path in held_out)):
            with making(study.model, key):
                fit(cohorts, key, held_out)
    return TrainedModel(study.model)


def fit(cohorts: Sequence[Cohort], key: str, held_out: Sequence[Path]) -> None:
    from mdss.model.training import train_model

    study, patients = cohorts[0].project.study, training_patients(cohorts)
    work, settings = work_folder(study.model), study.settings
    model, predictions = train_model(patients, settings.training, work, announce=log.info)
    for patient, path in zip(patients, held_out, strict=True):
        predictions[patient.id].save(path)
    records = [
        record
        for cohort, name in members_of(cohorts)
        if cohort.label_of(name) is not None
        for record in usable(cohort.records_of(name))
    ]
    provenance = Provenance(
        key,
        settings.tables(*CELL_TABLES, *SEQUENCE_TABLES, "min_tumor_cells"),
        engine=records[0].engine or "",
        classifier=records[0].classifier,
        synthetic=settings.synthetic,
        slides=sorted({slide_hash(key, record) for record in records}),
    )
    model.completed(
        cutoff=model.card.cutoff,
        provenance=msgspec.to_builtins(provenance),
        cell_classifier=study.classifier.read_bytes(),
    ).save(study.model)
    for outdated in set(held_out[0].parent.iterdir()) - set(held_out):
        outdated.unlink()
