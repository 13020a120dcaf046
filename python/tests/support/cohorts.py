"""Made-up cohorts with outcomes and scores, for the report's tests and benchmark."""

import numpy as np

from mdss.report.cohorts import CohortScores, PatientScores
from mdss.report.spreadsheet import write_csv
from mdss.sampling.features import FEATURE_NAMES
from mdss.settings.clinical import ClinicalSettings, EvaluationSettings
from mdss.study.clinical import read_clinical

HEADER = ["patient", "dmr", "dmr_months", "follow_up_months", "melanoma_death", "death"]
COVARIATES = ["depth", "ulceration", "age", "sex", "stage"]


def make_cohort(folder, name, role, count, seed=0):
    """Its table, folder/NAME.csv, also has the scores, in the column `score`."""
    random = np.random.default_rng(seed)
    rows, scores = [], {}
    for number in range(count):
        risk = random.normal()
        recurrence = random.exponential(110 * np.exp(-1.4 * risk))
        deaths = [recurrence + random.exponential(18), random.exponential(400)]
        end = min(*deaths, random.uniform(12, 150))
        score, other = 1 / (1 + np.exp(-risk - random.normal(0, (0.6, 1.2))))
        recurred = recurrence < end
        outcome = [int(recurred), round(recurrence, 1) if recurred else None, round(end, 1)]
        covariates = [
            None if number % 17 == 5 else round(random.lognormal(0.8 + 0.2 * risk, 0.6), 1),
            "yes" if random.normal(0.4 * risk) > 0 else "no",
            int(random.normal(63, 12)),
            random.choice(["F", "M"]),
            random.choice(["IB", "IIA", "IIB", "IIIA"]),
        ]
        died = [int(end == deaths[0]), int(end in deaths)]
        rows.append([f"P{number}", *outcome, *died, *covariates, score])
        scores[f"P{number}"] = PatientScores(
            score,
            other,
            {feature: score + random.normal(0, 0.05) for feature in FEATURE_NAMES},
            {feature: random.normal(-0.4 * risk) for feature in FEATURE_NAMES},
            random.lognormal(2.5 - 0.3 * risk, 0.5),
        )
    path = folder / f"{name}.csv"
    write_csv(path, [*HEADER, *COVARIATES, "score"], rows)
    return CohortScores(
        name, role, read_clinical(path, ClinicalSettings(), EvaluationSettings()), scores
    )


def make_study(folder, sizes=(108, 104, 51)):
    """Three cohorts, by default of the paper's sizes."""
    cohorts = zip(("train", "second", "third"), ("train", "cutoff", "test"), sizes, strict=True)
    return [make_cohort(folder, *cohort, seed) for seed, cohort in enumerate(cohorts)]
