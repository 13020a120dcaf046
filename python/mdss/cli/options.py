"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

DEFAULT_STUDY = Path("projects/study.toml")

Study = Annotated[Path, Argument(metavar="[STUDY.toml]", help="The study's file.")]
Project = Annotated[
    str | None, Option(metavar="NAME", help="A folder of projects/, or the path of a project.")
]
Out = Annotated[Path | None, Option(metavar="DIR", help="The folder for the results.")]
Engine = Annotated[
    Literal["auto", "qupath", "builtin"],
    Option(help="The cell detector; auto takes QuPath if it is installed."),
]
Mpp = Annotated[
    float | None,
    Option(
        metavar="X",
        help="Micrometres per pixel. It overrules a lone slide's own size; among several slides "
        "it serves those that record none.",
    ),
]
Settings = Annotated[
    Path | None, Option(metavar="FILE", help="A TOML file with the tables of study.toml.")
]
IgnoreQuality = Annotated[
    bool, Option("--ignore-quality", help="Keep slides that quality control would exclude.")
]
Workers = Annotated[int | None, Option(metavar="N", min=1, help="Cores to use; by default all.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Process the slides on this Dask scheduler.")
]
