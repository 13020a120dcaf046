import subprocess
import sys

import pytest

import mdss
from tests.support.studies import run


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["segment"], "either slides"),
        (["segment", "missing.svs", "--out", "o"], "missing.svs: no such file"),
        (["segment", "--project", "nowhere"], "no such project"),
        (["segment", "--watch"], "--project"),
        (["sample", "--geojson", "missing.geojson", "--out", "o"], "no such file"),
        (["predict", ".", "--out", "o"], "no model is there"),
        (["evaluate"], "no such study file"),
        (["evaluate", "--table", "t.csv"], "--score"),
        (["status"], "holds no project"),
    ],
)
def test_a_wrong_call_gives_one_line_and_status_2(tmp_path, arguments, message):
    status, output = run(*arguments, cwd=tmp_path)
    assert status == 2
    [line] = output.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


def test_the_demo_spares_a_folder_that_is_not_its_own(tmp_path):
    (tmp_path / "study.toml").write_text("mine")
    assert run("demo", "--out", tmp_path)[0] == 2
    assert (tmp_path / "study.toml").read_text() == "mine"


def test_doctor_names_the_versions(tmp_path):
    status, output = run("doctor", cwd=tmp_path)
    assert status == 0
    assert f"mdss {mdss.__version__}" in output
    assert "QuPath" in output


def test_every_public_name_loads():
    assert all(callable(getattr(mdss, name)) for name in mdss.__all__ if name != "__version__")


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("mdss.cli.main", {"numpy", "pydantic"}),
        ("mdss.study.status", {"numba", "pyarrow"}),
        ("mdss.study.stages", {"torch", "pandas", "sklearn", "matplotlib"}),
        ("mdss.study.evaluating", {"torch", "pandas", "lifelines"}),
    ],
)
def test_quick_commands_import_nothing_heavy(module, unwanted):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not unwanted & set(loaded)
