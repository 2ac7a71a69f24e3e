"""The teacher that ant-nas trains itself: a tree of one leaf, whose solver is a blend of ensembles."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace

import torch
from torch import Tensor

from ant_nas.common.budget import Budget
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.rows import Rows
from ant_nas.model.architecture import Architecture
from ant_nas.model.likelihoods import Gaussian
from ant_nas.model.modules.experts import TEACHER, Blend
from ant_nas.model.modules.spec import Spec
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring.evaluation import likelihood_for
from ant_nas.predictor.signature import Signature
from ant_nas.teaching.blend.boosting import Boosting
from ant_nas.teaching.blend.extra_trees import ExtraTrees
from ant_nas.teaching.blend.folds import N_FOLDS, Expert, Folds, Recipe, Sample
from ant_nas.teaching.blend.networks import NetworkRecipe

_RECIPES: dict[str, type[Recipe]] = {
    "networks": NetworkRecipe,
    "boosting": Boosting,
    "extra_trees": ExtraTrees,
}
"""A stored teacher has these names."""

_NARROW = NetworkRecipe(members=N_FOLDS, width=64, batch_size=128, learning_rate=0.02, weight_decay=0.1)
_SMOOTH = replace(_NARROW, learning_rate=0.01, weight_decay=0.2)
_SHARP = replace(_NARROW, frequency=3.0, dropout=0.15, sparsity=0.1)
"""One is for a smooth function of all columns, and the other for thresholds, noise or idle columns."""
_WIDE = replace(_SMOOTH, members=4, width=256, batch_size=256, label_smoothing=0.01)
"""What `_SMOOTH` becomes for its long training, if there are rows enough to need the room."""
_MIN_ROWS_FOR_WIDE = 2_000

_USUAL_TREES = 64
_USUAL_ROUNDS = 1000
"""More would gain little, and would slow the labelling."""
_FOREST_SHARE = 0.14
"""The most of the teacher's time for each forest."""
_MAX_FOREST_OUTPUTS = 100
"""A node of an extra tree stores an answer for each output."""
_MAX_BOOSTED_OUTPUTS = 10
"""A round grows a tree for each output. With more there is time for few rounds, and labelling is slow."""
_RACE_SHARE = 0.1
"""The most of the teacher's time for each recipe's short training."""
_RACE_STEPS = 1 / 6
"""This is a share of the long training's steps, so that it grows with the table."""
_FAR_BEHIND = 1.3
"""Forests with so many times the loss of briefly trained networks leave their time to those."""
_N_PICKS = 10
"""Finer shares than tenths would fit the folds' noise."""
_STEPS_A_ROW = 3
_USUAL_STEPS = 3000
_MIN_EPOCHS = 10
"""The long training takes a few steps a row up to the usual number, and on large tables some epochs."""


