"""Clinical tables, Cox models and reports, beside pandas and lifelines used plainly."""

import tomllib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd
from lifelines import CoxPHFitter
from lifelines.statistics import logrank_test, proportional_hazard_test

from benchmarks.timing import DATA, ROOT, SCRATCH, Row, time_call, time_command
from mdss.report.study_report import write_study_report
from mdss.settings.clinical import ClinicalSettings, EvaluationSettings
from mdss.study.clinical import read_clinical
from mdss.study.table_evaluation import evaluate_table
from tests.support.cohorts import make_cohort, make_study

FOLDER = SCRATCH / "statistics"
COLUMNS = {"score": "score", "time": "follow_up_months", "event": "melanoma_death"}
COVARIATES = ["depth", "age"]


def plain_lifelines(path: Path) -> None:
    """The same models and tests, with no figures and no report."""
    table = pd.read_csv(path)
    score, *outcome = COLUMNS.values()
    high = table[score] >= table[score].median()
    logrank_test(*(table[name][rows] for name in outcome for rows in (high, ~high)))
    table["high"] = high
    for names in (
        ["high"],
        [score],
        *([name] for name in COVARIATES),
        COVARIATES,
        [score, *COVARIATES],
    ):
        complete = table[[*names, *outcome]].dropna()
        fit = CoxPHFitter().fit(complete, *outcome)
    assert 0 < fit.concordance_index_ < 1
    proportional_hazard_test(fit, complete, time_transform="km")


def rows() -> Iterator[Row]:
    study = make_study(FOLDER)
    yield Row(
        "Study report, 3 cohorts, 263 patients",
        time_call(lambda: write_study_report(FOLDER / "study", study, 0.4)),
    )
    for count in (200, 20_000):
        path = make_cohort(FOLDER, f"table-{count}", "test", count).table.path
        options = {"out": FOLDER / path.stem, "label": "dmr", **COLUMNS}
        yield Row(
            f"evaluate_table with its report, {count:,} rows",
            time_call(partial(evaluate_table, path, covariates=COVARIATES, **options)),
            "lifelines, the numbers alone",
            time_call(partial(plain_lifelines, path)),
        )
        options |= {"table": path, "covariates": ",".join(COVARIATES)}
        arguments = [f"--{name}={value}" for name, value in options.items()]
        yield Row(
            f"mdss evaluate --table, {count:,} rows", time_command("mdss", "evaluate", *arguments)
        )
    project = tomllib.loads((ROOT / "projects/tcga-skcm/project.toml").read_text())
    settings = ClinicalSettings(**project["clinical"])
    workbook = DATA / "survival" / settings.table
    yield Row(
        "Read the TCGA workbook, 11,160 rows",
        time_call(lambda: read_clinical(workbook, settings, EvaluationSettings())),
        "pandas.read_excel",
        time_call(lambda: pd.read_excel(workbook)),
    )
