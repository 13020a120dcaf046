import csv
import json

import pytest

from mdss.errors import MdssError
from mdss.study.table_evaluation import evaluate_table

ROWS = "1,9,0 2,8,0 3,4,1 4,7,0 5,6,1 6,2,1 7,5,0 8,1,1"
COLUMNS = {"score": "score", "time": "time", "event": "event"}


@pytest.fixture
def evaluate(tmp_path):
    def run(rows, header="score,time,event", **options):
        path = tmp_path / "table.csv"
        path.write_text("\n".join([header, *rows.split()]), encoding="utf-8")
        evaluate_table(path, out=tmp_path / "out", **COLUMNS | options)
        return json.loads((tmp_path / "out/metrics.json").read_text())

    return run


def test_danish_melanomas(data, tmp_path):
    path = data / "survival/MASS_Melanoma.csv"
    options = {"score": "ulcer", "time": "time", "event": "status", "out": tmp_path / "out"}
    with pytest.raises(MdssError, match="--event-value"):
        evaluate_table(path, **options)
    assert not (tmp_path / "out").exists()
    codes = {"event_value": "1", "competing_value": "3", "time_unit": "days"}
    metrics = evaluate_table(path, covariates=["sex", "age", "thickness"], **codes, **options)
    assert (metrics["n"], metrics["events"], metrics["auc"]) == (205, 57, None)
    assert metrics["logrank"]["chi2"] == pytest.approx(29.56299)
    assert list(metrics["cox"]) == ["ulcer", "sex", "age", "thickness"]
    expected = {"hr": 3.204253, "low": 1.746088, "high": 5.880137, "p": 0.0001703205}
    assert metrics["cox"]["ulcer"] == pytest.approx(expected, rel=1e-5)
    with (tmp_path / "out/tables/incidence-survival.csv").open() as file:
        assert sum(int(row["Other deaths"]) for row in csv.DictReader(file)) == 14


def test_a_score_that_points_the_wrong_way(evaluate):
    right = evaluate(ROWS, label="event")
    wrong = evaluate(" ".join(f"-{row}" for row in ROWS.split()), label="event")
    assert right["auc"]["value"] == 12 / 16
    assert wrong["auc"]["value"] == 4 / 16
    assert wrong["c_index"] == pytest.approx(1 - right["c_index"])
    assert wrong["cox"]["score"]["hr"] == pytest.approx(1 / right["cox"]["score"]["hr"])


@pytest.mark.parametrize(
    ("rows", "options", "lost", "kept"),
    [
        (
            "1,5,0 2,6,0 3,7,0",
            {},
            {"auc": "one class", "logrank": "no events", "c_index": "no events"},
            "confusion",
        ),
        (ROWS, {"cutoff": 99}, {"logrank": "high-risk group is empty"}, "c_index"),
        ("1,5,0 1,6,1 1,7,0", {}, {"cox.score": "constant"}, "auc"),
        ("1,9,0 2,8,0 3,2,1 4,1,1", {}, {"cox.score": "perfect separation"}, "logrank"),
        ("1,,1 2,-4,0", {}, {"c_index": "no patient"}, "auc"),
    ],
)
def test_what_cannot_be_had_says_why(evaluate, tmp_path, rows, options, lost, kept):
    metrics = evaluate(rows, label="event", **options)
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    for figure, cause in lost.items():
        assert cause in metrics["unavailable"][figure]
        assert cause in page
    assert metrics[kept] is not None


def test_missing_values_are_counted(evaluate):
    sexes = ["F", "M", "f", "NA", "M", "F", "M", "m"]
    rows = [f"{row},{sex}" for row, sex in zip(ROWS.split(), sexes, strict=True)]
    metrics = evaluate(
        " ".join([*rows, ",3,1,F", "4,,1,F"]), "score,time,event,sex", covariates=["sex"]
    )
    assert (metrics["n"], metrics["cox_n"], metrics["missing"]) == (8, 7, {"sex": 1})
    assert metrics["cox"]["sex"]["reference"] == "F"
    reasons = {one["reason"]: one["count"] for one in metrics["left_out"]}
    assert reasons == {"score missing": 1, "time missing": 1, "sex missing": 1}


def test_a_patient_in_two_rows_is_refused(evaluate):
    with pytest.raises(MdssError, match="'p1' is in rows 2 and 3"):
        evaluate("P1,1,5,1 p1,2,5,1", "patient,score,time,event")


def test_two_hospitals_tell_patients_apart_but_two_sites_on_the_body_do_not(evaluate):
    header = "patient,site,score,time,event"
    assert evaluate("P1,Yale,1,5,1 P1,GHS,2,5,1", header)["n"] == 2
    with pytest.raises(MdssError, match="'P1' is in rows 2 and 3"):
        evaluate("P1,trunk,1,5,1 P1,leg,2,5,1", header)


def test_a_rerun_leaves_no_figure_of_the_earlier_run(evaluate, tmp_path):
    evaluate(ROWS, label="event")
    assert (tmp_path / "out/figures/roc-table.svg").exists()
    evaluate(ROWS)
    assert not (tmp_path / "out/figures/roc-table.svg").exists()


def test_users_text_stays_text(evaluate, tmp_path, open_page):
    rows = [f"P{number},{row}" for number, row in enumerate(ROWS.split())]
    name = "<i>$\\x$哩"
    evaluate(
        " ".join([*rows, "<b>,,3,1", "=1+1,,3,1"]),
        f"id,{name},time,event",
        score=name,
        label="event",
    )
    page = open_page(tmp_path / "out/report.html")
    assert page.locator("b, i").count() == 0
    assert name in page.inner_text("h1")
    assert {"<b>", "=1+1"} <= set(page.locator("#exclusions td").all_text_contents())
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    with (tmp_path / "out/tables/exclusions.csv").open() as file:
        assert [row["Name"] for row in csv.DictReader(file)] == ["<b>", "'=1+1"]
