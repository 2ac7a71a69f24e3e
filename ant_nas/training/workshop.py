"""Training and scoring the candidates of one growth step."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from ant_nas.data.dataset import Dataset
from ant_nas.model.nodes import Branch, Node
from ant_nas.model.part import is_out_of_memory
from ant_nas.model.tree import Tree
from ant_nas.training.budget import Schedule
from ant_nas.training.candidates import Candidate, Proposal, halve, inherit
from ant_nas.training.failures import Diverged, describe_failure
from ant_nas.training.leaf_view import LeafView
from ant_nas.training.loop import Fit, Watcher, batches, place, record_check, train
from ant_nas.training.objective import Objective
from ant_nas.training.seeding import derive, seeded
from ant_nas.training.settings import TreeSettings

_ROWS_TO_START_A_ROUTER = 512


class Workshop:
    """The candidates of a step share one view of their leaf, and get the same schedule."""

    def __init__(
        self, tree: Tree, data: Dataset, settings: TreeSettings, schedule: Schedule, seed: int
    ) -> None:
        self._tree, self._data, self._settings = tree, data, settings
        self._schedule, self._seed, self._device = schedule, seed, data.train.device
        self._views: tuple[LeafView, LeafView] | None = None

    def evaluate(self, proposal: Proposal, watcher: Watcher, deadline: float) -> Candidate:
        """Running out of memory or diverging fails the candidate, not the tree."""
        try:
            self._views = self._views or self._look_at(proposal, watcher)
            with seeded(derive(self._seed, proposal.step, proposal.action), self._device):
                return self._evaluate(proposal, *self._views, watcher, deadline)
        except Exception as error:
            if not (isinstance(error, Diverged) or is_out_of_memory(error)):
                raise
            return Candidate(proposal, failure=describe_failure(error))

    def _evaluate(
        self, proposal: Proposal, training: LeafView, validation: LeafView, watcher: Watcher, deadline: float
    ) -> Candidate:
        subtree = self._build(proposal, training)
        terms_of: dict[float, Tensor] = {}

        def validate() -> float:
            log_probs = validation.log_probs(subtree)
            nll = validation.nll(log_probs)
            terms_of[nll] = log_probs
            return nll

        is_trained = proposal.step == 0 or proposal.action != "keep" or self._settings.experimental.train_keep
        if is_trained and len(training):
            loss = self._loss(subtree, training)
            settings = self._settings.training
            fit = train(subtree, loss, validate, settings, self._schedule, deadline=deadline, watcher=watcher)
        else:
            fit = Fit()
            record_check(fit, subtree, validate())
            watcher.on_check(fit)
        return Candidate(proposal, subtree.eval(), fit.best_nll, terms_of[fit.best_nll], fit.curve)

    def _look_at(self, proposal: Proposal, watcher: Watcher) -> tuple[LeafView, LeafView]:
        """The training view holds no more rows than a candidate will draw."""
        settings, rows = self._settings, self._data.train
        room = settings.growth.cache_mb * 2**20 if proposal.step else 0
        view = partial(
            LeafView,
            self._tree,
            proposal.path,
            inference=settings.growth_inference,
            tick=partial(watcher.on_step, Fit()),
        )
        validation = view(self._data.validation, max_bytes=room)
        with seeded(derive(self._seed, proposal.step)):
            shuffled = rows.take(torch.randperm(len(rows)))
        training = view(
            shuffled,
            max_bytes=room - validation.n_bytes,
            enough=self._schedule.n_steps * settings.training.batch_size,
            augmentation=settings.augment if settings.experimental.augment_growth else None,
        )
        return training, validation

    def _build(self, proposal: Proposal, training: LeafView) -> Node:
        parent = self._tree.leaves()[proposal.path]
        subtree = proposal.architecture.build(parent.solver.in_shape, self._tree.likelihood)
        place(subtree, self._device)
        if proposal.weights:
            subtree.load_state_dict(proposal.weights)
        elif proposal.action == "keep" or self._settings.experimental.inherit:
            inherit(subtree, parent)
            if isinstance(subtree, Branch) and len(training):
                n_rows = min(len(training), max(_ROWS_TO_START_A_ROUTER, 32 * len(subtree.leaves())))
                halve(subtree, training.features(torch.arange(n_rows, device=self._device)))
        return subtree

    def _loss(self, subtree: Node, view: LeafView) -> Callable[[float], Tensor]:
        likelihood, n_rows = self._tree.likelihood, len(self._data.train)
        objective = Objective(subtree, likelihood, self._settings, smoothing=0, n_rows=n_rows)
        positions = batches(len(view), self._settings.training.batch_size, self._device)

        def loss(progress: float) -> Tensor:
            features, y, surroundings = view.batch(next(positions))
            return objective(features, y, progress, surroundings)

        return loss
