"""The programs `mdss` and `mdss-sample`."""

import logging
import os
import signal
import sys
from collections.abc import Callable

from typer import Typer, echo

from mdss.cli import project_commands, slide_commands, study_commands
from mdss.errors import MdssError, SlideError, disk_full, is_disk_full

COMMANDS: tuple[Callable[..., None], ...] = (
    study_commands.demo,
    project_commands.init,
    project_commands.check,
    slide_commands.segment,
    slide_commands.sample,
    study_commands.train,
    study_commands.predict,
    study_commands.evaluate,
    study_commands.tune,
    slide_commands.overlay,
    slide_commands.train_classifier,
    project_commands.status,
    project_commands.doctor,
)
ABOUT = (
    "From H&E slides of a primary melanoma to the risk of distant recurrence. Research use only."
)
SLIDE_FAILED, WRONG_CALL = 1, 2


def application(*commands: Callable[..., None]) -> Typer:
    # Plain help, because importing rich would double its time.
    app = Typer(
        help=ABOUT if len(commands) > 1 else None,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for command in commands:
        app.command()(command)
    return app


def run(app: Typer) -> None:
    log = logging.getLogger("mdss")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    # A batch system's request to stop is handled like Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except (MdssError, OSError) as error:
        if os.environ.get("MDSS_TRACEBACK"):
            raise
        full = isinstance(error, OSError) and is_disk_full(error)
        message = disk_full(getattr(error, "filename", None) or "results") if full else error
        for line in str(message).splitlines():
            echo(f"error: {line}", err=True)
        sys.exit(SLIDE_FAILED if isinstance(error, SlideError) else WRONG_CALL)


def main() -> None:
    run(application(*COMMANDS))


def sample_main() -> None:
    run(application(slide_commands.sample))
