"""A study and its projects, and where each keeps its files."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from mdss.cells.classifiers.shipped import SHIPPED_FOREST
from mdss.errors import MdssError
from mdss.settings.reading import read_settings
from mdss.settings.study import ProjectSettings, Settings
from mdss.slides.formats import slide_name
from mdss.study.engines import Detector
from mdss.study.job import Job
from mdss.study.planning import find_slides
from mdss.study.record import Goal

PROJECTS = Path("projects")
STUDY_FILE, PROJECT_FILE = "study.toml", "project.toml"
DEFAULT_STUDY = PROJECTS / STUDY_FILE
EXCLUDED_BY_USER = f"listed under `exclude` in {PROJECT_FILE}"
ANNOTATION_SUFFIXES = (".geojson", ".geojson.gz", ".geojson.zip")

Role = Literal["train", "cutoff", "test"]


@dataclass(frozen=True)
class Study:
    file: Path
    settings: Settings

    @property
    def results(self) -> Path:
        suffix = "" if self.file.name == STUDY_FILE else f"-{self.file.stem}"
        return self.file.parent / f"results{suffix}"

    @property
    def model(self) -> Path:
        return self.results / "model.safetensors"

    @property
    def engine_pin(self) -> Path:
        return self.file.parent / "results" / "engine.json"

    @property
    def classifier(self) -> Path:
        named = self.settings.classifier
        return self.file.parent / Path(named).expanduser() if named else SHIPPED_FOREST

    def roles(self) -> dict[str, Role]:
        """A cutoff is never tested on the patients that set it, so a lone second cohort tests."""
        settings = self.settings
        names = [*settings.train, *filter(None, [settings.cutoff]), *settings.test]
        if not settings.train:
            raise MdssError(f'{self.file}: names no training cohort; add train = "NAME"')
        if len(set(names)) < len(names):
            raise MdssError(f"{self.file}: names one cohort twice; each has one role")
        roles: dict[str, Role] = dict.fromkeys(names, "test")
        roles |= dict.fromkeys(settings.train, "train")
        if settings.cutoff and settings.test:
            roles[settings.cutoff] = "cutoff"
        return roles

    def project(self, name: str, problems: list[str] | None = None) -> "Project":
        folder = self.file.parent / name
        if not (folder / PROJECT_FILE).is_file():
            raise MdssError(
                f"{folder}: no such project (it has no {PROJECT_FILE}); `mdss init` lays one out"
            )
        return Project(
            folder, read_settings(folder / PROJECT_FILE, ProjectSettings, problems), self
        )


@dataclass(frozen=True)
class Project:
    folder: Path
    settings: ProjectSettings
    study: Study

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def results(self) -> Path:
        return self.folder / "results"

    @property
    def corrections(self) -> Path:
        return self.folder / "corrections"

    @property
    def source(self) -> Path:
        return self.folder / Path(self.settings.slides).expanduser()

    @property
    def qupath_project(self) -> Path:
        """The user's own if the slides come from one, or else the one that `mdss overlay` keeps."""
        own = self.source.suffix.lower() == ".qpproj"
        return self.source if own else self.folder / "qupath" / "project.qpproj"

    @property
    def slide_places(self) -> list[Path]:
        """Where to seek the slides of a QuPath project after they have moved."""
        return [self.folder] if self.source == self.qupath_project else [self.source]

    @cached_property
    def all_slides(self) -> dict[Path, float | None]:
        """Each slide file, with the pixel size that a QuPath project gives it."""
        if self.source != self.qupath_project:
            return dict.fromkeys(find_slides(self.source))
        from mdss.qupath.project_file import project_slides

        return {entry.path: entry.mpp for entry in project_slides(self.source, self.slide_places)}

    @cached_property
    def annotation_files(self) -> dict[str, list[Path]]:
        """By the name of their image or its file, in lower case."""
        files: dict[str, list[Path]] = {}
        for folder in (self.folder / "annotations", self.corrections):
            for path in sorted(folder.glob("[!.]*")):
                name = path.name.casefold()
                for suffix in filter(name.endswith, ANNOTATION_SUFFIXES):
                    files.setdefault(name.removesuffix(suffix), []).append(path)
        return files

    def annotations_of(self, slide: Path, name: str) -> tuple[Path, ...]:
        # Those named after a file fit an image only if it is the file's only one.
        own = names_of(slide, name) if name == slide_name(slide) else {name.casefold()}
        return tuple(file for key in sorted(own) for file in self.annotation_files.get(key, ()))

    def job(self, slide: Path, name: str, *, goal: Goal, engine: Detector) -> Job:
        settings, names = self.settings, names_of(slide, name)
        sizes = [size for key, size in settings.slide_mpp.items() if key.casefold() in names]
        return Job(
            slide=slide,
            out=self.results / "slides" / name,
            goal=goal,
            settings=self.study.settings,
            engine=engine,
            classifier=self.study.classifier,
            mpp=sizes[0] if sizes else None,
            fallback_mpp=settings.mpp or self.all_slides.get(slide),
            annotations=self.annotations_of(slide, name),
            keep=is_listed(slide, name, settings.include),
        )

    def excludes(self, slide: Path, name: str) -> bool:
        return is_listed(slide, name, self.settings.exclude)


def names_of(slide: Path, image_name: str) -> set[str]:
    """The ways in which a user may name an image."""
    return {name.casefold() for name in (image_name, slide_name(slide), slide.name)}


def is_listed(slide: Path, image_name: str, listed: tuple[str, ...]) -> bool:
    return not names_of(slide, image_name).isdisjoint(name.casefold() for name in listed)


def open_study(file: Path | str, problems: list[str] | None = None) -> Study:
    file = Path(file) / STUDY_FILE if Path(file).is_dir() else Path(file)
    if not file.is_file():
        raise MdssError(f"{file}: no such study file; `mdss init` lays out a project and a study")
    return Study(file.absolute(), read_settings(file, Settings, problems))


def open_project(name: Path | str, problems: list[str] | None = None) -> Project:
    """A folder of projects/ by its name, or any project's folder by its path."""
    given = Path(name).parent if Path(name).name == PROJECT_FILE else Path(name)
    folder = given if (given / PROJECT_FILE).is_file() else PROJECTS / given
    folder = folder.resolve() if folder.name in ("", "..") else folder.absolute()
    file = folder.parent / STUDY_FILE
    study = open_study(file, problems) if file.is_file() else Study(file, Settings())
    return study.project(folder.name, problems)
