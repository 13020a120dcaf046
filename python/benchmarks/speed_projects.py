"""Whole studies of 30 and of 300 small synthetic slides: every command, and a rerun of each."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import mdss
from benchmarks.timing import SCRATCH, Row, time_call, time_command
from tests.support.studies import write_project, write_study

SIZES = (30, 300)


def rows() -> Iterator[Row]:
    bare = time_command("python", "-c", "pass")
    yield Row("mdss --help", time_command("mdss", "--help"), "Python's start", bare)
    first = {}
    for size in SIZES:
        root = SCRATCH / "projects" / str(size)
        shutil.rmtree(root, ignore_errors=True)
        study = write_study(root, 'train = "cohort"\n')
        project = write_project(root / "cohort", [f"p{number}" for number in range(size)])
        for name, arguments in commands(study, project).items():
            cost = time_command("mdss", name, *arguments)
            baseline = f"{SIZES[0]} slides" if name in first else ""
            yield Row(f"mdss {name}, {size} slides", cost, baseline, first.get(name))
            first.setdefault(name, cost)
        yield from reruns(root.rename(root.with_name(f"moved-{size}")), size)


def commands(study: Path, project: Path) -> dict[str, list[object]]:
    one = ["--project", project]
    return {
        "check": [study],
        "segment": one,
        "sample": one,
        "train": [study],
        "predict": one,
        "tune": [study],
        "evaluate": [study],
    }


def reruns(root: Path, size: int) -> Iterator[Row]:
    study, project = root / "study.toml", root / "cohort"
    for name in ("status", "segment", "sample"):
        cost = time_command("mdss", name, "--project", project)
        yield Row(f"mdss {name}, {size} slides, moved, unchanged", cost)
    yield Row(
        f"mdss evaluate, {size} slides, moved, unchanged", time_command("mdss", "evaluate", study)
    )
    yield Row(f"mdss.evaluate(), {size} slides, unchanged", time_call(lambda: mdss.evaluate(study)))
    shutil.rmtree(root)
