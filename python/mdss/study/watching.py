"""`mdss segment --watch`: follow a scanner's output folder."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from time import sleep

from mdss.errors import MdssError
from mdss.settings.study import Engine
from mdss.slides.formats import slide_files, slide_name
from mdss.study.checking import Findings
from mdss.study.cohort import prepare_cohort
from mdss.study.engines import study_engine, write_pin
from mdss.study.job import stamp
from mdss.study.preprocessing import preprocess
from mdss.study.project import PROJECT_FILE, Project, open_project
from mdss.study.record import SlideRecord
from mdss.study.runner import Runner

POLL_S = 5.0
log = logging.getLogger("mdss")


def watch(
    project: Path | str,
    *,
    engine: Engine = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    poll_s: float = POLL_S,
) -> Iterator[SlideRecord]:
    """Yield the record of each new or changed slide, once it has its sequences and any score.

    A file counts as written when it is the same at two looks, `poll_s` apart. One whose writer
    paused for longer is taken again when it changes. This ends only when the caller stops.
    """
    opened = open_project(project)
    study = opened.study
    write_pin(study.engine_pin, study_engine(engine, study.settings, study.engine_pin))
    log.info(f"Watching {opened.source}; stop with Ctrl-C")
    seen: dict[Path, str] = {}
    handled = None
    reported: dict[str, tuple[object, ...]] = {}
    complaint = None
    with Runner(workers, scheduler) as runner:
        while True:
            try:
                opened = open_project(project)
                earlier, seen = seen, stamps(opened)
                written = {slide: now for slide, now in seen.items() if earlier.get(slide) == now}
                if written and (state := (written, other_inputs(opened))) != handled:
                    records = carry(opened, first_of_each_name(written), runner)
                    handled, known = state, reported
                    reported = {r.name: (r.source.stamp, r.status, r.finished) for r in records}
                    yield from (r for r in records if reported[r.name] != known.get(r.name))
                complaint = None
            except (MdssError, OSError) as error:
                # A service outlasts a full disk, a lost mount or a half-edited settings file.
                if str(error) != complaint:
                    log.error(complaint := str(error))
            sleep(poll_s)


def stamps(project: Project) -> dict[Path, str]:
    return {slide: stamp(slide_files(slide)) for slide in project.all_slides if slide.exists()}


def first_of_each_name(slides: Iterable[Path]) -> list[Path]:
    """A rescan under a name that is taken must not hold up all later slides."""
    firsts: dict[str, Path] = {}
    for slide in sorted(slides, key=lambda slide: slide.stat().st_ctime_ns):
        if (first := firsts.setdefault(slide_name(slide).casefold(), slide)) != slide:
            log.error(f"{slide}: left out, as {first} has the same name; rename one")
    return sorted(firsts.values())


def other_inputs(project: Project) -> str:
    """Changes when anything but a slide calls for new results."""
    study = project.study
    files = [study.file, study.model, study.classifier, project.folder / PROJECT_FILE]
    files += [file for paths in project.annotation_files.values() for file in paths]
    files += [project.qupath_project, *project.folder.glob("*.*sv"), *project.folder.glob("*.xlsx")]
    return stamp([file for file in files if file.exists()])


def carry(project: Project, slides: list[Path], runner: Runner) -> list[SlideRecord]:
    study = project.study
    detector = study_engine("auto", study.settings, study.engine_pin)
    cohort = prepare_cohort(project, "sequences", detector, runner.worker, slides=slides)
    Findings([cohort], cohort.problems).accept(tell_notes=False)
    if not study.model.exists():
        return preprocess([cohort], runner)
    from mdss.study.predicting import fit_project
    from mdss.study.scoring import predict_cohort, publish
    from mdss.study.trained import TrainedModel

    model = TrainedModel(study.model)
    try:
        fit_project(cohort, model)
    except MdssError as error:
        log.warning(f"{error}. No scores until `mdss train` has run.")
        return preprocess([cohort], runner)
    records = preprocess([cohort], runner)
    publish(cohort, predict_cohort(cohort, model), model)
    return records
