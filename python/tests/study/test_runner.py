"""A crash, a hang, a signal, a full disk or a second run costs nothing that was finished."""

import json
import random
import signal
import time

import psutil
import pytest

import mdss
from mdss.settings.study import Settings
from mdss.study.isolation import Worker
from mdss.study.job import Job
from tests.support.studies import (
    contents,
    edit,
    is_gone,
    run,
    start,
    visible_files,
    wait_until,
    with_startup_code,
    write_project,
    write_slide,
    write_study,
)

# Faults in the slide's process, at the moment when it opens or moves a file of a telling name.
SABOTAGE = """
import errno, os, pathlib, sys, time

def sabotage(event, arguments):
    name = str(arguments[0]) if arguments else ""
    if event == "open" and name.endswith("crashes.tif"):
        os.abort()
    if event == "open" and name.endswith("hangs.tif"):
        pathlib.Path(name).with_name(".hanging").touch()
        time.sleep(600)
    if event == "os.rename" and "/overflows/" in name and name.endswith("cells.parquet"):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    if event == "os.rename" and name.endswith(".scratch/cells.parquet"):
        with open(os.environ["DETECTIONS"], "a") as log:
            print(name, file=log)

if "mdss.study.worker" in sys.orig_argv:
    sys.addaudithook(sabotage)
"""


@pytest.fixture
def env(tmp_path):
    return with_startup_code(tmp_path / "site", SABOTAGE) | {"DETECTIONS": str(tmp_path / "log")}


def project_of(tmp_path, *names):
    write_study(tmp_path)
    return write_project(tmp_path / "one", names)


def stages(project):
    return {row.slide: row.stage for row in mdss.status(project)}


def test_a_crash_costs_only_its_slide(tmp_path, env):
    project = project_of(tmp_path, "a", "crashes", "z")
    assert run("segment", "--project", project, env=env)[0] == 1
    assert stages(project) == {"a": "cells", "crashes": "failed", "z": "cells"}
    assert "died" in run("status", "--project", project)[1]
    assert run("segment", "--project", project)[0] == 0


def test_a_hang_costs_only_its_slide(tmp_path, env):
    project = project_of(tmp_path, "hangs", "z")
    mdss.segment(project / "slides" / "z.tif", out=tmp_path / "compiled", engine="builtin")
    edit(tmp_path / "study.toml", "engine", "slide_time_limit_minutes = 0.25\nengine")
    status, output = run("segment", "--project", project, env=env)
    assert (status, stages(project)) == (1, {"hangs": "failed", "z": "cells"})
    assert "stopped after" in output


def test_a_hang_is_waited_out_once_until_the_file_changes(tmp_path, env, monkeypatch):
    slide = write_slide(tmp_path / "hangs.tif")
    monkeypatch.setenv("PYTHONPATH", env["PYTHONPATH"])
    settings = Settings(slide_time_limit_minutes=0.001)
    job = Job(slide=slide, out=tmp_path, goal="cells", settings=settings, engine="builtin")
    with Worker() as worker:
        reply, process = worker.ask(job), worker.process
        assert "stopped after" in reply.error
        assert (worker.ask(job), worker.process) == (reply, process)
        write_slide(slide, seed=1)
        worker.ask(job)
        assert worker.process is not process


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_leaves_no_process(tmp_path, env, stop):
    project = project_of(tmp_path, "hangs")
    process = start("segment", "--project", project, env=env)
    wait_until((project / "slides" / ".hanging").exists)
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(stop)
    assert "Traceback" not in process.communicate(timeout=60)[0]
    assert children
    assert process.returncode != 0
    wait_until(lambda: all(map(is_gone, children)))
    assert stages(project) == {"hangs": "new"}


def test_a_full_disk_stops_the_run_and_keeps_finished_results(tmp_path, env):
    project = project_of(tmp_path, "a", "overflows")
    status, output = run("segment", "--project", project, env=env)
    assert status == 2
    assert "the disk is full" in output
    assert stages(project)["a"] == "cells"
    assert not list(project.glob("results/slides/overflows/**/*cells*"))
    assert run("segment", "--project", project)[0] == 0


def test_two_runs_share_the_work(tmp_path, env):
    project = project_of(tmp_path, *"abcd")
    runs = [start("sample", "--project", project, "--workers", 1, env=env) for _ in range(2)]
    assert [(process.communicate(), process.returncode)[1] for process in runs] == [0, 0]
    detections = (tmp_path / "log").read_text().splitlines()
    assert len(detections) == len(set(detections)) == 4
    assert set(stages(project).values()) == {"sequences"}


def test_a_study_killed_twenty_times_ends_like_an_unbroken_one(fresh, evaluated_original):
    """Moments are drawn in files written, not seconds, so that any machine sees all stages hit."""

    def written():
        return sum(1 for _ in visible_files(fresh))

    chance = random.Random(7)
    first, last = written(), len(contents(evaluated_original))
    kills = 0
    for moment in sorted(chance.sample(range(first, last - 12), 20)):
        process = start("evaluate", fresh / "study.toml", stdout=None)
        target = max(moment, written() + 1)
        wait_until(lambda: written() >= target or process.poll() is not None, 0.002)  # noqa: B023
        time.sleep(chance.uniform(0, 0.01))
        children = psutil.Process(process.pid).children() if process.poll() is None else []
        process.kill()
        kills += process.wait() == -signal.SIGKILL
        wait_until(lambda: all(map(is_gone, children)))  # noqa: B023
        for record in fresh.glob("*/results/slides/*/slide.json"):
            assert json.loads(record.read_text())["format"] == 1
    assert kills == 20
    assert run("evaluate", fresh / "study.toml")[0] == 0
    assert contents(fresh) == contents(evaluated_original)
