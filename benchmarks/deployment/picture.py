"""A picture of test error against the time for one input."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

OURS = "#c2410c"
PEERS = "#475569"


@dataclass(frozen=True)
class Point:
    label: str
    microseconds: float
    error: float
    is_ours: bool


def draw(points: Sequence[Point], title: str, path: Path) -> None:
    figure = Figure((7, 3.3), layout="constrained")
    axes = figure.subplots()
    for point in points:
        colour = OURS if point.is_ours else PEERS
        place = (point.microseconds, point.error)
        axes.plot(*place, "o" if point.is_ours else "s", color=colour, markersize=7)
        axes.annotate(
            point.label,
            place,
            xytext=(0, -13 if point.is_ours else 11),
            textcoords="offset points",
            horizontalalignment="center",
            verticalalignment="center",
            color=colour,
            fontweight="bold" if point.is_ours else "normal",
            fontsize=9,
        )
    times = [point.microseconds for point in points]
    axes.set(
        xscale="log", xlim=(min(times) / 2, max(times) * 2), xlabel="Microseconds for a row, on one core"
    )
    axes.set(ylim=(0, 1.15 * max(point.error for point in points)), ylabel="Test error")
    axes.set_title(title, loc="left", fontsize=10)
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    figure.savefig(path, dpi=160)
