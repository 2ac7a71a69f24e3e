"""How the main columns move a model's answers, and a few of its decisions with their reasons."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch

from ant_nas.common.schema import Schema
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.rows import Rows
from ant_nas.data.tables.columns import Column
from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.data.tables.knots import roundest
from ant_nas.data.targets import Classes
from ant_nas.model.costs import Cost
from ant_nas.model.tree import Tree
from ant_nas.predictor.explaining.cells import cell_text, cell_value, is_flag, value_text
from ant_nas.predictor.explaining.contributions import contributions_of, is_exact
from ant_nas.predictor.explaining.shapley import coalitions_of
from ant_nas.predictor.scoring.evaluation import predictions_of
from ant_nas.report.figures import short_number

_MAX_ROWS = 300
_MIN_ROWS = 50
_MAX_MACS = 3e9
_LEAST_MACS = 20_000
"""Even a tiny tree takes as long for a row as so many would. The end of a search waits for all this."""
_N_COLUMNS = 6
_NEGLIGIBLE = 0.02
"""As a share of the strongest column's push."""
_N_VALUES = 8
_N_TICKS = 4
_N_REASONS = 3
_N_DECISIONS = 3


class Effect(Schema):
    """One column's pushes on a sample of rows."""

    column: str
    is_category: bool
    places: tuple[float, ...]
    """Each row has its number, or the rank of its value. Rows that have neither are left out."""
    pushes: tuple[float, ...]
    ticks: tuple[tuple[float, str], ...]
    if_missing: float | None
    """This is the mean push of the rows that lack the number, if any do."""

    @classmethod
    def of(cls, column: Column, features: np.ndarray, pushes: np.ndarray) -> Self:
        if is_flag(column, 0):
            texts = np.array([cell_value(column, row) for row in features])
            names, counts = np.unique(texts, return_counts=True)
            commonest = names[np.argsort(-counts, kind="stable")[:_N_VALUES]]
            ranked = sorted(commonest.tolist(), key=lambda name: pushes[texts == name].mean())
            places = np.array([ranked.index(text) if text in ranked else np.nan for text in texts])
            ticks = [(float(rank), name) for rank, name in enumerate(ranked)]
            is_missing = np.zeros(len(places), bool)
        else:
            places = features[:, 0].astype(np.float64)
            is_missing = np.isnan(places)
            if not is_missing.all():  # One wild cell would squeeze all the others into a corner.
                low, high = np.nanquantile(places, [0.01, 0.99], method="nearest")
                places[(places < low) | (places > high)] = np.nan
            ticks = _ticks(column, places[~np.isnan(places)])
        is_shown = ~np.isnan(places)
        return cls(
            column=column.name,
            is_category=is_flag(column, 0),
            places=places[is_shown].tolist(),
            pushes=pushes[is_shown].tolist(),
            ticks=ticks,
            if_missing=pushes[is_missing].mean() if is_missing.any() else None,
        )


class Decision(Schema):
    answer: str
    truth: str
    base: float
    reasons: tuple[tuple[str, float], ...]
    """The cells that pushed the most, each with its push."""
    rest: float


class Effects(Schema):
    format: int = 1
    subject: str
    """The pushes are in this."""
    is_exact: bool
    n_rows: int
    columns: tuple[Effect, ...]
    decisions: tuple[Decision, ...]

    @classmethod
    def of(cls, trees: Sequence[Tree], preprocessing: Preprocessing, rows: Rows) -> Self | None:
        """Return None unless the rows are a table's, and the model can answer enough of them in a moment."""
        encoding = preprocessing.inputs
        if not isinstance(encoding, TableEncoding) or (n_rows := _affordable(trees, encoding)) < _MIN_ROWS:
            return None
        rows = rows.thinned(n_rows)
        targets = preprocessing.targets
        predictions = predictions_of(trees, rows, "single")
        if isinstance(targets, Classes):
            output = 1 if len(targets.labels) == 2 else int(np.bincount(predictions.truth).argmax())
            subject = f"the log-odds of “{targets.labels[output]}”"
            chances = predictions.answers[np.arange(len(rows)), predictions.decisions]
            labels = targets.label(predictions.decisions)
            answers = [f"{label} ({chance:.0%})" for label, chance in zip(labels, chances, strict=True)]
            truths = list(map(str, targets.label(predictions.truth)))
        else:
            output = 0
            subject = targets.columns[0]
            answers, truths = (
                list(map(short_number, each[:, 0])) for each in (predictions.answers, predictions.truth)
            )

        bases, pushes = contributions_of(trees, preprocessing, rows, np.full(len(rows), output), "single")
        if not np.isfinite(pushes).all():
            return None
        raw = rows.raw(torch.arange(len(rows))).numpy()
        features = [raw[:, place] for place in encoding.column_slices().values()]
        strengths = pushes.std(0)
        main = [
            n for n in np.argsort(-strengths)[:_N_COLUMNS] if strengths[n] > _NEGLIGIBLE * strengths.max()
        ]

        def decision(row: int) -> Decision:
            strongest = [n for n in np.argsort(-np.abs(pushes[row]))[: 2 * _N_REASONS] if pushes[row, n]]
            strongest.sort(key=lambda n: -pushes[row, n])
            reasons = [(cell_text(encoding.columns[n], features[n][row]), pushes[row, n]) for n in strongest]
            rest = pushes[row].sum() - pushes[row, strongest].sum()
            return Decision(
                answer=answers[row], truth=truths[row], base=bases[row], reasons=reasons, rest=rest
            )

        by_answer = np.argsort(-pushes.sum(1), kind="stable")
        shown = by_answer[np.linspace(0.05 * len(rows), 0.95 * len(rows), _N_DECISIONS).astype(int)]
        return cls(
            subject=subject,
            is_exact=is_exact(trees),
            n_rows=len(rows),
            columns=tuple(Effect.of(encoding.columns[n], features[n], pushes[:, n]) for n in main),
            decisions=tuple(map(decision, dict.fromkeys(shown.tolist()))),
        )


def _affordable(trees: Sequence[Tree], encoding: TableEncoding) -> int:
    if is_exact(trees):
        return _MAX_ROWS
    costliest = (max(tree.root.path_costs().values(), key=lambda cost: cost["macs"]) for tree in trees)
    macs = max(_LEAST_MACS * len(trees), Cost.total(costliest)["macs"])
    return min(_MAX_ROWS, int(_MAX_MACS / macs / len(coalitions_of(len(encoding.columns)))))


def _ticks(column: Column, values: np.ndarray) -> list[tuple[float, str]]:
    """Put a round value into each of a few equal stretches."""
    levels = np.unique(values).tolist()
    if len(levels) > _N_TICKS + 1:
        edges = np.linspace(levels[0], levels[-1], 2 * _N_TICKS)
        found = (roundest(column, low, high) for low, high in edges.reshape(-1, 2))
        levels = [level for level in found if level is not None]
        if (values % 1 == 0).all():  # Nobody has four and a half children.
            levels = sorted({float(np.ceil(level)) for level in levels})
    return [(level, value_text(column, level)) for level in levels]
