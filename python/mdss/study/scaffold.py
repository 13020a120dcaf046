"""`mdss init`: a new project, with a settings file that explains itself."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from mdss.errors import MdssError
from mdss.files import write_text
from mdss.settings.base import Section
from mdss.settings.study import ProjectSettings, Settings
from mdss.study.project import PROJECT_FILE, PROJECTS, STUDY_FILE
from mdss.study.segmenting import existing_file


def init(
    name: Path | str, *, slides: Path | str | None = None, table: Path | str | None = None
) -> Path:
    """Lay out projects/NAME, and a study if there is none. Slides and table stay where they are."""
    folder = PROJECTS / name if len(Path(name).parts) == 1 else Path(name)
    if folder.name.casefold().startswith("results"):
        raise MdssError(f"{folder}: names that begin with `results` are the study's own")
    if (folder / PROJECT_FILE).exists():
        raise MdssError(f"{folder / PROJECT_FILE}: exists already; edit it, or choose another name")
    if slides and not Path(slides).exists():
        raise MdssError(f"{slides}: no such folder or QuPath project")
    values = {}
    if slides:
        values["slides"] = reference(Path(slides), folder)
    if table:
        values["clinical.table"] = reference(existing_file(table), folder)
    (folder if slides else folder / "slides").mkdir(parents=True, exist_ok=True)
    write_text(folder / PROJECT_FILE, commented_toml(ProjectSettings, values))
    if not (study := folder.parent / STUDY_FILE).exists():
        write_text(study, commented_toml(Settings, {"train": folder.name}))
    return folder / PROJECT_FILE


def reference(path: Path, folder: Path) -> str:
    """Relative if it lies in the current folder, with which the project is likely to move."""
    path, folder, here = path.resolve(), folder.resolve(), Path.cwd().resolve()
    together = path.is_relative_to(here) and folder.is_relative_to(here)
    return Path(os.path.relpath(path, folder) if together else path).as_posix()


def commented_toml(model: type[Section], values: dict[str, str]) -> str:
    intro = "# A line that begins with # shows a default. Remove the # to change it.\n"
    return "\n".join([intro, *toml_lines(model, values, "")])


def toml_lines(model: type[Section], values: dict[str, str], prefix: str) -> Iterator[str]:
    defaults = model().model_dump(mode="json")
    for name, field in model.model_fields.items():
        if isinstance(field.default, Section):
            yield f"[{name}]"
            yield from toml_lines(type(field.default), values, f"{name}.")
            continue
        value = values.get(prefix + name, defaults[name])
        # JSON and TOML spell these values alike.
        text = "..." if value is None else json.dumps(value, ensure_ascii=False)
        yield f"# {field.description}"
        yield f"{'' if prefix + name in values else '# '}{name} = {text}\n"
