"""Extremely randomised trees (Geurts et al., 2006), from scikit-learn.

They answer as the nearest rows do, which pays where a table has many near-duplicates.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from sklearn.tree import ExtraTreeRegressor

from ant_nas.common.budget import Budget
from ant_nas.teaching.blend.decision_trees import DecisionTree, summed
from ant_nas.teaching.blend.folds import N_FOLDS, Expert, Folds, Recipe, Sample

_FEATURE_SHARE = 0.5
"""It lies between the usual choices for classes and for quantities."""
_MAX_FEATURES = 64
"""Trying more at each node would make a wide table's trees slow."""
_ROWS_FOR_LARGER_LEAVES = 8_000
"""For each so many rows, a node needs one more to be split. That bounds the size of the stored teacher."""

_TURNS = 4
"""Each fold is answered by up to a quarter as many trees as are kept."""


@dataclass(frozen=True)
class ExtraTrees(Recipe):
    trees: int
    """At most so many are grown. The recipe of an expert has the number that the time allowed."""

    def fit(self, folds: Folds, budget: Budget) -> Expert:
        """Grow a tree for each fold in turn.

        A fold's own trees are only an eighth of the forest, and would understate it. So if the time
        allows, more are grown for the folds than are kept.
        """
        sample = folds.sample()
        learners = [sample.take(each.numpy()) for each in folds.may_learn(sample.positions, N_FOLDS)]
        held = [folds.rows.x(positions).numpy() for positions in folds.held]
        trees: list[DecisionTree] = []
        sums = np.zeros((*folds.held.shape, folds.n_outputs))
        n_turns = 0
        while not n_turns or (n_turns < self.trees // _TURNS and budget.left > 0):
            n_turns += 1
            for learner, x, total in zip(learners, held, sums, strict=True):
                fitted = _grown(learner)
                total += fitted.predict(x).reshape(total.shape)
                trees += [_decision_tree(fitted)] if len(trees) < self.trees else []
        answers = torch.from_numpy(sums / n_turns).float()
        outputs = answers.clamp(min=1e-8).log() if folds.classifies else answers
        return replace(_expert(trees, sample), outputs=outputs)

    def refit(self, expert: Expert, sample: Sample, budget: Budget) -> Expert:
        """With under half as many trees, the new forest would lose more than the new rows gain."""
        trees: list[DecisionTree] = []
        while len(trees) < self.trees and budget.left > 0:
            trees.append(_decision_tree(_grown(sample)))
        return _expert(trees, sample) if 2 * len(trees) >= self.trees else expert


def _grown(sample: Sample) -> ExtraTreeRegressor:
    """For one-hot classes, the squared error chooses as the Gini index does."""
    n_rows, n_features = sample.x.shape
    tree = ExtraTreeRegressor(
        max_features=min(_MAX_FEATURES, max(1, round(_FEATURE_SHARE * n_features))),
        min_samples_split=2 + n_rows // _ROWS_FOR_LARGER_LEAVES,
        random_state=int(torch.randint(2**30, ())),
    )
    return tree.fit(sample.x, sample.targets, sample.weights)


def _decision_tree(fitted: ExtraTreeRegressor) -> DecisionTree:
    nodes = fitted.tree_
    values = nodes.value[:, :, 0].astype(np.float32)
    return DecisionTree(nodes.children_left, nodes.children_right, nodes.feature, nodes.threshold, values)


def _expert(trees: Sequence[DecisionTree], sample: Sample) -> Expert:
    options, module = summed(trees, sample.x.shape[1], votes=sample.classifies)
    module.answers.data /= len(trees)
    return Expert("trees", options, module, ExtraTrees(len(trees)))
