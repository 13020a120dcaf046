"""Running QuPath's Java in a process of its own, with a time limit and a log."""

import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from mdss.errors import MdssError

# Under the plain C locale, Java cannot open a file that has an accent in its name.
UTF8_LOCALE = {"LC_ALL": "C.UTF-8"}
LOGGED_ERROR = re.compile(r"\[ERROR\] \S+ - (.+)|(java\.lang\.OutOfMemoryError.*)")
SCRIPT_THREW = "[ERROR] qupath.ScriptCommand"
SCRIPT_LINE = re.compile(r" in \S+\.groovy at line number .*")
MAX_QUOTED_CHARACTERS = 300


class QuPathFailure(MdssError):
    """QuPath did not do its job. The caller adds the name of the slide or project."""


def run_java(
    command: Sequence[str | Path],
    *,
    folder: Path,
    log: Path,
    minutes: float,
    environment: Mapping[str, str] | None = None,
) -> None:
    """The child watches its input and halts when that closes, so it cannot outlive mdss."""
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("wb") as output:
        try:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env={**os.environ, **UTF8_LOCALE, **(environment or {})},
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        except OSError as error:
            raise QuPathFailure(
                f"{command[0]} does not start ({error.strerror}); run `mdss doctor`"
            ) from error
    with process:
        try:
            status = process.wait(60 * minutes)
        except subprocess.TimeoutExpired:
            raise QuPathFailure(
                f"QuPath was stopped after {minutes:g} minutes (time_limit_minutes under [qupath])"
            ) from None
        finally:
            process.kill()
    if status != 0:
        last_words = log.read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")[2]
        cause = logged_error(log, after=SCRIPT_THREW) or f"exit status {status}. {last_words}"
        raise QuPathFailure(f"QuPath failed: {cause[:MAX_QUOTED_CHARACTERS]}")


def logged_error(log: Path, *, after: str) -> str | None:
    """The first error in QuPath's log from these words on, or in all of it if it lacks them."""
    text = log.read_text(encoding="utf-8", errors="replace")
    found = LOGGED_ERROR.search(text, max(text.find(after), 0))
    return SCRIPT_LINE.sub("", found[1] or found[2]).strip() if found else None
