"""A model's errors and costs, in words and rounded for reading."""

from collections.abc import Mapping
from typing import Any

from ant_nas.export.size import Size
from ant_nas.model.costs import MEASURES

Figures = Mapping[str, Mapping[str, float]]

_METRICS = {"error": ("error", "{:.2%}"), "mse": ("MSE", "{:.4g}"), "nll": ("NLL", "{:.4f}")}


def figure_rows(scores: Mapping[str, Figures | None], costs: Figures) -> list[tuple[str, str, str]]:
    """A name, the single-path figure and the multi-path one. `scores` has both modes' for each split."""
    rows = [
        (f"{split} {name}".strip(), pattern.format(modes["single"][key]), pattern.format(modes["multi"][key]))
        for split, modes in scores.items()
        for key, (name, pattern) in _METRICS.items()
        if modes and key in modes["single"]
    ]
    for key in costs:
        rows.append((MEASURES[key].noun, f"{costs[key]['single']:,.0f}", f"{costs[key]['multi']:,.0f}"))
        if costs[key]["max_path"] != round(costs[key]["single"]):
            rows.append(("  on the costliest path", f"{costs[key]['max_path']:,.0f}", ""))
    return rows


def short_number(value: float) -> str:
    return f"{value:,.0f}" if 1_000 <= abs(value) < 1e9 else f"{value:.3g}"


def error_text(metric: str, value: float) -> str:
    """Such as "error 1.20%" or "MSE 3.141"."""
    name, pattern = _METRICS[metric]
    return f"{name} {pattern.format(value)}"


def teacher_sentence(teacher: Mapping[str, Any] | None, metric: str) -> str:
    """From the `teacher` of `result.json`. Empty without one."""
    if not teacher:
        return ""
    scores = (
        f"{split} {error_text(metric, teacher[split][metric])}"
        for split in ("test", "validation")
        if teacher[split]
    )
    return (
        f"The teacher has {' and '.join(scores)}. It labelled {teacher['synthetic_rows']:,} synthetic rows."
    )


def size_sentence(best: Mapping[str, Any]) -> str:
    """From `best` of a `result.json`."""
    return f"As C in {best['precision']}, it has {Size(best['bytes'], best['working_bytes'])}."
