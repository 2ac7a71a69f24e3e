"""Gradient boosting by LightGBM (Ke et al., 2017), which stops by its loss on the folds."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from ant_nas.common.budget import Budget
from ant_nas.teaching.blend.decision_trees import DecisionTree, summed
from ant_nas.teaching.blend.folds import N_FOLDS, Expert, Folds, Recipe, Sample

_PATIENCE = 30
"""The folds' loss is noisy, so a few rounds without a gain mean nothing."""
_MAX_HIDDEN_SHARE = 0.3
"""One booster leaves out several folds, unless that would take more of its rows than this."""
_PARAMETERS: dict[str, Any] = {
    "learning_rate": 0.08,
    "min_data_in_leaf": 10,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "lambda_l2": 3,
    "max_bin": 127,
    # The features have no missing values, and `Trees` knows of none.
    "use_missing": False,
    # With more threads the sums would depend on their number, and on small tables they gain nothing.
    "num_threads": 1,
    "force_col_wise": True,
    "verbose": -1,
}
"""LightGBM's defaults, with the sampling and the penalty that suit small tables."""


@dataclass(frozen=True)
class Boosting(Recipe):
    leaves: int
    feature_share: float
    rounds: int
    """At most so many are tried. The recipe of an expert has the number that was best."""

    def fit(self, folds: Folds, budget: Budget) -> Expert:
        """Choose the rounds on the folds. One booster then takes them all, since it labels rows faster."""
        sample = folds.sample()
        teams = _teams(folds)
        learners = [folds.may_learn(sample.positions, N_FOLDS)[team].all(0).numpy() for team in teams]
        trying = budget.share(len(teams) / (len(teams) + 1) if len(teams) > 1 else 1)
        boosters = [
            _Booster(self, sample.take(learns), folds.sample(folds.held[team].flatten()))
            for team, learns in zip(teams, learners, strict=True)
        ]
        losses: list[float] = []
        n_best = 0
        while not losses or (len(losses) < min(self.rounds, n_best + _PATIENCE) and trying.left > 0):
            for booster in boosters:
                booster.add_round()
            losses.append(sum(booster.held_out_loss() for booster in boosters))
            n_best = int(np.argmin(losses)) + 1

        outputs = np.concatenate([booster.held_outputs(n_best) for booster in boosters])
        recipe = replace(self, rounds=n_best)
        expert = boosters[0].expert(recipe) if len(teams) == 1 else recipe.fit_all(sample, budget.then(None))
        return replace(expert, outputs=torch.from_numpy(outputs).float().unflatten(0, folds.held.shape))

    def fit_all(self, sample: Sample, budget: Budget) -> Expert:
        booster = _Booster(self, sample)
        n_rounds = 0
        while not n_rounds or (n_rounds < self.rounds and budget.left > 0):
            booster.add_round()
            n_rounds += 1
        return booster.expert(replace(self, rounds=n_rounds))

    def refit(self, expert: Expert, sample: Sample, budget: Budget) -> Expert:
        """More rows support a few more rounds. If the time cuts those short, the old trees are better."""
        again = replace(self, rounds=math.ceil(1.1 * self.rounds)).fit_all(sample, budget)
        assert isinstance(again.recipe, Boosting)
        return again if again.recipe.rounds >= self.rounds else expert


def _teams(folds: Folds) -> tuple[torch.Tensor, ...]:
    """Return the folds that each booster leaves out. On a large table, one leaves out all."""
    for n_teams in (1, 2, 4):
        teams = torch.arange(N_FOLDS).chunk(n_teams)
        if all(folds.is_hidden[team].any(0).float().mean() <= _MAX_HIDDEN_SHARE for team in teams):
            return teams
    return torch.arange(N_FOLDS).chunk(N_FOLDS)


class _Booster:
    """LightGBM takes one target at a time, so several quantities get a model each."""

    def __init__(self, recipe: Boosting, sample: Sample, held_out: Sample | None = None) -> None:
        import lightgbm  # Only a table's teacher needs it.

        self._sample = sample
        self._held_out = held_out
        n_outputs = sample.targets.shape[1]
        parameters = _PARAMETERS | {"num_leaves": recipe.leaves, "feature_fraction": recipe.feature_share}
        parameters["seed"] = int(torch.randint(2**30, ()))
        parameters["feature_pre_filter"] = False  # It would raise if no column of a tiny table can be split.
        if sample.classifies and n_outputs > 2:
            parameters |= {"objective": "multiclass", "num_class": n_outputs}
        else:
            parameters["objective"] = "binary" if sample.classifies else "l2"

        def dataset(rows: Sample, target: int, reference: lightgbm.Dataset | None) -> lightgbm.Dataset:
            labels = rows.targets.argmax(1) if rows.classifies else rows.targets[:, target].copy()
            return lightgbm.Dataset(rows.x, labels, reference, rows.weights, params=parameters)

        self._models = []
        for target in range(1 if sample.classifies else n_outputs):
            training = dataset(sample, target, None)
            model = lightgbm.Booster(parameters, training)
            if held_out:
                model.add_valid(dataset(held_out, target, training), "folds")
            self._models.append(model)

    def add_round(self) -> None:
        for model in self._models:
            model.update()

    def held_out_loss(self) -> float:
        return sum(model.eval_valid()[0][2] for model in self._models)

    def held_outputs(self, n_rounds: int) -> np.ndarray:
        assert self._held_out
        x = self._held_out.x
        scores = np.column_stack(
            [
                model.predict(x, num_iteration=n_rounds, raw_score=True, num_threads=1)
                for model in self._models
            ]
        )
        # Of two classes, the first has the logit 0.
        return np.pad(scores, [(0, 0), (self._sample.targets.shape[1] - scores.shape[1], 0)])

    def expert(self, recipe: Boosting) -> Expert:
        options, module = summed(list(self._trees(recipe.rounds)), self._sample.x.shape[1], votes=False)
        return Expert("trees", options, module, recipe)

    def _trees(self, n_rounds: int) -> Iterator[DecisionTree]:
        n_outputs = self._sample.targets.shape[1]
        n_a_round = self._models[0].num_model_per_iteration()
        first = n_outputs - n_a_round * len(self._models)
        for target, model in enumerate(self._models):
            for n, tree in enumerate(model.dump_model(n_rounds)["tree_info"]):
                yield _decision_tree(
                    tree["tree_structure"], np.eye(n_outputs)[first + target + n % n_a_round]
                )


def _decision_tree(root: dict[str, Any], direction: np.ndarray) -> DecisionTree:
    """Number LightGBM's nested nodes breadth-first. A leaf's value counts along `direction` [K]."""
    nodes = [root]
    lefts = []
    for node in nodes:
        lefts.append(len(nodes) if "left_child" in node else -1)
        nodes += [node[side] for side in ("left_child", "right_child") if side in node]

    def column(key: str) -> Sequence[float]:
        return [node.get(key, 0) for node in nodes]

    return DecisionTree(
        lefts=np.array(lefts),
        rights=np.array(lefts) + 1,
        features=np.array(column("split_feature")),
        thresholds=np.array(column("threshold"), np.float64),
        values=np.outer(column("leaf_value"), direction),
    )
