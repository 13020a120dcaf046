"""QuPath projects: mdss's results go in, and the pathologist's corrections come out."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from mdss.cells.classes import CLASS_COLORS, CLASS_NAMES
from mdss.cells.regions import GREY, IGNORE, REGION_COLORS
from mdss.errors import MdssError, SlideError
from mdss.files import located, write_json
from mdss.parallel import progress
from mdss.qupath.finding import QuPath, release_of
from mdss.qupath.layer_names import LAYER_COLORS
from mdss.qupath.process import QuPathFailure, run_java
from mdss.qupath.project_file import ProjectSlide, project_slides, project_version
from mdss.qupath.scripts import SETTINGS_FILE, ScriptImage, install_scripts, script_settings
from mdss.qupath.stamps import (
    changed_slides,
    exported_stamps,
    record_loaded,
    record_stamps,
    unloaded,
)
from mdss.qupath.tasks import Outcome, Request, Task
from mdss.settings.cells import ClassSettings
from mdss.settings.detection import DetectionSettings
from mdss.settings.qupath import QuPathSettings
from mdss.slides.opening import list_images, open_slide
from mdss.slides.slide import Slide

LOG = "mdss.log"
SCRIPTS_FOLDER = Path("scripts", "mdss")
# Java takes seconds to start, so one process serves several slides before it returns its memory.
SLIDES_PER_PROCESS = 16
# Corrections are in pixels, so any plausible pixel size serves to open a slide for its frame.
ANY_MPP = 0.1
PROJECT_CLASSES = {
    **dict(zip(CLASS_NAMES, CLASS_COLORS, strict=True)),
    **REGION_COLORS,
    IGNORE: GREY,
    **LAYER_COLORS,
}


@dataclass(frozen=True)
class Overlay:
    """One image of a slide file, and the folder in which `write_layers` put its layers."""

    slide: Path
    image: int
    mpp: float
    layers: Path


def corrections_are_current(qpproj: Path, out_dir: Path, search: Sequence[Path] = ()) -> bool:
    """Whether `export_corrections` has nothing to do. This needs no QuPath."""
    return not changed_slides(project_slides(qpproj, search), out_dir)


def export_corrections(
    qupath: QuPath,
    qpproj: Path,
    out_dir: Path,
    *,
    settings: QuPathSettings | None = None,
    search: Sequence[Path] = (),
) -> None:
    """Write `<slide name>.geojson` for each image with annotations or relabelled cells.

    Only images saved since the last export are read. The project is not changed.
    """
    changed = changed_slides(project_slides(qpproj, search), out_dir)
    by_file = defaultdict(list)
    for entry in changed:
        by_file[entry.path].append(entry)
    tasks = [task for entries in by_file.values() for task in _export_tasks(entries, out_dir)]
    shared = script_settings(DetectionSettings(), ClassSettings(), None)
    session = _Session(qupath, qpproj, out_dir, settings or QuPathSettings(), search)
    _report(qpproj, session.run(tasks, shared))


def update_project(
    qupath: QuPath,
    qpproj: Path,
    overlays: Sequence[Overlay],
    *,
    corrections: Path,
    detection: DetectionSettings,
    classes: ClassSettings,
    classifier: Path | None,
    settings: QuPathSettings,
    search: Sequence[Path] = (),
) -> None:
    """Create or update a project: its slides, their layers, and the scripts with their settings.

    Only mdss's own objects are replaced, and only in images where something has changed. The folder
    `corrections` is brought up to date too.
    """
    if not qpproj.exists() and any(qpproj.parent.glob("*")):
        # A new project there would take the old one's data files for those of other slides.
        raise MdssError(
            f"{qpproj}: is missing, but its folder is not empty; restore it from "
            f"{qpproj.name}.backup, or move the folder away"
        )
    search = [*search, *dict.fromkeys(overlay.slide.parent for overlay in overlays)]
    session = _Session(qupath, qpproj, corrections, settings, search)

    def tasks_for(entries: Sequence[ProjectSlide]) -> list[Task]:
        return [_overlay_task(overlay, entries, detection, corrections) for overlay in overlays]

    entries = session.entries()
    due = unloaded(tasks_for(entries), entries, corrections)
    failures = session.run(due, script_settings(detection, classes, classifier), prepare=True)

    tasks = tasks_for(session.entries())
    record_loaded([task for task in tasks if task.name not in failures], corrections)
    images = {entry: task.image for task in tasks for entry in task.entries}
    shared = script_settings(detection, classes, classifier, images)
    install_scripts(qpproj.parent / SCRIPTS_FOLDER, shared)
    _report(qpproj, failures)


def _report(qpproj: Path, failures: Mapping[str, str]) -> None:
    if failures:
        raise SlideError("\n".join(f"{qpproj}: {name}: {why}" for name, why in failures.items()))


def _overlay_task(
    overlay: Overlay, entries: Sequence[ProjectSlide], detection: DetectionSettings, out_dir: Path
) -> Task:
    names = list_images(overlay.slide)
    with open_slide(overlay.slide, image=overlay.image, mpp=overlay.mpp) as slide:
        image = ScriptImage.of(slide, detection, overlay.layers)
        return _task(names[overlay.image], image, _showing(slide, len(names), entries), out_dir)


def _export_tasks(entries: Sequence[ProjectSlide], out_dir: Path) -> Iterator[Task]:
    """For the project's images of one file. One that mdss cannot open has no results to steer."""
    path = entries[0].path
    try:
        names = list_images(path)
        slides = [open_slide(path, image=index, mpp=ANY_MPP) for index in range(len(names))]
    except SlideError:
        return
    others = {entry.entry_id: entry for entry in entries}
    for name, slide in zip(names, slides, strict=True):
        with slide:
            image = ScriptImage.of(slide, DetectionSettings())
        if ids := _showing(slide, len(names), entries):
            yield _task(name, image, ids, out_dir)
        others = {key: entry for key, entry in others.items() if key not in ids}
    for entry in others.values():
        yield Task(entry.title, image, [entry.entry_id], None)


