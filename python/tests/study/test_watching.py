import csv

import pytest

import mdss
from mdss.study import watching
from tests.support.studies import write_slide


class Bored(Exception):
    pass


def watch_with(monkeypatch, project, *events):
    """Run one event at each pause between two looks, and return the records until they run out."""
    pending, records = list(events), []

    def pause(_):
        if not pending:
            raise Bored
        pending.pop(0)()

    monkeypatch.setattr(watching, "sleep", pause)
    with pytest.raises(Bored):
        for record in mdss.watch(project):
            records.append((record.name, record.status))
    return records


def nothing():
    pass


def test_a_growing_file_is_taken_once_when_it_is_complete(sampled, tmp_path, monkeypatch):
    content, path = write_slide(tmp_path / "new.tif", 5).read_bytes(), sampled / "slides" / "p2.tif"
    writes = [lambda end=end: path.write_bytes(content[:end]) for end in (100, 9000, None)]
    records = watch_with(monkeypatch, sampled, *writes, nothing, nothing)
    assert records == [("p1", "ok"), ("p2", "ok")]
    assert mdss.status(sampled)[1].stage == "sequences"


def test_a_stalled_copy_and_a_broken_setting_are_outlasted(sampled, tmp_path, monkeypatch, caplog):
    content, path = write_slide(tmp_path / "new.tif", 5).read_bytes(), sampled / "slides" / "p2.tif"
    settings = sampled / "project.toml"
    records = watch_with(
        monkeypatch,
        sampled,
        lambda: path.write_bytes(content[:100]),
        nothing,
        lambda: settings.write_text("mmp = 1"),
        lambda: (settings.write_text(""), path.write_bytes(content)),
        nothing,
    )
    assert records == [("p1", "ok"), ("p2", "failed"), ("p2", "ok")]
    assert "did you mean mpp" in caplog.text


def test_a_rescan_under_a_taken_name_holds_up_no_other_slide(sampled, monkeypatch, caplog):
    def scan():
        write_slide(sampled / "slides" / "monday" / "P1.tif", 5)
        write_slide(sampled / "slides" / "monday" / "p2.tif", 6)

    assert watch_with(monkeypatch, sampled, scan, nothing) == [("p1", "ok"), ("p2", "ok")]
    assert "P1.tif: left out" in caplog.text


def test_a_new_slide_gets_a_score_if_there_is_a_model(evaluated, monkeypatch):
    project = evaluated / "incoming"
    (project / "slides").mkdir(parents=True)
    (project / "project.toml").touch()
    watch_with(monkeypatch, project, lambda: write_slide(project / "slides" / "n.tif", 55), nothing)
    [row] = csv.DictReader((project / "results" / "scores.csv").open())
    assert row["patient"] == "n"
    assert 0 <= float(row["score"] or row["uncalled_share"]) <= 1
