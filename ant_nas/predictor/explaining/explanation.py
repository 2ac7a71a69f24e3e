"""Why a tree gave each of its predictions, and where the wrong ones went wrong."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd
import torch

from ant_nas.common.errors import InputError
from ant_nas.data.examples import Examples
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.rows import Rows
from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.data.tables.table import Table
from ant_nas.data.targets import Classes, Quantities
from ant_nas.model.torch_state import torch_defaults
from ant_nas.model.tree import Tree
from ant_nas.predictor.explaining.cells import cell_value
from ant_nas.predictor.explaining.contributions import contributions_of
from ant_nas.predictor.explaining.reasons import reasons_of
from ant_nas.predictor.explaining.rules import rules_of
from ant_nas.predictor.explaining.trace import Trace, node_name

CORRECT = "correct"
ROUTING_ERROR = "routing error"
SOLVER_ERROR = "solver error"
_WITHIN_REACH = 0.05
"""Of several leaves one is nearly always right by luck, and of two constant ones always. So a right leaf
counts against the routers only if they gave it this probability."""


@dataclass(frozen=True)
class Explanation:
    """Four tables, whose `row` counts the inputs from 1. Nodes are named by their turns from the root: LR.

    Example:
        >>> explanation = model.explain(wine)
        >>> errors = explanation.inputs.query("verdict != 'correct'")
    """

    __module__ = "ant_nas"  # so that pickles name no private module

    inputs: pd.DataFrame
    """A row for each input: its `leaf`, the prediction, `n_params` and `macs`. With targets, also the truth,
    a `verdict`, and the node to `blame`."""
    routers: pd.DataFrame
    """A row for each router on each input's path: `node`, `p_left` and `turn`; the cell that is the main
    `reason` for that turn; the `rule` by which the router sends inputs left, and its `agreement` with the
    router if it is a surrogate. The last three are missing where there is none."""
    leaves: pd.DataFrame
    """A row for each input and each leaf: the probability to `reach` it, and what it would have said."""
    nodes: pd.DataFrame | None
    """With targets, a row for each node: its `n_rows`, their `n_errors`, and the `n_routing_errors` and
    `n_solver_errors` that it is to blame for."""
    _pushes: Callable[[np.ndarray], pd.DataFrame] | None = field(default=None, repr=False, compare=False)

    def pushes(self, rows: Sequence[int] | None = None) -> pd.DataFrame:
        """List the cells that pushed each answer up and down, as `Model.contributions` finds them.

        Args:
            rows: The inputs to list, counted from 1. By default all, which for a network takes a while.

        Returns:
            A row for each input and each column that moved its answer: `row`, `column`, the cell's `value`
            and its `push`, from the highest to the lowest. That is in the log-odds of the predicted class,
            or in the units of the first target. Inputs that have no columns give no rows.

        Example:
            >>> list(model.explain(wine).pushes([1]))
            ['row', 'column', 'value', 'push']
        """
        numbers = np.array(self.inputs["row"] if rows is None else rows, int).ravel()
        if beyond := [n for n in numbers if not 1 <= n <= len(self.inputs)]:
            raise InputError(f"There is no row {beyond[0]}: the {len(self.inputs):,} inputs count from 1.")
        if self._pushes is None or not len(numbers):
            return pd.DataFrame(columns=["row", "column", "value", "push"])
        return self._pushes(numbers - 1)


def explain(tree: Tree, preprocessing: Preprocessing, examples: Examples) -> Explanation:
    targets = preprocessing.targets
    rows = preprocessing.unlabelled(examples)
    table = preprocessing.target_table(examples)
    trace = Trace.of(tree, replace(rows, y=_known_targets(targets, table, len(rows))))
    n_rows = len(trace.leaf)
    names = np.array([node_name(path) for path in trace.leaves])
    numbers = np.arange(1, n_rows + 1)
    costs = [tree.input_cost + cost for cost in tree.root.path_costs().values()]

    inputs = pd.DataFrame({"row": numbers, "leaf": names[trace.leaf]})
    for position, (name, values) in enumerate(examples.whereabouts().items(), start=1):
        if name not in inputs:
            inputs.insert(position, name, values)
    inputs = inputs.assign(
        **_answers(targets, trace.at(trace.predictions), trace.at(trace.confidence)),
        **{name: np.array([cost[name] for cost in costs])[trace.leaf] for name in tree.measures},
    )
    leaves = pd.DataFrame(
        {
            "row": numbers.repeat(len(names)),
            "leaf": np.tile(names.astype(object), n_rows),
            "reach": trace.log_reach.exp().flatten().numpy(),
            **_answers(targets, np.concatenate(trace.predictions), trace.confidence.flatten()),
        }
    )
    routers = _routers(trace, preprocessing, rows)
    pushes = None
    if isinstance(preprocessing.inputs, TableEncoding):
        outputs = trace.at(trace.predictions) if isinstance(targets, Classes) else np.zeros(n_rows, int)
        pushes = partial(_pushes, tree, preprocessing, rows, outputs)
    if table is None:
        return Explanation(inputs, routers, leaves, None, pushes)
    present = targets.present(table)
    verdicts, blamed = _judge(trace)
    verdicts[~present] = blamed[~present] = None
    truths = {f"true_{name}": table.frame.iloc[:, n].to_numpy() for n, name in enumerate(targets.columns)}
    inputs = inputs.assign(**truths, verdict=verdicts, blame=blamed)
    return Explanation(inputs, routers, leaves, _tally(trace, verdicts, blamed, present), pushes)


@torch_defaults()
def _pushes(
    tree: Tree, preprocessing: Preprocessing, rows: Rows, outputs: np.ndarray, positions: np.ndarray
) -> pd.DataFrame:
    encoding = preprocessing.inputs
    assert isinstance(encoding, TableEncoding)
    _, pushes = contributions_of([tree], preprocessing, rows.take(positions), outputs[positions], "single")
    features = rows.raw(torch.from_numpy(positions)).numpy()
    columns = list(zip(encoding.columns, encoding.column_slices().values(), strict=True))
    records = [
        (position + 1, column.name, cell_value(column, features[n, place]), push)
        for n, position in enumerate(positions)
        for (column, place), push in zip(columns, pushes[n], strict=True)
        if push
    ]
    table = pd.DataFrame(records, columns=["row", "column", "value", "push"])
    return table.sort_values(["row", "push"], ascending=[True, False], kind="stable", ignore_index=True)


def _known_targets(targets: Classes | Quantities, table: Table | None, n_rows: int) -> torch.Tensor:
    """Any valid target stands in for one that is missing."""
    if isinstance(targets, Classes):
        return torch.from_numpy(
            np.zeros(n_rows, np.int64) if table is None else targets.encode(table).clip(0)
        )
    return (
        torch.zeros(n_rows, len(targets.columns))
        if table is None
        else torch.from_numpy(targets.encode(table))
    )


def _answers(
    targets: Classes | Quantities, predictions: np.ndarray, confidence: np.ndarray
) -> dict[str, np.ndarray]:
    if isinstance(targets, Classes):
        return {"prediction": targets.label(predictions), "probability": confidence}
    values = targets.decode(predictions).reshape(len(predictions), -1)
    return {f"predicted_{name}": column for name, column in zip(targets.columns, values.T, strict=True)}


def _routers(trace: Trace, preprocessing: Preprocessing, rows: Rows) -> pd.DataFrame:
    encoding = preprocessing.inputs
    reasons = reasons_of(trace, encoding, rows) if isinstance(encoding, TableEncoding) else {}
    rules = rules_of(trace, preprocessing, rows)
    tables = []
    for path in trace.branches:
        here = trace.passes(path)
        rule = rules.get(path)
        columns = {
            "row": here.nonzero()[0] + 1,
            "node": node_name(path),
            "p_left": trace.left_probability(path),
            "turn": np.where(trace.passes(path + "L")[here], "L", "R"),
            "reason": np.array(reasons.get(path, [None] * here.sum()), object),
            "rule": np.full(here.sum(), rule.text if rule else None, object),
            "agreement": rule.agreement if rule and rule.agreement else np.nan,
        }
        tables.append(pd.DataFrame(columns))
    if not tables:
        return pd.DataFrame(columns=["row", "node", "p_left", "turn", "reason", "rule", "agreement"])
    return pd.concat(tables).sort_values("row", kind="stable", ignore_index=True)


def _judge(trace: Trace) -> tuple[np.ndarray, np.ndarray]:
    """If a leaf within reach was right, the error is that of the last router which could have led to one."""
    hits = trace.hits & (trace.log_reach.exp() >= _WITHIN_REACH).numpy()
    is_wrong = ~trace.at(trace.hits)
    verdicts = np.where(is_wrong, SOLVER_ERROR, CORRECT).astype(object)
    blamed = np.array([node_name(path) for path in trace.leaves], object)[trace.leaf]
    blamed[~is_wrong] = None
    for path in trace.branches:  # parents come first, so the deepest has the last word
        at_fault = is_wrong & trace.passes(path) & hits[:, trace.under(path)].any(axis=1)
        verdicts[at_fault] = ROUTING_ERROR
        blamed[at_fault] = node_name(path)
    return verdicts, blamed


def _tally(trace: Trace, verdicts: np.ndarray, blamed: np.ndarray, present: np.ndarray) -> pd.DataFrame:
    rows = []
    for path, _ in trace.tree.root.walk():
        here = trace.passes(path) & present
        own = blamed == node_name(path)
        masks = (
            here,
            here & (verdicts != CORRECT),
            own & (verdicts == ROUTING_ERROR),
            own & (verdicts == SOLVER_ERROR),
        )
        rows.append([node_name(path), *(int(mask.sum()) for mask in masks)])
    return pd.DataFrame(rows, columns=["node", "n_rows", "n_errors", "n_routing_errors", "n_solver_errors"])
