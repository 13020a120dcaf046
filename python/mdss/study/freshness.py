"""Keys for the results that belong to patients and studies, as slide.json keeps a slide's."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mdss.files import write_text

KEYS = ".keys"


def key_file(result: Path) -> Path:
    return result.parent / KEYS / result.name


def results_in(folder: Path) -> list[Path]:
    """Only files that mdss made, never what a user has put beside them."""
    return [folder / key.name for key in folder.glob(f"{KEYS}/*")]


def remove(result: Path) -> None:
    result.unlink(missing_ok=True)
    key_file(result).unlink()


def is_current(result: Path, key: str) -> bool:
    return result.exists() and key_file(result).exists() and key_file(result).read_text() == key


@contextmanager
def making(result: Path, key: str) -> Iterator[None]:
    """The result counts as stale from the start of the block until its successful end."""
    key_file(result).unlink(missing_ok=True)
    yield
    write_text(key_file(result), key)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """A second run waits here, and then finds the work done."""
    from filelock import FileLock

    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        yield
