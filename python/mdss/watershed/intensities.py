"""Stain statistics of each nucleus, cytoplasm and cell."""

import numpy as np

from mdss.arrays import Floats, Ints, Rgb
from mdss.cells.measurements import CELL_STATISTICS, NUCLEUS_STATISTICS, STAINS
from mdss.jit import kernel
from mdss.watershed.images import Labels
from mdss.watershed.stains import Stains

# What is added up for each compartment and stain.
COUNT, SUM, SQUARES, MAX, MIN = range(5)


def measure_intensities(
    rgb: Rgb, nuclei: Labels, cells: Labels, count: int, stains: Stains
) -> dict[str, Floats]:
    totals = np.zeros((count, 2, len(STAINS), 5))
    totals[..., MAX], totals[..., MIN] = -np.inf, np.inf
    _add_up(rgb, nuclei, cells, stains.hematoxylin, stains.eosin, totals)
    cytoplasm, nucleus = totals.transpose(1, 3, 2, 0)
    cell = cytoplasm + nucleus
    cell[MAX], cell[MIN] = (
        np.fmax(cytoplasm[MAX], nucleus[MAX]),
        np.fmin(cytoplasm[MIN], nucleus[MIN]),
    )
    return (
        _statistics("Nucleus", nucleus, NUCLEUS_STATISTICS)
        | _statistics("Cell", cell, CELL_STATISTICS)
        | _statistics("Cytoplasm", cytoplasm, CELL_STATISTICS)
    )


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
def _add_up(rgb, nuclei, cells, hematoxylin, eosin, totals):
    for y in range(rgb.shape[0]):
        for x in range(rgb.shape[1]):
            label = cells[y + 1, x + 1]
            if label > 0:
                part = int(nuclei[y + 1, x + 1] > 0)
                r, g, b = rgb[y, x, 0], rgb[y, x, 1], rgb[y, x, 2]
                for stain, terms in enumerate((hematoxylin, eosin)):
                    v = terms[0, r] + terms[1, g] + terms[2, b]
                    t = totals[label - 1, part, stain]
                    t[0] += 1
                    t[1] += v
                    t[2] += v * v
                    t[3] = max(t[3], v)
                    t[4] = min(t[4], v)
