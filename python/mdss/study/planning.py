"""From slide files to jobs: one for each scanned region, each with a folder of its own."""

import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mdss.errors import MdssError
from mdss.parallel import progress
from mdss.slides.formats import is_slide, slide_files, slide_name
from mdss.study.isolation import Worker
from mdss.study.job import Job

# Results take up to 6 MB for each mm2 of tissue, and tissue covers a sixth of a typical scan.
BYTES_PER_SCANNED_MM2 = 1_000_000
BYTES_PER_SLIDE = 1_000_000

MakeJob = Callable[[Path, str], Job]  # from a file and the name of one of its images


@dataclass
class Plan:
    jobs: list[Job] = field(default_factory=list)
    needed_bytes: float = 0.0  # by the slides that have no results yet


def find_slides(folder: Path) -> list[Path]:
    """The slides in a folder and below it, less hidden files and those that belong to a slide."""
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if is_visible(name)]
        if "slide.json" not in names:  # results hold pictures, which are not slides
            found += [Path(parent, name) for name in names if is_visible(name) and is_slide(name)]
        else:
            folders.clear()
    return without_companions(sorted(found))


def without_companions(files: Sequence[Path]) -> list[Path]:
    """Of files that each open the same slide, the first stands for it."""
    companions: set[Path] = set()
    for file in files:
        if file not in companions:
            companions.update(slide_files(file)[1:])
    return [file for file in files if file not in companions]


def is_visible(name: str) -> bool:
    return not name.startswith((".", "~$"))


def plan_jobs(slides: Sequence[Path], make_job: MakeJob, worker: Worker | None) -> Plan:
    """New and changed files are opened in the worker. With none, each counts as one image."""
    plan = Plan()
    for slide in progress(slides, "Checking slides"):
        whole = make_job(slide, slide_name(slide))
        images = known_images(whole, make_job)
        if not images and worker:
            reply = worker.ask(whole, only_open=True)
            images = reply.images or {whole.out.name: reply.error}
            plan.needed_bytes += BYTES_PER_SLIDE + BYTES_PER_SCANNED_MM2 * reply.area_mm2
        for image, (name, fault) in enumerate((images or {whole.out.name: None}).items()):
            job = make_job(slide, name)
            plan.jobs.append(job.but(image=image, images=tuple(images), fault=fault))
    return plan


def known_images(whole: Job, make_job: MakeJob) -> dict[str, str | None]:
    """The file's images as an earlier run found them, if it has not changed since."""
    for name in (whole.out.name, f"{whole.out.name}_region1"):
        record = make_job(whole.slide, name).folder.record()
        usable = record and record.status != "failed" and record.name == name
        if record and usable and name in record.source.images and whole.is_unchanged_since(record):
            return dict.fromkeys(record.source.images)
    return {}


def name_clashes(jobs: Iterable[Job]) -> list[str]:
    """Names that differ only in case clash too, since they do on most desktops' disks."""
    by_name = defaultdict(list)
    for job in jobs:
        by_name[job.out.name.casefold()].append(job)
    return [
        f"{' and '.join(str(job.slide) for job in same)} would share the result folder "
        f"{same[0].out.name}; rename one"
        for same in by_name.values()
        if len(same) > 1
    ]


def lack_of_space(folder: Path, needed_bytes: float) -> list[str]:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    free = shutil.disk_usage(existing).free
    if needed_bytes <= free:
        return []
    return [
        f"{folder}: too little disk: the results need about {needed_bytes / 1e6:,.0f} MB, "
        f"and {free / 1e6:,.0f} MB are free"
    ]


def refuse(problems: Sequence[str]) -> None:
    if problems:
        raise MdssError("\n".join(dict.fromkeys(problems)))
