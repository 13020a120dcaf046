import csv
import json

import pytest
from sklearn.metrics import roc_auc_score

import mdss
from mdss.model.card import read_card
from tests.support.studies import edit, rewritten, run, write_classifier, write_project, write_slide


def scores(project):
    with (project / "results" / "scores.csv").open() as file:
        return {row["patient"]: row for row in csv.DictReader(file)}


def highest_sensitive_cutoff(project):
    """With so few patients, 90% of the recurrent ones are all of them."""
    with (project / "clinical.csv").open() as file:
        recurrent = [row["patient"] for row in csv.DictReader(file) if row["dmr"] == "1"]
    return min(float(scores(project)[name]["score"]) for name in recurrent)


def test_the_metrics_follow_from_the_scores(evaluated):
    metrics = json.loads((evaluated / "results" / "metrics.json").read_text())
    rows = scores(evaluated / "second")
    values = [float(rows[name]["score"]) for name in ("<b>", "'=1+1", "007", "1.10")]
    assert (metrics["second"]["n"], metrics["second"]["events"]) == (4, 2)
    assert metrics["second"]["auc"]["value"] == pytest.approx(roc_auc_score([0, 1, 0, 1], values))
    assert len(list(evaluated.glob("*/results/patients/*.html"))) == 12


def test_with_two_cohorts_the_cutoff_comes_from_the_training_patients(evaluated):
    edit(evaluated / "study.toml", 'test = "second"', 'cutoff = "second"')
    result = mdss.evaluate(evaluated / "study.toml")
    assert result.roles == {"first": "train", "second": "test"}
    assert result.cutoff == highest_sensitive_cutoff(evaluated / "first")


def test_with_three_the_second_sets_it_and_the_third_gets_it(evaluated):
    write_project(evaluated / "middle", "abcd", first_seed=200)
    edit(evaluated / "study.toml", "test =", 'cutoff = "middle"\ntest =')
    result = mdss.evaluate(evaluated / "study.toml")
    assert result.cutoff == highest_sensitive_cutoff(evaluated / "middle")
    assert read_card(evaluated / "results" / "model.safetensors").cutoff == result.cutoff
    for row in scores(evaluated / "second").values():
        assert row["risk"] == ("high" if float(row["score"]) >= result.cutoff else "low")


def test_one_cohort_is_a_study(evaluated):
    edit(evaluated / "study.toml", 'test = "second"', "")
    assert mdss.evaluate(evaluated / "study.toml").metrics["first"]["n"] == 8


def test_a_rerun_writes_nothing_and_a_new_outcome_only_the_report(evaluated):
    study = evaluated / "study.toml"
    assert rewritten(evaluated, lambda: mdss.evaluate(study)) == set()
    edit(evaluated / "second" / "clinical.csv", ",33,", ",90,")
    changed = rewritten(evaluated, lambda: mdss.evaluate(study))
    assert "report.html" in changed
    assert not {name for name in changed if name.endswith((".safetensors", ".parquet"))}


def test_a_failed_slide_is_listed_and_its_patient_has_no_score(evaluated):
    (evaluated / "second" / "slides" / "007.tif").write_bytes(b"")
    assert run("evaluate", evaluated / "study.toml")[0] == 1
    row = scores(evaluated / "second")["007"]
    assert (row["score"], row["risk"]) == ("", "no call")
    assert "the file is empty" in (evaluated / "results" / "report.html").read_text()


def test_a_patient_who_is_renamed_keeps_no_page_under_the_old_name(evaluated):
    project = evaluated / "second"
    (notes := project / "results" / "patients" / "007.txt").write_text("mine")
    edit(project / "clinical.csv", "007,", "008,")
    (project / "slides" / "007.tif").rename(project / "slides" / "008.tif")
    mdss.predict(project=project)
    assert [path.name for path in sorted(notes.parent.glob("00*"))] == [
        "007.txt", "008.html", "008.json"
    ]  # fmt: skip


def test_the_model_holds_no_names_or_paths(evaluated_original):
    content = (evaluated_original / "results" / "model.safetensors").read_bytes()
    for private in ("trainee", ".tif", str(evaluated_original.parent)):
        assert private.encode() not in content


def test_training_tissue_gets_only_out_of_fold_scores(evaluated, tmp_path):
    held_out = scores(evaluated / "first")
    results = mdss.predict(project=evaluated / "first").patients
    assert [r.prediction.score for r in results] == [float(r["score"]) for r in held_out.values()]
    renamed = tmp_path / "new.tif"
    renamed.write_bytes((evaluated / "first" / "slides" / "trainee0.tif").read_bytes())
    model = evaluated / "results" / "model.safetensors"
    [result] = mdss.predict(renamed, out=tmp_path / "o", model=model, engine="builtin").patients
    assert (result.risk, result.prediction.score) == ("no call", None)


def test_a_slide_its_folder_and_its_project_get_one_score(evaluated, tmp_path):
    model, project = evaluated / "results" / "model.safetensors", evaluated / "second"
    expected = json.loads((project / "results" / "patients" / "007.json").read_text())
    slide = project / "slides" / "007.tif"
    other = write_classifier(tmp_path / "other.json", largest_immune=60)
    mdss.segment(slide, out=tmp_path / "other", engine="builtin", classifier=other)
    sources = (slide, project / "results" / "slides" / "007", tmp_path / "other")
    for number, source in enumerate(sources):
        out = tmp_path / str(number)
        [result] = mdss.predict(source, out=out, model=model, engine="builtin").patients
        assert result.prediction.probabilities["007"].tolist() == expected["probabilities"]["007"]


def test_other_settings_are_refused(evaluated):
    edit(evaluated / "study.toml", "[training]", "[detection]\nthreshold = 0.3\n[training]")
    with pytest.raises(mdss.MdssError, match=r"detection\.threshold is 0\.3, not 0\.1"):
        mdss.predict(project=evaluated / "second")


def test_votes_are_pooled_over_a_patients_images(evaluated):
    write_slide(evaluated / "second" / "slides" / "007_b.tif", seed=300, risk=3)
    results = {r.patient: r.prediction for r in mdss.predict(project=evaluated / "second").patients}
    votes = [vote for each in results["007"].votes.values() for vote in each]
    assert set(results["007"].probabilities) == {"007", "007_b"}
    assert results["007"].score == pytest.approx(sum(votes) / len(votes))


def test_tuning_reads_no_slide_and_reaches_the_report(evaluated, monkeypatch):
    study = evaluated / "study.toml"
    with monkeypatch.context() as patch:
        patch.setattr("mdss.study.isolation.Worker.ask", lambda *_, **__: pytest.fail("a slide"))
        result = mdss.tune(study, radii_um=[8, 12], min_sizes=[2, 5])
    assert len(result.auc) == 4
    assert result.heat_map.exists()
    assert "report.html" in rewritten(evaluated, lambda: mdss.evaluate(study))


def test_overlays_without_qupath_carry_the_risk(evaluated, monkeypatch):
    monkeypatch.setattr("mdss.study.overlays.find_qupath", lambda _: None)
    result = mdss.overlay(project=evaluated / "second")
    assert len(result.layers) == 4
    tiles = json.loads((result.layers[0] / "tiles.geojson").read_text())["features"]
    assert any("risk" in str(tile["properties"]["measurements"]).lower() for tile in tiles)
