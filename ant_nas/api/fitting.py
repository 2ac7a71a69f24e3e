"""Fitting a model outside a run: teach, time, grow and refit. `grow` and NNI's own trials come here."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch

from ant_nas.api.model import Model
from ant_nas.common.budget import Budget
from ant_nas.config.problem import Problem
from ant_nas.data.dataset import Dataset
from ant_nas.data.rows import Rows
from ant_nas.growth.callbacks import Callback
from ant_nas.growth.fitting import FittedTree, fit_tree
from ant_nas.growth.plan import Plan
from ant_nas.growth.settings import TreeSettings
from ant_nas.growth.throughput import Throughput
from ant_nas.predictor.storing.serialization import Member
from ant_nas.teaching.options import users_model
from ant_nas.teaching.teach import teach
from ant_nas.training.refining.refit import Refitter, seconds_for_full_refit

_TRIAL_SHARE = 0.3
"""Against the clock, the tree is grown as if for a trial of this share; the rest goes to refinement."""

Recorder = Callable[[Plan, Dataset], AbstractContextManager[Sequence[Callback]]]
"""It gives the callbacks for one tree, and its block lasts while that tree is fitted."""


def fit_model(
    problem: Problem,
    teacher: Any,
    seeds: Sequence[int],
    budget: Budget,
    device: torch.device,
    recorder: Recorder,
    configure: Callable[[TreeSettings], TreeSettings] | None = None,
) -> tuple[Model, list[FittedTree]]:
    """Fit a tree for each seed. Return the model, and its trees as they were validated.

    `configure` lays a trial's parameters over the study's settings. Without it, the study's own apply.
    """
    settings = problem.study.space.starting_settings()
    model = users_model(settings.teacher, problem.data, teacher)
    problem = problem.taught(
        teach(settings, problem.data, model, problem.study.settings.seed, budget, device)
    )
    data = problem.data.to(device)
    usual = problem.study.plan(data)
    plan = Plan.of(configure(problem.study.settings), data) if configure else usual

    is_long = budget.is_limited and plan.settings.refinement.final_factor > 1
    effort = 1.0
    refit_seconds = 0.0
    if budget.is_limited:
        throughput = Throughput.measure(usual, data, budget)  # so that all trials get the same effort
        refit_seconds = throughput.refit_seconds(data, budget.seconds, len(seeds))
        if problem.study.settings.refit:
            refit_seconds += seconds_for_full_refit(data, usual.settings, budget)
        budget = budget.less(throughput.scoring_seconds(2 * data.n_held_out))
        effort = throughput.allowance(max(1, budget.left) / len(seeds), _TRIAL_SHARE if is_long else 1).effort

    trees = []
    fitting = budget.less(refit_seconds)
    for n, seed in enumerate(seeds):
        own = fitting.share(1 / (len(seeds) - n))
        with recorder(plan, data) as callbacks:
            trees.append(
                fit_tree(plan, data, seed, effort=effort, budget=own, final=is_long, callbacks=callbacks)
            )

    members = _refitted(trees, seeds, problem, plan.settings, budget, known=data.train)
    return Model(members, data.preprocessing), trees


def _refitted(
    trees: Sequence[FittedTree],
    seeds: Sequence[int],
    problem: Problem,
    settings: TreeSettings,
    budget: Budget,
    known: Rows,
) -> list[Member]:
    if not problem.has_refit(settings):
        return [each.member for each in trees]
    data = problem.data_for_refit(settings, budget).to(known.device)
    refitter = Refitter(data, known, is_full=problem.study.settings.refit)

    def refitted(fitted: FittedTree, seed: int, own: Budget) -> Member:
        return refitter(fitted.member, lambda: fitted.history.refinements, settings, seed, own).member

    return [
        refitted(fitted, seed, budget.share(1 / (len(seeds) - n)))
        for n, (fitted, seed) in enumerate(zip(trees, seeds, strict=True))
    ]
