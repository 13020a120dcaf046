"""Reading a TOML file of settings, with every mistake in it named at once."""

import difflib
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from mdss.errors import MdssError
from mdss.settings.base import Section

Model = TypeVar("Model", bound=Section)


def read_settings(path: Path, model: type[Model], problems: list[str] | None = None) -> Model:
    """Raise on mistakes or, given `problems`, add them to it and use defaults in their place."""
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise MdssError(f"{path}: cannot be read as TOML ({error})") from error
    try:
        return model.model_validate(values)
    except ValidationError as error:
        mistakes = error.errors()
    messages = [f"{path}: {describe(mistake, model)}" for mistake in mistakes]
    if problems is None:
        raise MdssError("\n".join(messages))
    problems.extend(messages)
    faulty = {mistake["loc"][0] for mistake in mistakes if mistake["loc"]} or set(values)
    return model.model_validate({key: values[key] for key in values.keys() - faulty})


def describe(mistake: ErrorDetails, model: type[Section]) -> str:
    name = ".".join(part for part in mistake["loc"] if isinstance(part, str))
    if mistake["type"] != "extra_forbidden":
        return f"{name}: {mistake['msg'].removeprefix('Value error, ')}"
    known = list(setting_names(model))
    # A right name in the wrong table is a closer match than any misspelling.
    misplaced = [other for other in known if other.split(".")[-1] == mistake["loc"][-1]]
    nearest = misplaced or difflib.get_close_matches(name.lower(), known, n=1, cutoff=0)
    return f"{name} is not a setting; did you mean {nearest[0]}?"


def setting_names(model: type[Section]) -> Iterator[str]:
    for name, field in model.model_fields.items():
        yield name
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            yield from (f"{name}.{inner}" for inner in setting_names(field.annotation))


def differences(ours: dict[str, Any], theirs: dict[str, Any]) -> Iterator[str]:
    """Each setting on which two sets of tables disagree, as `table.name is A, not B`."""
    for table, values in theirs.items():
        for name, value in values.items():
            if (found := ours[table].get(name)) != value:
                yield f"{table}.{name} is {found}, not {value}"
