"""The teacher that ant-nas trains itself: a tree of one leaf, whose solver is a blend of ensembles."""

import math
from collections.abc import Sequence
from dataclasses import replace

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
from ant_nas.predictor.scoring import likelihood_for
from ant_nas.predictor.signature import Signature
from ant_nas.teaching.blend.boosting import fit_forest
from ant_nas.teaching.blend.folds import N_FOLDS, Expert, Folds
from ant_nas.teaching.blend.networks import NetworkRecipe, fit_networks

_NARROW = NetworkRecipe(members=N_FOLDS, width=64, batch_size=128, learning_rate=0.02, weight_decay=0.1)
_SMOOTH = replace(_NARROW, learning_rate=0.01, weight_decay=0.2)
_RECIPES = (
    _SMOOTH,
    replace(_NARROW, frequency=3.0, dropout=0.15, sparsity=0.1),
    replace(_NARROW, frequency=2.0, dropout=0.25, sparsity=0.3, weight_decay=0.3),
)
"""For a smooth function of all columns; for one with thresholds; and for noisy targets or idle columns."""
_WIDE = replace(_SMOOTH, members=4, width=256, batch_size=256, label_smoothing=0.01)
"""What `_SMOOTH` becomes for its long training, if there are rows enough to need the room."""
_MIN_ROWS_FOR_WIDE = 2_000

_RACE_SHARE = 0.08
"""The most of the teacher's time for each recipe's short training."""
_BOOSTING_SHARE = 0.2
_RACE_STEPS = 1 / 6
_ROUNDS_A_STEP = 1 / 5
"""These are shares of the long training's steps, so that all parts grow with the table."""
_CLEARLY_WORSE = 1.1
"""A short training's loss is too noisy to end the race for less."""
_N_PICKS = 10
"""Finer shares than tenths would fit the folds' noise."""
_STEPS_A_ROW = 3
_USUAL_STEPS = 3000
_MIN_EPOCHS = 10
"""The long training takes a few steps a row up to the usual number, and on large tables some epochs."""


def fit_teacher(rows: Rows, preprocessing: Preprocessing, effort: float, budget: Budget) -> Tree:
    """Train each recipe briefly and the best at length, boost, and blend those that help."""
    by_epochs = _MIN_EPOCHS * (len(rows) // _WIDE.batch_size)
    n_steps = math.ceil(effort * max(by_epochs, min(_STEPS_A_ROW * len(rows), _USUAL_STEPS)))
    folds = Folds.draw(rows, likelihood_for(preprocessing).n_outputs)
    raced = _race(folds, math.ceil(_RACE_STEPS * n_steps), budget)
    losses = {recipe: folds.tempered_loss(expert.outputs) for recipe, expert in raced.items()}
    winner = min(losses, key=losses.__getitem__)
    n_rounds = math.ceil(_ROUNDS_A_STEP * n_steps)
    forest = fit_forest(folds, n_rounds, budget.then(_BOOSTING_SHARE * budget.seconds), losses[winner])
    if winner == _SMOOTH and len(rows) >= _MIN_ROWS_FOR_WIDE:
        networks = fit_networks(folds, _WIDE, n_steps, budget)
    else:
        networks = fit_networks(folds, winner, math.ceil(n_steps / 2), budget)
    return _blended([networks, forest, *raced.values()], folds, preprocessing)


def _race(folds: Folds, n_steps: int, budget: Budget) -> dict[NetworkRecipe, Expert]:
    """Each recipe is more regularised than the last, so the race ends once that has clearly done harm."""
    raced = {}
    lowest = math.inf
    for recipe in _RECIPES:
        raced[recipe] = fit_networks(folds, recipe, n_steps, budget.then(_RACE_SHARE * budget.seconds))
        loss = folds.tempered_loss(raced[recipe].outputs)
        if loss > _CLEARLY_WORSE * lowest:
            break
        lowest = min(lowest, loss)
    return raced


def _blended(experts: Sequence[Expert], folds: Folds, preprocessing: Preprocessing) -> Tree:
    n_folds = min(len(expert.outputs) for expert in experts)
    answers = torch.stack([folds.answers(expert.outputs[:n_folds]) for expert in experts])
    shares = _select(answers, folds)
    chosen = [expert for expert, share in zip(experts, shares, strict=True) if share]
    described = [{"kind": expert.kind, "options": expert.options} for expert in chosen]
    solver = Spec(name=TEACHER).with_options(experts=described, classifies=folds.classifies)
    tree = Signature.of(preprocessing).new_tree(Architecture(solver=solver))
    likelihood = tree.likelihood
    leaf = tree.leaves()[""]
    blend = Blend([expert.module for expert in chosen], folds.classifies)
    blend.shares.data = shares[shares > 0].view(-1, 1, 1)
    leaf.solver.module = blend
    if isinstance(likelihood, Gaussian):
        residuals = torch.tensordot(shares, answers, dims=1) - folds.targets(folds.held[:n_folds])
        likelihood.set_variance(leaf.head, folds.mean(residuals.square()))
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
