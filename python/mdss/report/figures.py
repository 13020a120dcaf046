"""The figures of the statistics, as SVG whose bytes depend on the data alone."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

from mdss.arrays import Floats
from mdss.files import write_text
from mdss.report.page import data_uri
from mdss.stats.inference import Estimate, Unavailable
from mdss.stats.survival import Curve

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
BLUE, VERMILION, GREEN, GREY = "#0072b2", "#d55e00", "#009e73", "#9aa2b1"
STYLE = {
    "svg.hashsalt": "mdss",  # otherwise the IDs inside the file are random
    "svg.fonttype": "none",  # text stays editable
    "text.parse_math": False,  # a $ in a column's name is no formula
    "font.size": 10,
    "font.sans-serif": ["Arial", "Liberation Sans", "DejaVu Sans"],
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 9,
}
SQUARE = (0.15, 0.13, 0.81, 0.79)  # left, bottom, width, height
ABOVE_COUNTS = (0.21, 0.31, 0.74, 0.61)
MAX_CENSOR_MARKS = 300  # more would merge into a thick line


@dataclass(frozen=True)
class Figure:
    name: str  # of its SVG file
    caption: str
    svg: bytes | Unavailable

    @property
    def uri(self) -> str:
        return data_uri(self.svg, "image/svg+xml") if isinstance(self.svg, bytes) else ""

    def save(self, folder: Path) -> None:
        path = folder / f"{self.name}.svg"
        if isinstance(self.svg, bytes):
            write_text(path, self.svg.decode())
        else:
            path.unlink(missing_ok=True)  # an earlier run's


@dataclass(frozen=True)
class Steps:
    """One risk group's line in a plot over time."""

    colour: str
    curve: Curve
    censored: Floats
    at_risk: Floats  # at each tick


def draw(
    title: str,
    paint: Callable[[Axes], None],
    box: tuple[float, float, float, float] = SQUARE,
    size: tuple[float, float] = (4.0, 3.9),
) -> bytes:
    """Margins are fixed, as laying a figure out by its contents takes longer than drawing it."""
    with style.context(["default", STYLE]), warnings.catch_warnings():
        # The browser picks the fonts, so it may well have a letter that Matplotlib lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        canvas = Canvas(figsize=size)
        axes = canvas.add_axes(box)
        axes.set_title(title, y=1.01)
        paint(axes)
        svg = io.BytesIO()
        canvas.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()


def roc_figure(
    title: str, curves: Mapping[str, tuple[Floats, Floats]], at_cutoff: tuple[float, float]
) -> bytes:
    def paint(axes: Axes) -> None:
        _unit_square(axes, "1 \N{MINUS SIGN} specificity", "Sensitivity")
        lines = [
            axes.plot(*curve, color=colour, linewidth=width, zorder=2 + width)[0]
            for curve, colour, width in zip(
                curves.values(), (BLUE, VERMILION, GREEN), (2.2, 1.1, 1.1), strict=False
            )
        ]
        lines += axes.plot(*at_cutoff, "o", color="black", zorder=5)
        axes.legend(lines, [*curves, "Cutoff"], loc="lower right", borderaxespad=0.1)

    return draw(title, paint)


def calibration_figure(title: str, groups: Sequence[tuple[float, Estimate]]) -> bytes:
    def paint(axes: Axes) -> None:
        _unit_square(axes, "Predicted probability", "Observed share")
        predicted, observed, low, high = np.array(
            [(mean, share.value, share.low, share.high) for mean, share in groups]
        ).T
        axes.vlines(predicted, low, high, color=BLUE, linewidth=1.2)
        axes.plot(predicted, observed, "o", color=BLUE)

    return draw(title, paint)


def time_figure(
    title: str, groups: Mapping[str, Steps], ticks: Floats, labels: tuple[str, str], remark: str
) -> bytes:
    """Curves with their bands and censoring marks, above the numbers at risk."""

    def paint(axes: Axes) -> None:
        end = max(ticks[-1], *(group.curve.times[-1] for group in groups.values()))
        axes.set(xlim=(-0.03 * end, 1.02 * end), ylim=(-0.02, 1.03), xticks=ticks)
        axes.set(xlabel=labels[0], ylabel=labels[1])
        axes.text(-0.26, -0.25, "At risk", transform=axes.transAxes, fontsize=9)
        axes.text(1, -0.25, remark, transform=axes.transAxes, fontsize=9, ha="right")
        for row, (name, group) in enumerate(groups.items()):
            _steps(axes, group)
            height = -0.34 - 0.085 * row
            text = {"color": group.colour, "fontsize": 9}
            axes.text(-0.26, height, name.capitalize(), text, transform=axes.transAxes)
            for tick, count in zip(ticks, group.at_risk, strict=True):
                place = axes.get_xaxis_transform()
                axes.text(tick, height, f"{count:.0f}", text, transform=place, ha="center")

    return draw(title, paint, ABOVE_COUNTS)


def _steps(axes: Axes, group: Steps) -> None:
    # Only the corners are drawn: a large cohort has many times at which nothing happens.
    curve = group.curve
    corners = np.append(True, np.diff(curve.values) != 0)
    corners[-1] = True
    times, values, low, high = (
        line[corners] for line in (curve.times, curve.values, curve.low, curve.high)
    )
    axes.fill_between(times, low, high, step="post", color=group.colour, alpha=0.13, linewidth=0)
    axes.step(times, values, where="post", color=group.colour, linewidth=1.8)
    if len(marks := np.unique(group.censored)) <= MAX_CENSOR_MARKS:
        heights = values[np.searchsorted(times, marks, "right") - 1]
        axes.plot(marks, heights, "|", color=group.colour, markersize=6)


def _unit_square(axes: Axes, across: str, up: str) -> None:
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=across, ylabel=up)
    axes.plot([0, 1], [0, 1], linestyle=":", color=GREY, linewidth=1)
