"""Writing files whole or not at all, and knowing them again."""

import hashlib
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from mdss.errors import MdssError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which becomes `path` if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, value: object) -> None:
    """Write dicts, lists and dataclasses as indented JSON. NaN becomes null."""
    write_text(path, msgspec.json.format(msgspec.json.encode(value)).decode() + "\n")


def located(path: Path) -> Path:
    """An absolute path that keeps the file's own name: a link to a slide gives it its name."""
    return path.parent.resolve() / path.name


def digest(*values: object) -> str:
    """A short fingerprint of values that have a JSON form."""
    return hashlib.sha256(msgspec.json.encode(values, order="sorted")).hexdigest()[:20]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:20]


def require_format(path: Path, found: int | None, supported: int) -> None:
    if found is None:
        raise MdssError(f"{path}: not written by mdss (it records no format version)")
    if found > supported:
        raise MdssError(f"{path}: has format {found}, from a newer mdss; upgrade mdss to open it")
