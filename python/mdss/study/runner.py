"""Bringing many slides up to date, on this machine or on a cluster."""

import queue
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Self

from mdss.cells.classifiers.shipped import SHIPPED_FOREST
from mdss.errors import MdssError, disk_full
from mdss.parallel import core_count, progress
from mdss.study.engines import require_qupath
from mdss.study.isolation import Cancelled, Worker
from mdss.study.job import Job
from mdss.study.record import SlideRecord

# Slides run side by side only when each process gets several, or the last one would run alone
# on few threads. Each process holds its own tiles, so their number is capped.
MIN_SLIDES_PER_PROCESS = 4
MAX_PROCESSES = 8


class Runner:
    """Owns the child processes, and leaves none behind."""

    def __init__(self, workers: int | None = None, scheduler: str | None = None) -> None:
        if workers is not None and workers < 1:
            raise MdssError(f"--workers must be at least 1, not {workers}")
        self.cores, self.scheduler = workers, scheduler
        self.worker = Worker()  # which also opens slides to check them
        self.workers = [self.worker]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self.workers:
            worker.cancel()

    def run(self, jobs: Sequence[Job]) -> list[SlideRecord]:
        """Do what is stale, and return each job's record."""
        records = {job.out: record for job in jobs if (record := job.finished_record())}
        if stale := [job for job in jobs if job.out not in records]:
            require_tools(stale[0], here=not self.scheduler)
            if self.scheduler:
                from mdss.study.cluster import run_on_cluster

                done = run_on_cluster(stale, self.scheduler, self.cores)
            else:
                done = self.run_here(stale)
            records.update(progress(done, "Slides", len(stale)) if len(stale) > 1 else done)
        return [records[job.out] for job in jobs]

    def run_here(self, jobs: Sequence[Job]) -> Iterator[tuple[Path, SlideRecord]]:
        cores = self.cores or core_count()
        processes = max(1, min(len(jobs) // MIN_SLIDES_PER_PROCESS, cores, MAX_PROCESSES))
        if jobs[0].engine == "qupath":
            processes = 1  # each JVM may claim half of the memory
        self.workers += [Worker() for _ in range(processes - len(self.workers))]
        idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        for worker in self.workers[:processes]:
            idle.put(worker)

        def attempt(job: Job, wait: bool) -> SlideRecord | None:
            worker = idle.get()
            try:
                return run_job(
                    job.but(threads=cores // processes, quiet=processes > 1), worker, wait
                )
            finally:
                idle.put(worker)

        pool = ThreadPoolExecutor(processes)
        try:
            # Slides that another run is working on are passed over at first, and awaited last.
            for wait in (False, True):
                attempts = {pool.submit(attempt, job, wait): job for job in jobs}
                for future in as_completed(attempts):
                    if record := future.result():
                        yield attempts.pop(future).out, record
                jobs = list(attempts.values())
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def require_tools(job: Job, *, here: bool) -> None:
    """What would fail every slide is an error of the call."""
    if job.engine == "qupath" and here:
        require_qupath(job.settings)
    if job.classifier not in (None, SHIPPED_FOREST):
        from mdss.cells.classifiers.loading import load_classifier

        load_classifier(job.classifier, job.settings.classes)


def run_job(job: Job, worker: Worker, wait: bool = True) -> SlideRecord | None:
    """Run one job under its folder's lock. Without `wait`, None means that the lock is taken."""
    from filelock import FileLock, Timeout

    job.out.mkdir(parents=True, exist_ok=True)
    lock = FileLock(job.out / ".lock")
    while not lock.is_locked:
        if worker.cancelled:
            raise Cancelled
        try:
            lock.acquire(timeout=0.2 if wait else 0)
        except Timeout:
            if not wait:
                return None
    try:
        if record := job.finished_record():
            return record
        if job.fault:
            return job.record_failure(job.fault)
        reply = worker.ask(job)
        if reply.disk_full:
            raise disk_full(job.out)
        return job.record_failure(reply.error) if reply.error else job.folder.record()
    finally:
        lock.release()
