"""`make bench`: every stage beside its baseline. Name topics to run only those.

python -m benchmarks.speed [segment sampling ...]
"""

import importlib
import pkgutil
import platform
import sys
from pathlib import Path

from benchmarks.timing import DATA, Cost, Row
from mdss.parallel import core_count

PREFIX = "speed_"


def describe(cost: Cost | None) -> str:
    if cost is None:
        return ""
    memory = f", {cost.peak_mib:,.0f} MiB" if cost.peak_mib else ""
    return f"{cost.wall_s:.2f} s ({cost.cpu_s:.2f} CPU s{memory})"


def line(row: Row) -> str:
    compared = row.baseline_cost and row.cost.cpu_s
    ratio = f"{row.baseline_cost.cpu_s / row.cost.cpu_s:.2f}" if compared else ""
    cells = [
        row.work,
        describe(row.cost),
        row.baseline,
        describe(row.baseline_cost),
        ratio,
        row.note,
    ]
    return f"| {' | '.join(cells)} |"


def main(topics: list[str]) -> None:
    if not DATA.is_dir():
        sys.exit(f"{DATA}: the benchmarks need the reference data there")
    modules = (module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]))
    known = [name.removeprefix(PREFIX) for name in modules if name.startswith(PREFIX)]
    if unknown := set(topics) - set(known):
        sys.exit(f"no topic {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    print(f"{platform.platform()}, {core_count()} cores, Python {platform.python_version()}")
    for topic in topics or known:
        print(f"\n## {topic}\n\n| Work | Time | Baseline | Its time | CPU ratio | Note |")
        print("| --- " * 6 + "|")
        for row in importlib.import_module(f"benchmarks.{PREFIX}{topic}").rows():
            print(line(row), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
