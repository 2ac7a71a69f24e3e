"""The report's charts, as inline SVG."""

import io
import textwrap
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from itertools import accumulate
from typing import Any, Concatenate, ParamSpec

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter, PercentFormatter

from ant_nas.growth.history import History
from ant_nas.predictor.scoring.metrics import METRICS
from ant_nas.report.curves import Calibration, PrecisionRecall, Residuals
from ant_nas.report.effects import Effect
from ant_nas.report.figures import PERCENTAGES, metric_noun
from ant_nas.report.frontier import Frontier, Point
from ant_nas.report.holding_up import time_text
from ant_nas.report.trade_off import TradeOff
from ant_nas.report.tree.canvas import FAINT
from ant_nas.report.tree.picture import CLASS_COLORS, ROUTER, SOLVER, TRANSFORMER
from ant_nas.search.policy.selection import first_trial
from ant_nas.search.run.records import TrialResult

P = ParamSpec("P")
_MILLIONS = EngFormatter(sep="")
_STYLE: Any = {"svg.fonttype": "none", "text.parse_math": False, "font.size": 9, "legend.frameon": False}
_PLOT_AREA = (0.17, 0.16, 0.79, 0.78)
"""Left, bottom, width and height. A layout engine would draw each chart twice."""
_MAX_NAME = 28
_MAX_LEVELS = 12
"""The mean of a column with more values is taken over so many equal groups of rows."""
_AXIS_CHARACTERS = 64


def _chart(plot: Callable[Concatenate[Axes, P], None]) -> Callable[P, str]:
    @wraps(plot)
    def render(*args: P.args, **kwargs: P.kwargs) -> str:
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")  # the browser draws the text
            figure = Figure((5, 2.9))
            text = io.StringIO()
            axes = figure.add_axes(_PLOT_AREA)
            axes.spines[["top", "right"]].set_visible(False)
            plot(axes, *args, **kwargs)
            figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
        return text.getvalue()[text.getvalue().index("<svg") :]

    return render


@_chart
def precision_and_recall(axes: Axes, classes: Sequence[PrecisionRecall]) -> None:
    lines = []
    for each, color in zip(classes, CLASS_COLORS, strict=False):
        lines += axes.step([0, *each.recalls], [each.precisions[0], *each.precisions], color=color)
        if each.precision is not None:
            axes.plot(each.recall, each.precision, "o", color=color, clip_on=False)
    names = [_name(each.label) for each in classes]
    if len(classes) == 1:
        lines.append(axes.axhline(classes[0].share, color=FAINT, linestyle=":"))
        names.append("guessing")
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.03))
    _in_per_cent(axes)
    axes.legend(lines, names)


@_chart
def calibration(axes: Axes, curve: Calibration) -> None:
    axes.plot(curve.predicted, curve.observed, "o-", color=TRANSFORMER, markersize=4)
    _diagonal(axes, [*curve.predicted, *curve.observed])
    if curve.label is None:
        axes.set(xlabel="probability given to the predicted class", ylabel="share that were right")
    else:
        axes.set(xlabel=f"probability given to {_name(curve.label)}", ylabel="share that were so")
    _in_per_cent(axes)


@_chart
def truth_against_prediction(axes: Axes, sample: Residuals) -> None:
    _predictions_against(axes, sample, sample.actual, "true value")
    _diagonal(axes, [*sample.predicted, *sample.actual])


@_chart
def residuals(axes: Axes, sample: Residuals) -> None:
    _predictions_against(
        axes, sample, np.subtract(sample.actual, sample.predicted).tolist(), "truth − prediction"
    )
    axes.axhline(0, color=FAINT, linestyle=":")


