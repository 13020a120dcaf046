"""`mdss sample`: from cells to tiles, sequences and features."""

import re
from pathlib import Path

from mdss.errors import MdssError
from mdss.settings.study import Settings
from mdss.slides.formats import SLIDE_SUFFIXES, slide_name
from mdss.study.folder import MARKED_REGIONS, SlideFolder, exporter_of
from mdss.study.job import Job
from mdss.study.record import SlideRecord
from mdss.study.runner import Runner
from mdss.study.segmenting import checked_mpp, each_into, existing_file, loose_study, plan_loose

EXPORT_SUFFIX = re.compile(r"(\.(geojson|json|tsv|txt|csv))?(\.(gz|zip))?$", re.IGNORECASE)


def sample(
    geojson: Path | str | None = None,
    *,
    slide: Path | str | None = None,
    out: Path | str | None = None,
    project: Path | str | None = None,
    mpp: float | None = None,
    seed: int | None = None,
    ignore_quality: bool = False,
    settings: Path | str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> list[SlideRecord]:
    """Sample one export of classified cells into `out`, or all the slides of a project."""
    loose_options = (slide, out, mpp, seed, settings, ignore_quality or None)
    if project and not geojson and all(option is None for option in loose_options):
        from mdss.study.checking import check_project
        from mdss.study.preprocessing import preprocess

        with Runner(workers, scheduler) as runner:
            cohorts = check_project(project, "sequences", "auto", runner.worker).accept()
            return preprocess(cohorts, runner)
    if project or not geojson or not out:
        raise MdssError("give either --geojson FILE with --out DIR, or --project NAME alone")
    if seed is not None and seed < 0:
        raise MdssError(f"--seed must not be negative, and is {seed}")

    export, folder = existing_file(geojson), Path(out).absolute()
    record = SlideFolder(export.parent).record()
    file = existing_file(slide) if slide else slide_of(export, record)
    if record and not (
        record.name == slide_name(file) or file.name == Path(record.source.path).name
    ):
        record = None  # it speaks of another slide
    job = stored_job(record, export.parent, file) if record else fresh_job(file)
    chosen = loose_study(settings).settings if settings else job.settings
    if seed is not None:
        sampling = chosen.sampling.model_copy(update={"seed": seed})
        chosen = chosen.model_copy(update={"sampling": sampling})
    job = job.but(settings=chosen, mpp=checked_mpp(mpp) or job.mpp, keep=job.keep or ignore_quality)

    with Runner(workers, scheduler) as runner:
        jobs = plan_loose(
            [file], each_into(folder, job.but(engine="export", export=export)), runner
        )
        job = image_of(export, record, jobs)
        in_place = job.out.resolve() == export.parent.resolve()
        if record and in_place and exporter_of(export) and job.mpp == record.pixel_size_um:
            job = job.but(engine="stored", export=None)
        return runner.run([job])


def fresh_job(slide: Path) -> Job:
    return Job(slide=slide, out=Path(), goal="sequences", settings=Settings(), engine="export")


def stored_job(record: SlideRecord, folder: Path, slide: Path) -> Job:
    """A job that goes on from a result folder as it was made."""
    marked = folder / MARKED_REGIONS
    return fresh_job(slide).but(
        out=folder,
        image=record.source.image,
        images=tuple(record.source.images),
        settings=Settings.model_validate(record.settings),
        engine="stored",
        mpp=record.pixel_size_um,
        annotations=(marked,) if marked.exists() else (),
        keep=record.overruled,
    )


def slide_of(export: Path, record: SlideRecord | None) -> Path:
    if record and (slide := record.source.locate(export.parent)):
        return slide
    name = export_name(export)
    beside = [
        path
        for path in sorted(export.parent.iterdir())
        if path.name.lower().endswith(SLIDE_SUFFIXES)
        and name in (slide_name(path).casefold(), path.name.casefold())
    ]
    if len(beside) != 1:
        found = f"{len(beside)} slides" if beside else "no slide"
        raise MdssError(f"{export}: {found} of that name beside it; name its slide with --slide")
    return beside[0]


def image_of(export: Path, record: SlideRecord | None, jobs: list[Job]) -> Job:
    """Of a file's scanned regions, the one that the export belongs to."""
    name = record.name.casefold() if record else export_name(export)
    matching = jobs if len(jobs) == 1 else [job for job in jobs if job.out.name.casefold() == name]
    if not matching:
        raise MdssError(
            f"{export}: {jobs[0].slide.name} has {len(jobs)} scanned regions; name the export "
            f"after its own, such as {jobs[0].out.name}.geojson"
        )
    return matching[0]


def export_name(export: Path) -> str:
    return EXPORT_SUFFIX.sub("", export.name, count=1).casefold()