def fit_teacher(rows: Rows, preprocessing: Preprocessing, effort: float, budget: Budget) -> Tree:
    """Train each recipe of networks briefly, then the forests and the best recipe at length, and blend."""
    folds = Folds.draw(rows, likelihood_for(preprocessing).n_outputs)
    by_epochs = _MIN_EPOCHS * (len(rows) // _WIDE.batch_size)
    n_steps = math.ceil(effort * max(by_epochs, min(_STEPS_A_ROW * len(rows), _USUAL_STEPS)))
    brief = math.ceil(_RACE_STEPS * n_steps)
    raced = {
        recipe: replace(recipe, steps=brief).fit(folds, budget.then(_RACE_SHARE * budget.seconds))
        for recipe in (_SMOOTH, _SHARP)
    }
    losses = {recipe: folds.tempered_loss(expert.outputs) for recipe, expert in raced.items()}
    winner = min(losses, key=losses.__getitem__)
    forests = _forests(folds, effort, budget, rival_loss=losses[winner])
    # However far behind, the networks go on: a brief, narrow one says little of a long, wide one.
    is_wide = winner == _SMOOTH and len(rows) >= _MIN_ROWS_FOR_WIDE
    long = replace(_WIDE, steps=n_steps) if is_wide else replace(winner, steps=math.ceil(n_steps / 2))
    return _blended([*forests, *raced.values(), long.fit(folds, budget)], folds, preprocessing)


def _forests(folds: Folds, effort: float, budget: Budget, rival_loss: float) -> list[Expert]:
    """Large boosted trees, extra trees and small boosted ones each had the lowest loss on some tables."""
    n_rounds = math.ceil(effort * _USUAL_ROUNDS)
    most_outputs = {
        Boosting(leaves=63, feature_share=0.6, rounds=n_rounds): _MAX_BOOSTED_OUTPUTS,
        ExtraTrees(trees=math.ceil(effort * _USUAL_TREES)): _MAX_FOREST_OUTPUTS,
        Boosting(leaves=8, feature_share=0.5, rounds=n_rounds): _MAX_BOOSTED_OUTPUTS,
    }
    recipes = [recipe for recipe, most in most_outputs.items() if folds.n_outputs <= most]
    if not recipes:
        return []

    def fit(recipe: Recipe) -> Expert:
        return recipe.fit(folds, budget.then(_FOREST_SHARE * budget.seconds))

    first = fit(recipes[0])
    if folds.tempered_loss(first.outputs) > _FAR_BEHIND * rival_loss:
        return [first]
    return [first, *map(fit, recipes[1:])]


def refit_teacher(teacher: Tree, rows: Rows, preprocessing: Preprocessing, budget: Budget) -> Tree | None:
    """Return a teacher whose experts have learned all these rows, in the shares that the folds chose.

    Only a blend that was stored with its recipes can be refitted.
    """
    leaf = next(iter(teacher.leaves().values()))
    blend = leaf.solver.module
    described = leaf.solver.spec.options.get("experts", ())
    if not isinstance(blend, Blend) or not all("recipe" in each for each in described):
        return None
    sample = Sample.of(rows, teacher.likelihood.n_outputs)
    shares = blend.shares.detach().flatten()
    experts = []
    for n, (each, module) in enumerate(zip(described, blend.experts, strict=True)):
        recipe = _RECIPES[each["recipe"]](**each["settings"])
        expert = Expert(each["kind"], each["options"], module, recipe)
        experts.append(recipe.refit(expert, sample, budget.share(float(shares[n] / shares[n:].sum()))))
    tree = _tree_of(experts, shares, sample.classifies, preprocessing)
    tree.leaves()[""].head.load_state_dict(leaf.head.state_dict())
    return tree


def _blended(experts: Sequence[Expert], folds: Folds, preprocessing: Preprocessing) -> Tree:
    n_folds = min(len(expert.outputs) for expert in experts)
    answers = torch.stack([folds.answers(expert.outputs[:n_folds]) for expert in experts])
    shares = _select(answers, folds)
    chosen = [expert for expert, share in zip(experts, shares, strict=True) if share]
    tree = _tree_of(chosen, shares[shares > 0], folds.classifies, preprocessing)
    if isinstance(likelihood := tree.likelihood, Gaussian):
        residuals = torch.tensordot(shares, answers, dims=1) - folds.targets(folds.held[:n_folds])
        likelihood.set_variance(tree.leaves()[""].head, folds.mean(residuals.square()))
    return tree


def _tree_of(
    experts: Sequence[Expert], shares: Tensor, classifies: bool, preprocessing: Preprocessing
) -> Tree:
    names = {recipe: name for name, recipe in _RECIPES.items()}
    described = [
        {
            "kind": expert.kind,
            "options": expert.options,
            "recipe": names[type(expert.recipe)],
            "settings": asdict(expert.recipe),
        }
        for expert in experts
    ]
    solver = Spec(name=TEACHER).with_options(experts=described, classifies=classifies)
    tree = Signature.of(preprocessing).new_tree(Architecture(solver=solver))
    blend = Blend([expert.module for expert in experts], classifies)
    blend.shares.data = shares.view(-1, 1, 1).clone()
    tree.leaves()[""].solver.module = blend
    return tree.eval()


def _select(answers: Tensor, folds: Folds) -> Tensor:
    """Each expert's share, by greedy selection with replacement (Caruana et al., 2004)."""
    counts = answers.new_zeros(len(answers))
    total = torch.zeros_like(answers[0])
    for n_picked in range(1, _N_PICKS + 1):
        best = min(range(len(answers)), key=lambda n: folds.loss((total + answers[n]) / n_picked))
        counts[best] += 1
        total = total + answers[best]
    return counts / _N_PICKS
