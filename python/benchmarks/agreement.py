"""How closely the built-in detector agrees with QuPath's recorded output, as a Markdown table.

python -m benchmarks.agreement [detections whole_slides]
"""

import sys

from benchmarks.timing import DATA
from mdss.cells.measurements import MEASUREMENTS
from mdss.parallel import core_count
from tests.support.agreement import Reference, references

FOLDERS = ("detections", "whole_slides")
COLUMNS = (
    "Reference",
    "Downsample",
    "QuPath's cells",
    "Built-in",
    "F1",
    "Measurements",
    "Worst median error",
    "Same class",
)


def figures(reference: Reference) -> list[str]:
    found = reference.agreement(core_count())
    errors = found.median_errors()
    worst = max(errors, key=errors.get)
    return [
        reference.name.partition("-01Z")[0],
        f"{reference.downsample:.4g}",
        f"{len(found.theirs):,}",
        f"{len(found.ours):,}",
        f"{found.f1:.4f}",
        str(len(errors)),
        f"{errors[worst]:.2%}" + (f" ({worst})" if errors[worst] >= 0.00005 else ""),
        f"{found.same_class():.1%}" if len(errors) == len(MEASUREMENTS) else "",
    ]


def main(folders: list[str]) -> None:
    if not DATA.is_dir():
        sys.exit(f"{DATA}: the benchmark needs the reference data there")
    print(f"| {' | '.join(COLUMNS)} |\n{'| --- ' * len(COLUMNS)}|")
    for folder in folders or FOLDERS:
        for reference in references(DATA, folder):
            print(f"| {' | '.join(figures(reference))} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