def _task(name: str, image: ScriptImage, entries: list[str], out_dir: Path) -> Task:
    return Task(name, image, entries, str(out_dir.absolute() / f"{name}.geojson"))


def _showing(slide: Slide, regions: int, entries: Sequence[ProjectSlide]) -> list[str]:
    """The project's images whose coordinates are this slide's."""
    return [
        entry.entry_id
        for entry in entries
        if entry.path.name == slide.path.name
        and entry.size in (None, (slide.width, slide.height))
        and (regions == 1 or entry.series == slide.series)
        and not (entry.transformed or (entry.uncropped and any(slide.origin)))
    ]


@dataclass(frozen=True)
class _Session:
    """Runs tasks on one project, in child processes."""

    qupath: QuPath
    qpproj: Path
    corrections: Path
    settings: QuPathSettings
    search: Sequence[Path]

    def entries(self) -> list[ProjectSlide]:
        return project_slides(self.qpproj, self.search) if self.qpproj.exists() else []

    def run(
        self, tasks: list[Task], shared: dict[str, object], *, prepare: bool = False
    ) -> dict[str, str]:
        """By name, why a slide failed. The others go on."""
        starts = range(0, len(tasks), SLIDES_PER_PROCESS)
        failures: dict[str, str] = {}
        for start in progress(starts, "QuPath project", len(starts)):
            batch = tasks[start : start + SLIDES_PER_PROCESS]
            stamps = exported_stamps(self.corrections)
            outcomes = self._ask(batch, shared, prepare=prepare and start == 0)
            for outcome in outcomes:
                stamps |= outcome.stamps
            record_stamps(self.entries(), stamps, self.corrections)
            failures |= {each.name: each.error for each in outcomes if each.error}
        return failures

    def _ask(self, tasks: list[Task], shared: dict[str, object], *, prepare: bool) -> list[Outcome]:
        self._refuse_newer_project()
        log = self.corrections / LOG
        with TemporaryDirectory() as name:
            folder = Path(name)
            request = Request(
                project=str(located(self.qpproj)),
                settings=str(folder / SETTINGS_FILE),
                moved=self._moved() if prepare else {},
                colors=PROJECT_CLASSES if prepare else {},
                tasks=tasks,
                outcomes=str(folder / "outcomes.json"),
            )
            write_json(folder / SETTINGS_FILE, shared)
            write_json(folder / "request.json", request)
            try:
                run_java(
                    [sys.executable, "-P", "-m", "mdss.qupath.paquo_worker", "request.json"],
                    folder=folder,
                    log=log,
                    minutes=self.settings.time_limit_minutes * len(tasks),
                    environment={"PAQUO_QUPATH_DIR": str(self.qupath.home)},
                )
            except QuPathFailure as error:
                raise MdssError(f"{self.qpproj}: {error} (see {log})") from error
            return msgspec.json.decode(Path(request.outcomes).read_bytes(), type=list[Outcome])

    def _moved(self) -> dict[str, dict[str, str]]:
        return {
            entry.entry_id: {entry.uri: entry.path.as_uri()}
            for entry in self.entries()
            if entry.moved
        }

    def _refuse_newer_project(self) -> None:
        """An older QuPath would drop what it does not know from the files that it saves."""
        saved_by = project_version(self.qpproj) if self.qpproj.exists() else ""
        if release_of(saved_by)[:2] > self.qupath.release[:2]:
            raise MdssError(
                f"{self.qpproj}: was saved by QuPath {saved_by}, but mdss found "
                f"{self.qupath.version}; name the newer one as `path` under [qupath]"
            )
