import csv
import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from sklearn.metrics import roc_auc_score

from mdss.report.study_report import write_study_report
from mdss.report.tuning import TuningGrid, write_heat_map
from mdss.study.clinical_records import Exclusion
from mdss.study.table_evaluation import evaluate_table
from tests.support.cohorts import make_cohort, make_study

GRID = TuningGrid([5.0, 10.0], [3, 5, 8], [[0.71, 0.72, 0.73], [0.74, 0.85, 0.76]])


def read_csv(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    cohorts = make_study(folder)
    cohorts[0] = replace(cohorts[0], exclusions=[Exclusion("slide", "<b>", "=1+1")])
    write_study_report(folder, cohorts, 0.4, synthetic=True, about={"Engine": "<i>"}, tuning=GRID)
    return folder, cohorts, json.loads((folder / "metrics.json").read_text())


def test_metrics_hold_one_object_a_cohort(study):
    _, cohorts, metrics = study
    assert list(metrics) == ["train", "second", "third"]
    assert [one["set_the_cutoff"] for one in metrics.values()] == [False, True, False]
    third = metrics["third"]
    assert set(third["auc"]) == {"value", "low", "high", "p"}
    assert set(third["cox"]["score"]) == {"hr", "low", "high", "p"}
    patients = {
        name: one for name, one in cohorts[2].table.patients.items() if one.label is not None
    }
    labels, scores = (
        [one.label for one in patients.values()],
        [cohorts[2].scores[n] for n in patients],
    )
    for found, values in (
        (third, [one.score for one in scores]),
        (third["other_models"]["low eTILs"], [-one.etils for one in scores]),
        (
            third["without_feature"]["tumor_clustered"],
            [one.ablated["tumor_clustered"] for one in scores],
        ),
        (
            third["feature_alone"]["tumor_clustered"],
            [one.features["tumor_clustered"] for one in scores],
        ),
    ):
        assert found["auc"]["value"] == pytest.approx(roc_auc_score(labels, values))
    assert third["n"] == 51 > len(patients)  # short follow-up costs the label, but not survival


def test_calibration_comes_from_the_cohort_that_set_the_cutoff(study):
    slopes = {name: one["calibration_check"]["slope"]["value"] for name, one in study[2].items()}
    assert slopes["second"] == pytest.approx(1)
    assert slopes["third"] != pytest.approx(1, abs=0.01)


def test_a_single_table_gives_the_same_statistics(study, tmp_path):
    folder, _, metrics = study
    columns = {"score": "score", "time": "follow_up_months", "event": "melanoma_death"}
    covariates = ["depth", "ulceration"]
    alone = evaluate_table(
        folder / "third.csv", out=tmp_path, cutoff=0.4, covariates=covariates, **columns
    )
    for figure in ("n", "events", "c_index", "logrank", "added_value"):
        assert alone[figure] == pytest.approx(metrics["third"][figure])


def test_tables_show_the_score_per_tenth(study):
    folder, _, metrics = study
    for endpoint, figures in (
        ("survival", metrics["third"]),
        ("recurrence", metrics["third"]["recurrence"]),
    ):
        rows = read_csv(folder / f"tables/cox-{endpoint}.csv")
        row = next(row for row in rows if row["Cohort"] == "third")
        assert row["Variable"] == "score per 0.1"
        assert float(row["Multivariable HR"]) ** 10 == pytest.approx(figures["cox"]["score"]["hr"])
        assert float(row["Multivariable HR, p"]) == figures["cox"]["score"]["p"]


def test_page(study, open_page):
    folder = study[0]
    page = open_page(folder / "report.html")
    assert page.inner_text("body").startswith("Synthetic data.")
    assert page.locator("#summary-label .mark").all_inner_texts() == [
        "out of fold",
        "set the cutoff",
        "test",
    ]
    assert page.locator("b, i").count() == 0
    assert "<b>" in page.locator("#exclusions td").all_text_contents()
    assert read_csv(folder / "tables/exclusions.csv")[0]["Reason"] == "'=1+1"
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) == len(list(folder.glob("figures/*.svg"))) == 19
    assert all(widths)
    shown = page.evaluate("[...document.querySelectorAll('.table')].map(table => table.id)")
    assert {*shown, "patients"} == {path.stem for path in folder.glob("tables/*.csv")}
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_one_cohort_twice_gives_the_same_bytes(tmp_path):
    cohort = make_cohort(tmp_path, "only", "train", 30)
    runs = []
    for out in (tmp_path / "first", tmp_path / "second"):
        write_study_report(out, [cohort], 0.4)
        runs.append({path.relative_to(out): path.read_bytes() for path in out.rglob("*.*")})
    assert runs[0] == runs[1]
    page = (tmp_path / "first/report.html").read_text(encoding="utf-8")
    assert "out of fold, set the cutoff" in page
    assert "no test cohort" in page
    assert "Synthetic" not in page


def test_a_cohort_without_scores_is_accounted_for(tmp_path):
    empty = replace(make_cohort(tmp_path, "empty", "test", 3), scores={})
    metrics = write_study_report(
        tmp_path, [make_cohort(tmp_path, "train", "train", 12), empty], 0.4
    )
    assert (metrics["empty"]["n"], metrics["empty"]["auc"]) == (0, None)
    assert [(one["reason"], one["count"]) for one in metrics["empty"]["left_out"]] == [
        ("no score", 3)
    ]


def test_heat_map(tmp_path):
    write_heat_map(tmp_path, GRID)
    assert list(read_csv(tmp_path / "tune.csv")[4].values()) == ["10.0", "5", "0.85"]
    texts = ElementTree.parse(tmp_path / "tune.svg").iterfind(".//{*}text")
    assert next(text.text for text in texts if "700" in text.get("style")) == "0.850"
