import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

import mdss
from tests.support.studies import draw, edit, run, write_areas, write_times

REPOSITORY = Path(__file__).parents[3]


def test_every_problem_is_reported_at_once_and_nothing_is_written(fresh, monkeypatch):
    slides = fresh / "first" / "slides"
    (slides / "trainee0.tif").write_bytes(b"not a slide")
    Image.fromarray(draw()).save(slides / "trainee1_b.png")
    (slides / "trainee2.tif").rename(slides / "stranger.tif")
    shutil.copy(slides / "trainee3.tif", slides / "TRAINEE3.tiff")
    edit(fresh / "study.toml", "max_epochs", "max_epocs")
    (fresh / "second" / "project.toml").write_text('exclude = ["008"]\n[clinical]\npateint = "x"')
    write_areas(fresh / "first" / "annotations" / "traine4.geojson")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    before = write_times(fresh)
    findings = mdss.check(fresh / "study.toml")
    problems, notes = "\n".join(findings.problems), "\n".join(findings.notes)
    for expected in (
        "did you mean training.max_epochs?",
        "did you mean clinical.patient?",
        "would share the result folder",
        "'008', which matches no slide; did you mean 007?",
        "traine4.geojson: its name matches no slide",
        "too little disk",
    ):
        assert expected in problems
    for expected in ("trainee0.tif", "states no pixel size", "slide stranger", "patient trainee2"):
        assert expected in notes
    assert write_times(fresh) == before


def test_a_patient_in_two_cohorts_is_refused_unless_the_sites_differ(fresh):
    (fresh / "second" / "slides" / "007.tif").rename(fresh / "second" / "slides" / "Trainee1.tif")
    edit(fresh / "second" / "clinical.csv", "007", "Trainee1")
    with pytest.raises(mdss.MdssError, match="trainee1 is in both first and second"):
        mdss.evaluate(fresh / "study.toml")
    (fresh / "first" / "project.toml").write_text('site = "North"')
    assert mdss.check(fresh / "study.toml").problems
    (fresh / "second" / "project.toml").write_text('site = "South"')
    assert not mdss.check(fresh / "study.toml").problems


@pytest.mark.parametrize("study", ["fresh", "evaluated"])
def test_one_file_under_two_names_is_refused(study, request):
    root = request.getfixturevalue(study)
    shutil.copy(root / "first" / "slides" / "trainee1.tif", root / "second" / "slides" / "007.tif")
    with pytest.raises(mdss.MdssError, match="are the same slide"):
        mdss.evaluate(root / "study.toml")


def test_a_study_keeps_its_engine(sampled):
    edit(sampled.parent / "study.toml", 'engine = "builtin"', "")
    with pytest.raises(mdss.MdssError, match="this study uses the builtin engine"):
        mdss.segment(project=sampled, engine="qupath")
    assert mdss.segment(project=sampled)[0].engine == "builtin"


def test_the_shipped_projects_say_what_to_put_where(tmp_path):
    for file in [
        REPOSITORY / "projects" / "study.toml",
        *REPOSITORY.glob("projects/*/project.toml"),
    ]:
        copy = tmp_path / file.relative_to(REPOSITORY)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
    status, output = run("evaluate", cwd=tmp_path)
    assert status == 2
    for name in ("train", "ysm", "ghs"):
        assert f"projects/{name}/slides" in output
        assert f"projects/{name}/clinical.csv" in output
    assert "projects/ysm/slides" in run("segment", "--project", "ysm", cwd=tmp_path)[1]
