"""The grid search of `mdss tune` as a heat map."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from mdss.report.figures import Figure, draw
from mdss.report.results import Section
from mdss.report.tables import Table

# Colours span at least this much AUC, so that noise does not look like a peak.
MIN_COLOUR_RANGE = 0.1


@dataclass(frozen=True)
class TuningGrid:
    radii_um: Sequence[float]
    min_sizes: Sequence[int]
    auc: Sequence[Sequence[float]]  # out of fold; one row a radius


def write_heat_map(out: Path, grid: TuningGrid) -> None:
    """Write tune.svg and tune.csv into the folder."""
    _figure(grid).save(out)
    _table(grid).save(out)


def tuning_section(grid: TuningGrid) -> Section:
    return Section(
        "Cluster settings",
        "The grid search of the Delaunay radius and the least cluster size, on training patients "
        "only. The best of many cells is an optimistic estimate; judge it on a test cohort.",
        [[_figure(grid)], _table(grid)],
    )


def _table(grid: TuningGrid) -> Table:
    rows = [
        [float(radius), int(size), float(area)]
        for radius, areas in zip(grid.radii_um, grid.auc, strict=True)
        for size, area in zip(grid.min_sizes, areas, strict=True)
    ]
    header = ["Delaunay radius (um)", "Least cluster size", "Out-of-fold AUC"]
    return Table("tune", "The grid's values", header, rows, folded=True)


def _figure(grid: TuningGrid) -> Figure:
    areas = np.array(grid.auc, float)
    top = float(areas.max())
    bottom = min(float(areas.min()), top - MIN_COLOUR_RANGE)

    def paint(axes: Axes) -> None:
        axes.pcolormesh(areas, cmap="Blues", vmin=bottom, vmax=top, edgecolors="white")
        for (row, column), area in np.ndenumerate(areas):
            text = {
                "color": "white" if area > (top + bottom) / 2 else "black",
                "fontweight": "bold" if area == top else "normal",
            }
            axes.text(column + 0.5, row + 0.5, f"{area:.3f}", text, ha="center", va="center")
        axes.set_xticks(np.arange(len(grid.min_sizes)) + 0.5, map(str, grid.min_sizes))
        axes.set_yticks(np.arange(len(grid.radii_um)) + 0.5, [f"{r:g}" for r in grid.radii_um])
        axes.set(xlabel="Least cluster size (cells)", ylabel="Delaunay radius (µm)")
        axes.spines[:].set_visible(False)

    size = (max(4.0, 0.8 * len(grid.min_sizes)), max(3.9, 0.4 * len(grid.radii_um)))
    title = "Out-of-fold AUC of the training patients"
    return Figure("tune", title, draw(title, paint, size=size))
