"""Stain statistics of each nucleus, cytoplasm and cell."""

import numpy as np

from mdss.arrays import Floats, Ints, Rgb
from mdss.cells.measurements import CELL_STATISTICS, NUCLEUS_STATISTICS, STAINS
from mdss.jit import kernel
from mdss.watershed.images import Pixels
from mdss.watershed.runs import Runs
from mdss.watershed.stains import Stains

# What is added up for each compartment and stain.
COUNT, SUM, SQUARES, MAX, MIN = range(5)
Running = tuple[float, float, float, float]  # all of them but the count


def measure_intensities(
    rgb: Rgb, nuclei: Runs, cytoplasm: Runs | None, stains: Stains
) -> dict[str, Floats]:
    inner = _totals(rgb, nuclei, stains)
    measured = _statistics("Nucleus", inner, NUCLEUS_STATISTICS)
    if cytoplasm is not None:
        outer = _totals(rgb, cytoplasm, stains)
        whole = inner + outer
        whole[MAX], whole[MIN] = np.fmax(inner[MAX], outer[MAX]), np.fmin(inner[MIN], outer[MIN])
        measured |= _statistics("Cell", whole, CELL_STATISTICS)
        measured |= _statistics("Cytoplasm", outer, CELL_STATISTICS)
    return measured


def _totals(rgb: Rgb, runs: Runs, stains: Stains) -> Floats:
    """By kind of total, stain and object."""
    totals = np.zeros((runs.count, len(STAINS), 5))
    totals[..., MAX], totals[..., MIN] = -np.inf, np.inf
    _add_up(rgb, runs.starts, runs.stops, runs.owners, stains.hematoxylin, stains.eosin, totals)
    return totals.T


def _statistics(part: str, totals: Floats, names: tuple[str, ...]) -> dict[str, Floats]:
    count, total, squares, highest, lowest = np.where(totals[COUNT] > 0, totals, np.nan)
    variance = (squares - total**2 / count).clip(0) / np.where(count > 1, count - 1, np.nan)
    values = {
        "mean": total / count,
        "sum": total,
        "std dev": np.sqrt(variance),
        "max": highest,
        "min": lowest,
        "range": highest - lowest,
    }
    return {
        f"{part}: {stain} OD {name}": values[name][index]
        for index, stain in enumerate(STAINS)
        for name in names
    }


@kernel
def _add_up(
    rgb: Rgb,
    starts: Pixels,
    stops: Pixels,
    owners: Ints,
    hematoxylin: Floats,
    eosin: Floats,
    totals: Floats,
) -> None:
    colours, width = rgb.reshape(-1, 3), rgb.shape[1] + 2
    y = 0
    for run in range(len(starts)):
        while starts[run] >= (y + 1) * width:
            y += 1
        first = starts[run] - width - 2 * y + 1  # the colours have no frame
        length, owner = np.int64(stops[run] - starts[run]), np.uint64(owners[run])
        h, e = _load(totals, owner, 0), _load(totals, owner, 1)
        for pixel in range(np.uint64(first), np.uint64(first + length)):
            red, green, blue = colours[pixel, 0], colours[pixel, 1], colours[pixel, 2]
            h = _include(h, hematoxylin[0, red] + hematoxylin[1, green] + hematoxylin[2, blue])
            e = _include(e, eosin[0, red] + eosin[1, green] + eosin[2, blue])
        for stain, (total, squares, highest, lowest) in enumerate((h, e)):
            totals[owner, stain, COUNT] += length
            totals[owner, stain, SUM], totals[owner, stain, SQUARES] = total, squares
            totals[owner, stain, MAX], totals[owner, stain, MIN] = highest, lowest


@kernel
def _load(totals: Floats, owner: np.uint64, stain: int) -> Running:
    return (
        totals[owner, stain, SUM],
        totals[owner, stain, SQUARES],
        totals[owner, stain, MAX],
        totals[owner, stain, MIN],
    )


@kernel
def _include(so_far: Running, value: float) -> Running:
    total, squares, highest, lowest = so_far
    return (
        total + value,
        squares + value * value,
        highest if highest > value else value,
        lowest if lowest < value else value,
    )
