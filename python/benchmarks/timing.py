"""What the speed benchmarks share: the reference data, a stopwatch and a row of results."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT.parent / "shared" / "data"
SCRATCH = ROOT / "bench"


@dataclass(frozen=True)
class Cost:
    wall_s: float
    cpu_s: float
    peak_mib: float | None = None


@dataclass(frozen=True)
class Row:
    """One piece of work beside its baseline, both timed in the same run."""

    work: str
    cost: Cost
    baseline: str = ""
    baseline_cost: Cost | None = None
    note: str = ""


def time_call(function: Callable[[], object]) -> Cost:
    """CPU time includes the child processes that the call waits for."""
    started, cpu = time.perf_counter(), sum(os.times()[:4])
    function()
    return Cost(time.perf_counter() - started, sum(os.times()[:4]) - cpu)


def time_command(program: str, *arguments: object) -> Cost:
    """Time a program of this environment, with its children. The peak is the largest process's."""
    command = [Path(sys.executable).with_name(program), *map(str, arguments)]
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    wall = time.perf_counter() - started
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