@_chart
def effect(axes: Axes, shown: Effect, all_shown: Sequence[Effect]) -> None:
    """All the columns share one scale, so that their strengths compare."""
    places = np.array(shown.places)
    pushes = np.array(shown.pushes)
    levels = np.unique(places)
    if len(levels) > _MAX_LEVELS:
        groups = np.array_split(np.argsort(places, kind="stable"), _MAX_LEVELS)
    else:
        groups = [np.flatnonzero(places == level) for level in levels]
    means = [[values[group].mean() for group in groups] for values in (places, pushes)]
    # Dots of one value are spread out, or they would hide each other.
    jitter = 0.2 * np.sin(np.arange(len(places))) if shown.is_category else 0
    axes.axhline(0, color=FAINT, linewidth=0.5)
    axes.plot(places + jitter, pushes, "o", color=TRANSFORMER, markersize=3, alpha=0.35, markeredgewidth=0)
    axes.plot(*means, "_" if shown.is_category else "-", color=ROUTER, markersize=26, markeredgewidth=2)
    reach = 1.1 * float(
        np.quantile(np.abs([push for each in all_shown for push in each.pushes] or [1]), 0.998)
    )
    axes.set(ylim=(-reach, reach) if reach else None, ylabel="push")
    width = _AXIS_CHARACTERS // max(1, len(shown.ticks))
    labels = [textwrap.fill(_name(text), width, max_lines=2, placeholder="…") for _, text in shown.ticks]
    axes.set_xticks([place for place, _ in shown.ticks], labels)
    axes.yaxis.set_major_formatter(lambda value, _: f"{value:,.6g}" if abs(value) < 1e6 else _MILLIONS(value))


@_chart
def error_by_period(axes: Axes, breakdown: Mapping[str, Any]) -> None:
    """From `best.breakdown` of a `result.json`. Each period has about as many rows, and gets as much room."""
    periods = breakdown["periods"]
    metric = breakdown["metric"]
    axes.plot([each["value"] for each in periods], "o-", color=TRANSFORMER, label=metric_noun(metric))
    if periods[0]["bias"] is not None:
        axes.plot(
            [each["bias"] for each in periods], "s--", color=ROUTER, markersize=4, label="answer − truth"
        )
    axes.axhline(0, color=FAINT, linestyle=":")
    ticks = range(0, len(periods), 2)
    axes.set_xticks(ticks, [time_text(periods[n]["first"]).replace(" ", "\n") for n in ticks])
    axes.set(ylabel=f"on the {breakdown['split']} rows")
    axes.legend()
    if metric in PERCENTAGES:
        axes.yaxis.set_major_formatter(PercentFormatter(1))


@_chart
def error_against_mean_cost(axes: Axes, trade_off: TradeOff, cap: int | None) -> None:
    macs, errors = zip(*trade_off.points, strict=True)
    axes.plot(macs, errors, color=TRANSFORMER, label="other thresholds")
    axes.plot(*trade_off.chosen, "D", color=SOLVER, clip_on=False, label="this model")
    if cap:
        axes.axvline(cap, color=ROUTER, linestyle="--", label="the cap")
    axes.set(xlabel="mean multiply-accumulates an input", ylabel="validation error")
    axes.set(xlim=(0, None), ylim=(0, max(0.01, 1.08 * max(errors))))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()


@_chart
def learning_curve(axes: Axes, history: History) -> None:
    """Growth counts the steps of the candidates that were kept."""
    kept = [decision.winner for decision in history.decisions if decision.winner.curve]
    steps = list(accumulate(attempt.curve[-1][0] for attempt in kept))
    values = list(accumulate((min(nll for _, nll in attempt.curve) for attempt in kept), min))
    axes.plot(steps, values, "o-", color=TRANSFORMER, markersize=3, label="growth")
    offset = steps[-1]
    for n, refinement in enumerate(history.refinements):
        at, nll = zip(*refinement.curve, strict=True)
        label = ["refinement", "final refinement", None][min(n, 2)]
        axes.plot([offset + step for step in at], nll, ".-", color=SOLVER if n else ROUTER, label=label)
        offset = offset + at[-1]
        values = [*values, *nll]
    axes.set(xlabel="training steps")
    _score_axis(axes, values, "NLL")


