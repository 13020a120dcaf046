import json
import subprocess

import pytest

from tests.support.studies import contents, run, start, wait_until, with_startup_code

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
NO_SOCKETS = """
import os, sys

def forbid(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.getaddrinfo", "socket.sendto"):
        os._exit(99)

sys.addaudithook(forbid)
"""


@pytest.fixture
def cluster(tmp_path):
    pytest.importorskip("distributed")
    file = tmp_path / "scheduler.json"
    options = {"program": "dask", "stdout": subprocess.DEVNULL, "cwd": tmp_path}
    processes = [start("scheduler", "--port", 0, "--scheduler-file", file, *LOOPBACK, **options)]
    try:
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        address = json.loads(file.read_text())["address"]
        for _ in range(2):
            worker = ("worker", address, "--nthreads", 1, "--no-nanny", *LOOPBACK)
            processes.append(start(*worker, **options))
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_that_loses_a_worker_gives_the_local_results(cluster, fresh, evaluated_original):
    address, workers = cluster
    slides = "first/results/slides"
    process = start("sample", "--project", fresh / "first", "--scheduler", address)
    wait_until(lambda: len(list(fresh.glob(f"{slides}/*/cells.parquet"))) >= 2)
    workers[0].kill()
    assert len(list(fresh.glob(f"{slides}/*/tiles.parquet"))) < 8
    output = process.communicate(timeout=240)[0]
    assert process.returncode == 0, output
    ours, local = contents(fresh), contents(evaluated_original)
    names = [name for name in local if name.startswith(slides)]
    assert len(names) > 80
    assert [ours[name] for name in names] == [local[name] for name in names]


def test_without_a_scheduler_no_socket_is_used(fresh, tmp_path):
    env = with_startup_code(tmp_path / "site", NO_SOCKETS)
    status, output = run("evaluate", fresh / "study.toml", env=env)
    assert status == 0, output
