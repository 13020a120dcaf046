"""The same per-slide work on Dask workers that share our file system."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mdss.errors import MdssError
from mdss.parallel import core_count
from mdss.study.isolation import Worker
from mdss.study.job import Job
from mdss.study.record import SlideRecord
from mdss.study.runner import run_job

if TYPE_CHECKING:
    from distributed import Client

CONNECT_LIMIT_S = 15


def run_on_cluster(
    jobs: Sequence[Job], scheduler: str, threads: int | None
) -> Iterator[tuple[Path, SlideRecord]]:
    with connect(scheduler) as client:
        from distributed import KilledWorker, as_completed

        tasks = {client.submit(run_task, job, threads, pure=False): job for job in jobs}
        # Dask hands the task of a lost worker to another; its lock died with that worker.
        for task in as_completed(list(tasks), client.loop):  # type: ignore[no-untyped-call]
            job = tasks[task]
            try:
                yield job.out, task.result()
            except KilledWorker:
                yield job.out, job.record_failure(f"{job.slide}: every Dask worker given it died")


def connect(scheduler: str) -> "Client":
    try:
        from distributed import Client
    except ImportError as error:
        raise MdssError("--scheduler needs Dask: install mdss with its [cluster] extra") from error
    try:
        return Client(scheduler, timeout=CONNECT_LIMIT_S, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise MdssError(f"{scheduler}: no Dask scheduler answers there ({error})") from error


def run_task(job: Job, threads: int | None) -> SlideRecord | None:
    from distributed import get_worker

    if not job.slide.exists():
        raise MdssError(f"{job.slide}: a Dask worker cannot see it; all must share one file system")
    threads = threads or max(1, core_count() // get_worker().state.nthreads)
    with Worker() as worker:
        return run_job(job.but(threads=threads, quiet=True), worker)
