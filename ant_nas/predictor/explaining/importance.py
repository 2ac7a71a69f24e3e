"""Permutation importance: how much worse a model scores when one of a table's columns is shuffled."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
import torch

from ant_nas.data.rows import Rows
from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.model.mixture import Inference
from ant_nas.model.packing import packed
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring.evaluation import score

_MAX_ROWS = 10_000


def permutation_importance(
    trees: Sequence[Tree],
    encoding: TableEncoding,
    rows: Rows,
    inference: Inference,
    repeats: int,
    donors: Rows | None = None,
) -> pd.DataFrame:
    """A row for each column, the most important first. All the features of a column are shuffled together.

    The shuffled cells come from `donors`, which must be at least as many as `rows`, or else from `rows`.
    """
    trees = [packed(tree) for tree in trees]
    metric = trees[0].likelihood.metric
    rows = rows.thinned(_MAX_ROWS)
    positions = torch.arange(len(rows), device=rows.device)
    intact = rows.raw(positions)
    donated = donors.thinned(len(rows)).raw(positions) if donors else intact
    rows = replace(rows, inputs=intact.clone(), index=positions)
    generator = torch.Generator().manual_seed(0)
    shuffles = [torch.randperm(len(rows), generator=generator).to(rows.device) for _ in range(repeats)]

    before = score(trees, rows, inference)
    rises = []
    for column, features in zip(encoding.columns, encoding.column_slices().values(), strict=True):
        for shuffle in shuffles:
            rows.inputs[:, features] = donated[shuffle, features]
            after = score(trees, rows, inference)
            rises.append(
                {"column": column.name, **{key: after[key] - before[key] for key in ("nll", metric)}}
            )
        rows.inputs[:, features] = intact[:, features]

    by_column = pd.DataFrame(rises).groupby("column")
    table = pd.DataFrame(
        {
            "importance": by_column["nll"].mean(),
            "std": by_column["nll"].std(ddof=0),
            f"{metric}_increase": by_column[metric].mean(),
        }
    )
    table = table.reindex(pd.Index(encoding.order, name="column"), fill_value=0.0)
    return table.sort_values("importance", ascending=False, kind="stable")
