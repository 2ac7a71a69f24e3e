"""Which cell of each input did the most to turn it at each router, found by occlusion."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from ant_nas.data.rows import Rows
from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.model.modules.part import evaluating
from ant_nas.model.nodes import Branch, Node, NodePath
from ant_nas.model.readable import is_readable, question_of
from ant_nas.predictor.explaining.cells import cell_text, plain_features
from ant_nas.predictor.explaining.trace import Trace

_VALUES_PER_CHUNK = 2**22
_MIN_WIDTH = 128
"""The least that a row is taken to grow to in the transformers."""
_MAX_COLUMNS = 32
_N_PILOT_ROWS = 64


def reasons_of(trace: Trace, encoding: TableEncoding, rows: Rows) -> dict[NodePath, list[str | None]]:
    """For each router and each row that passes it, a cell such as "age is 42".

    It is the cell whose replacement by the training average would most weaken the row's turn, and None if
    none would. Of a wide table, only the columns that move the routers most on a sample of rows are tried.
    """
    if not trace.branches:
        return {}
    slices = list(encoding.column_slices().values())
    if is_readable(trace.tree.root):
        return {path: _cells_asked(trace, path, encoding, rows) for path in trace.branches}
    tried = list(range(len(slices)))
    if len(tried) > _MAX_COLUMNS and len(rows) > _N_PILOT_ROWS:
        pilot = torch.arange(_N_PILOT_ROWS) * len(rows) // _N_PILOT_ROWS
        totals = sum(pulls.abs().sum(0) for _, _, pulls in _pulls(trace, rows, pilot, slices))
        tried = torch.as_tensor(totals).topk(_MAX_COLUMNS).indices.tolist()

    reasons = defaultdict[NodePath, list[str | None]](list)
    for path, positions, pulls in _pulls(trace, rows, torch.arange(len(rows)), [slices[n] for n in tried]):
        strengths, strongest = pulls.max(1)
        columns = np.take(tried, strongest.numpy())
        for features, n, strength in zip(
            rows.raw(positions).numpy(), columns, strengths.tolist(), strict=True
        ):
            reasons[path].append(
                cell_text(encoding.columns[n], features[slices[n]]) if strength > 0 else None
            )
    return dict(reasons)


def _cells_asked(trace: Trace, path: NodePath, encoding: TableEncoding, rows: Rows) -> list[str | None]:
    column, _ = plain_features(encoding)[question_of(trace.tree.node(path)).features[0]]
    features = rows.raw(torch.from_numpy(trace.passes(path).nonzero()[0]))[
        :, encoding.column_slices()[column.name]
    ]
    return [cell_text(column, cell) for cell in features.numpy()]


def _pulls(
    trace: Trace, rows: Rows, positions: Tensor, columns: Sequence[slice]
) -> Iterator[tuple[NodePath, Tensor, Tensor]]:
    """In chunks: a router, the rows that pass it [n], and each column's pull towards their turn [n, C]."""
    (n_features,) = trace.tree.in_shape
    masks = torch.ones(1 + len(columns), n_features)
    for n, features in enumerate(columns, start=1):
        masks[n, features] = 0  # the average, once normalised

    def descend(node: Node, path: NodePath, here: Tensor, x: Tensor) -> list[tuple[NodePath, Tensor, Tensor]]:
        if not isinstance(node, Branch) or not len(here):
            return []
        features, logits = (
            each.unflatten(0, (len(here), len(masks))) for each in node.decide(x.flatten(0, 1))
        )
        goes_left = torch.from_numpy(trace.leaf[here.numpy()] < trace.under(path + "L").stop)
        leftward = logits[:, :1] - logits[:, 1:]
        return [
            (path, here, torch.where(goes_left.unsqueeze(1), leftward, -leftward)),
            *descend(node.left, path + "L", here[goes_left], features[goes_left]),
            *descend(node.right, path + "R", here[~goes_left], features[~goes_left]),
        ]

    for chunk in positions.split(max(1, _VALUES_PER_CHUNK // (len(masks) * max(_MIN_WIDTH, n_features)))):
        with evaluating(trace.tree):
            found = descend(trace.tree.root, "", chunk, rows.x(chunk).unsqueeze(1) * masks)
        yield from found