@_chart
def values_over_time(
    axes: Axes, results: Sequence[TrialResult], minutes: Mapping[str, float], metric: str, noise: float | None
) -> None:
    """Draw each tree beside the first trial. A line of the best so far would fall by luck alone."""
    # Trials minimise the negative of a metric that is better high, as every scorer of scikit-learn is.
    sign = -1 if metric not in METRICS or METRICS[metric].greater_is_better else 1
    first = sign * (first_trial(results) or results[0]).values[0]
    axes.axhline(first, color=FAINT, linestyle=":", label="first trial")
    if noise:
        axes.axhspan(
            first - noise, first + noise, color=FAINT, alpha=0.15, linewidth=0, label="within chance"
        )
    _scatter(axes, results, lambda result: (minutes[result.label], sign * result.values[0]))
    axes.set(xlabel="minutes of searching", xlim=(0, None))
    _score_axis(axes, [sign * result.values[0] for result in results], _name(metric_noun(metric)))


@_chart
def error_against_cost(axes: Axes, results: Sequence[TrialResult], metric: str) -> None:
    _scatter(axes, results, lambda result: (_macs(result), result.record.error or 0))
    axes.set(
        xlabel="multiply-accumulates on the costliest path",
        ylabel=f"validation {metric.replace('mse', 'MSE')}",
    )
    axes.set_xlim(0, 1.05 * max(1, *(_macs(result) for result in results)))
    # From 0, since an axis that fits the points would blow the least difference up to its whole height.
    axes.set_ylim(0, 1.15 * max(result.record.error or 0 for result in results) or None)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if metric == "error":
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()


@_chart
def metric_against_cost(axes: Axes, frontier: Frontier) -> None:
    split = frontier.splits[-1]

    def plot(points: Sequence[Point], style: str, color: str, label: str) -> None:
        if drawn := [(each.cost, each.scores[split]) for each in points if each.scores[split] is not None]:
            axes.plot(*zip(*drawn, strict=True), style, color=color, markersize=5, label=label)

    plot(frontier.trees, "o-", TRANSFORMER, "trees")
    if frontier.linear and frontier.linear.cost:
        plot([frontier.linear], "s", ROUTER, frontier.linear.name)
    if frontier.teacher and (score := frontier.teacher.scores[split]) is not None:
        axes.axhline(score, color=SOLVER, linestyle="--", label=frontier.teacher.name)
    axes.set(xscale="log", xlabel=frontier.noun, ylabel=f"{split} {_name(metric_noun(frontier.metric))}")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.xaxis.set_minor_formatter(NullFormatter())
    if frontier.metric in PERCENTAGES:
        axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()


def _predictions_against(axes: Axes, sample: Residuals, values: Sequence[float], name: str) -> None:
    axes.plot(sample.predicted, values, "o", color=TRANSFORMER, markersize=3, alpha=0.4, markeredgewidth=0)
    axes.set(xlabel=f"predicted {_name(sample.target)}", ylabel=name)
    axes.locator_params(axis="x", nbins=5)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda value, _: f"{value:,.6g}" if abs(value) < 1e6 else _MILLIONS(value))


def _diagonal(axes: Axes, values: Sequence[float]) -> None:
    ends = min(values), max(values)
    axes.plot(ends, ends, ":", color=FAINT)


def _in_per_cent(axes: Axes) -> None:
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))


def _name(text: str) -> str:
    """A user's text, cut to fit a chart."""
    text = "".join(character if character.isprintable() else " " for character in text)
    return text if len(text) <= _MAX_NAME else text[: _MAX_NAME - 1] + "…"


def _macs(result: TrialResult) -> int:
    return result.record.path_cost("macs") or 0


def _scatter(
    axes: Axes, results: Sequence[TrialResult], point: Callable[[TrialResult], tuple[float, float]]
) -> None:
    for is_final, marker, color, label in [
        (False, "o", TRANSFORMER, "trial"),
        (True, "D", SOLVER, "final refinement"),
    ]:
        if points := [point(result) for result in results if (result.kind != "trial") == is_final]:
            axes.plot(*zip(*points, strict=True), marker, color=color, markersize=4, alpha=0.8, label=label)


def _score_axis(axes: Axes, values: Sequence[float], noun: str) -> None:
    """Logarithmic if the values span enough. A density's NLL can be negative."""
    if 0 < 10 * min(values) < max(values):
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(NullFormatter())
    axes.set(ylabel=f"validation {noun}")
    axes.legend()
