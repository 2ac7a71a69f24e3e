"""Figures for both inference modes, side by side."""

from collections.abc import Mapping

from ant_nas.report.figures import Figures, figure_rows


def figures_table(scores: Mapping[str, Figures | None], costs: Figures) -> str:
    """`scores` maps the name of a split to its scores in each mode."""
    rows = [("", "single-path", "multi-path"), *figure_rows(scores, costs)]
    width = max(len(row[0]) for row in rows)
    return "\n".join(f"{name:<{width}}{single:>14}{multi:>14}".rstrip() for name, single, multi in rows)
