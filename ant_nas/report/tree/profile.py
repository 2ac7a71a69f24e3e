"""How data spreads over a tree, and how well it is answered. It is kept, so that a report needs no data."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import Field

from ant_nas.common.schema import Schema
from ant_nas.data.kinds import entry_for
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.rows import Rows
from ant_nas.data.targets import Classes, Quantities
from ant_nas.model.costs import Cost
from ant_nas.model.nodes import NodePath
from ant_nas.model.tree import Tree
from ant_nas.predictor.explaining.rules import Rule, rules_of
from ant_nas.predictor.explaining.trace import Trace
from ant_nas.report.curves import ClassCurves, Residuals
from ant_nas.report.trade_off import TradeOff
from ant_nas.report.tree.folding import FoldedTree
from ant_nas.report.tree.samples import SAMPLES, LeafRows

N_BINS = 20
_MIN_ROWS = 200
_MAX_ROWS = 2_500
_MAX_ANSWERS = 2**25
_MAX_MACS = 2e11
"""A trace computes every leaf's answer to every row, and each finished trial waits for it."""


class NodeProfile(Schema):
    n_rows: int
    mix: tuple[int, ...] = ()
    """At a node that the picture shows: the rows of each class, or a histogram of the first target."""
    turns: tuple[int, ...] = ()
    """At a branch that it shows: a histogram of the probability of going left."""
    rule: Rule | None = None
    error: float | None = None
    """The error rate or MSE of the rows that come here, if any do."""
    commonest: tuple[str, float] | None = None
    """The commonest class, and its share."""
    answer: tuple[str, float] | None = None
    """The class that is predicted most often, and for which share of the rows."""
    predictions: tuple[float, float] | None = None
    """The lowest and the highest prediction of the first target."""
    pictures: tuple[str, ...] = ()
    """At a leaf: the images that it is surest of, as PNG in base64."""
    examples: tuple[tuple[str, str], ...] = ()
    """At a leaf of a tree with exits: an even sample of its images, each after its true class."""
    ranges: tuple[tuple[str, str], ...] = ()
    """At a leaf: the features that most set its rows apart, and where most of those rows lie."""


class Profile(Schema):
    format: int = 1
    metric: str
    labels: tuple[str, ...] = ()
    target: tuple[str, float, float] | None = None
    """For regression: the first target's name, and the ends of its histograms."""
    least_likely_error: float
    """The error if each row went to the leaf that it is least likely to reach."""
    nodes: dict[NodePath, NodeProfile]
    """Earlier releases kept only those that the picture shows."""
    curves: ClassCurves | None = None
    residuals: Residuals | None = None
    importance: dict[str, float] = Field(default_factory=dict)
    """The columns that matter most, each with the rise in NLL when it is shuffled."""
    trade_off: TradeOff | None = None

    @classmethod
    def of(cls, tree: Tree, preprocessing: Preprocessing, rows: Rows) -> Self:
        rows = affordable(tree, rows)
        trace = Trace.of(tree, rows)
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights.cpu().double().numpy()
        targets = preprocessing.targets
        if isinstance(targets, Classes):
            outcomes = _Outcomes.of_classes(targets, trace, rows, weights)
        else:
            outcomes = _Outcomes.of_quantities(targets, trace, rows)
        folded = FoldedTree.of(tree)
        rules = rules_of(trace, preprocessing, rows)
        errors = trace.at(trace.errors)
        encoding = preprocessing.inputs
        show = entry_for(encoding, SAMPLES, "picture of a leaf's inputs")
        nodes = {}
        for path, _ in tree.root.walk():
            here = trace.passes(path)
            details: dict[str, Any] = {"rule": rules.get(path)}
            if weights[here].any():
                details["error"] = np.average(errors[here], weights=weights[here])
            if here.any():
                details |= outcomes.summary(here)
            if path in folded.nodes:
                details["mix"] = np.bincount(outcomes.bins[here], minlength=outcomes.n_bins).tolist()
            if path in folded.nodes and path not in folded.ends:
                details["turns"] = np.histogram(trace.left_probability(path), N_BINS, (0, 1))[0].tolist()
            if path in folded.ends and here.any():
                details |= show(
                    LeafRows(trace, rows, here, outcomes.bins, outcomes.fields.get("labels", ())), encoding
                )
            nodes[path] = NodeProfile(n_rows=here.sum(), **details)
        worst = np.average(trace.at(trace.errors, trace.least_likely), weights=weights)
        return cls(metric=tree.likelihood.metric, least_likely_error=worst, nodes=nodes, **outcomes.fields)

    def share(self, path: NodePath) -> float:
        """Of the rows, those that pass a node."""
        return self.nodes[path].n_rows / self.nodes[""].n_rows


def affordable(tree: Tree, rows: Rows) -> Rows:
    """As many of the rows as all of a tree can answer in a few seconds."""
    n_answers = len(tree.leaves()) * tree.likelihood.n_outputs
    macs = Cost.total(node.own_cost for _, node in tree.root.walk())["macs"]
    limit = min(_MAX_ROWS, _MAX_ANSWERS // n_answers, int(_MAX_MACS / max(1, macs)))
    return rows.thinned(max(_MIN_ROWS, limit))


@dataclass(frozen=True)
class _Outcomes:
    """The part of a profile that depends on the task."""

    bins: np.ndarray
    """Each row's class, or its bin in a histogram of the first target."""
    n_bins: int
    fields: dict[str, Any]
    predictions: np.ndarray
    """Each row's predicted class, or its prediction of the first target."""

    @classmethod
    def of_classes(cls, targets: Classes, trace: Trace, rows: Rows, weights: np.ndarray) -> Self:
        y = rows.y.cpu().numpy()
        labels = tuple(map(str, targets.labels))
        curves = ClassCurves.of(targets, y, trace.at(trace.predictions), trace.answers, weights)
        return cls(y, len(labels), {"labels": labels, "curves": curves}, trace.at(trace.predictions))

    @classmethod
    def of_quantities(cls, targets: Quantities, trace: Trace, rows: Rows) -> Self:
        name = targets.columns[0]
        assert rows.exact_y is not None
        actual = rows.exact_y[:, 0]
        predicted = targets.decode(trace.answers).reshape(len(rows), -1)[:, 0]
        edges = np.histogram_bin_edges(actual, N_BINS)
        fields = {"target": (name, edges[0], edges[-1]), "residuals": Residuals.of(name, predicted, actual)}
        return cls(np.digitize(actual, edges[1:-1]), N_BINS, fields, predicted)

    def summary(self, here: np.ndarray) -> dict[str, Any]:
        if "labels" not in self.fields:
            return {"predictions": (self.predictions[here].min(), self.predictions[here].max())}
        return {
            "commonest": self._commonest(self.bins[here]),
            "answer": self._commonest(self.predictions[here]),
        }

    def _commonest(self, classes: np.ndarray) -> tuple[str, float]:
        counts = np.bincount(classes)
        return self.fields["labels"][counts.argmax()], counts.max() / counts.sum()
