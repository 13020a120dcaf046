"""Running jobs in a child process that may crash, hang or be cancelled."""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

import msgspec

from mdss.study.job import Job, stamp

# Opening reads only a header, so a slide that takes this long has hung.
OPEN_LIMIT_MINUTES = 2.0
# A fresh process now and then returns what decoders leak, in runs that last for days.
JOBS_PER_PROCESS = 200
CHILD_ENVIRONMENT = {
    # mdss starts its own threads; the pools of linear algebra libraries would only compete.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


class Request(msgspec.Struct):
    job: str
    only_open: bool


class Reply(msgspec.Struct):
    error: str | None = None
    disk_full: bool = False
    images: dict[str, str | None] = {}  # each scanned region, and why it cannot be opened
    area_mm2: float = 0.0


class Cancelled(Exception):
    """The run was stopped. That says nothing about the slide."""


class Worker:
    """One child at a time, started when needed and reused, since start-up costs a second."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self.served = 0
        self.cancelled = False
        self.guard = threading.Lock()
        # A watch asks for failed slides again and again, and must not wait out a hang each time.
        self.hung: set[tuple[Path, int, str, float]] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()

    def ask(self, job: Job, *, only_open: bool = False) -> Reply:
        limit = job.settings.slide_time_limit_minutes
        limit = min(limit, OPEN_LIMIT_MINUTES) if only_open else limit
        too_slow = Reply(f"{job.slide}: stopped after {limit:g} minutes (slide_time_limit_minutes)")
        attempt = job.slide, job.image, stamp([job.slide] if job.slide.exists() else []), limit
        if attempt in self.hung:
            return too_slow
        process = self.start()
        assert process.stdin and process.stdout
        deadline = time.monotonic() + 60 * limit
        watchdog = threading.Timer(60 * limit, kill_tree, [process.pid])
        watchdog.start()
        try:
            with suppress(BrokenPipeError):
                request = Request(job.model_dump_json(), only_open)
                os.write(process.stdin.fileno(), msgspec.json.encode(request) + b"\n")
            line = process.stdout.readline()
        finally:
            watchdog.cancel()
        if line:
            return msgspec.json.decode(line, type=Reply)
        status = process.wait()
        if self.cancelled:
            raise Cancelled
        if time.monotonic() >= deadline:
            self.hung.add(attempt)
            return too_slow
        return Reply(
            f"{job.slide}: the process that read it died (status {status}); "
            "the file may be damaged, or memory ran out"
        )

    def start(self) -> "subprocess.Popen[bytes]":
        with self.guard:
            if self.cancelled:
                raise Cancelled
            if (
                not self.process
                or self.process.poll() is not None
                or self.served >= JOBS_PER_PROCESS
            ):
                self.stop()
                self.served = 0
                self.process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "mdss.study.worker"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=os.environ | CHILD_ENVIRONMENT,
                    start_new_session=True,  # Ctrl-C is for the parent, which then stops us
                )
            self.served += 1
            return self.process

    def cancel(self) -> None:
        """Stop for good, from any thread."""
        with self.guard:
            self.cancelled = True
            self.stop()

    def stop(self) -> None:
        if self.process and self.process.poll() is None:
            kill_tree(self.process.pid)
            self.process.wait()


def kill_tree(pid: int) -> None:
    """Kill a process and all that it started, such as QuPath."""
    import psutil

    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in [*root.children(recursive=True), root]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
