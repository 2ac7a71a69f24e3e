"""Figures in columns, for the terminal."""

from collections.abc import Mapping, Sequence

from ant_nas.report.figures import Figures, figure_rows


def figures_table(scores: Mapping[str, Figures | None], costs: Figures) -> str:
    """`scores` maps the name of a split to its scores in each mode."""
    rows = [("", "single-path", "multi-path"), *figure_rows(scores, costs)]
    width = max(len(row[0]) for row in rows)
    return "\n".join(f"{name:<{width}}{single:>14}{multi:>14}".rstrip() for name, single, multi in rows)


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Set the first column flush left and the others, which hold numbers, flush right."""
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ([name.ljust(first), *map(str.rjust, cells, others)] for name, *cells in rows)
    return "\n".join("  ".join(cells).rstrip() for cells in lines)
