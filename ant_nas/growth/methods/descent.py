"""Growing a tree of networks, whose candidates and whose refinement take gradient steps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from ant_nas.common.budget import Budget
from ant_nas.data.rows import Rows
from ant_nas.growth.actions import KEEP
from ant_nas.growth.candidates import Candidate, Proposal
from ant_nas.growth.methods.leaf_view import LeafView
from ant_nas.growth.methods.method import AfterStep, Method
from ant_nas.growth.methods.probe import can_probe, probe
from ant_nas.model.exits import exits_of, set_threshold, tie_routers
from ant_nas.model.modules.part import is_out_of_memory
from ant_nas.model.nodes import Node, NodePath
from ant_nas.model.torch_state import derive, seeded
from ant_nas.training.batches import mixed_source
from ant_nas.training.failures import Diverged, describe_failure
from ant_nas.training.loop import TrainingState, place, train
from ant_nas.training.objective import Objective, trainable
from ant_nas.training.refining.exits import ExitSweep
from ant_nas.training.refining.refinement import Refinement, refine
from ant_nas.training.schedule import Schedule


class _Views(NamedTuple):
    validation: LeafView
    real: LeafView
    synthetic: LeafView | None


@dataclass
class Descent(Method):
    """The candidates of a step share one view of their leaf, and get the same schedule."""

    _views: _Views | None = None

    def evaluate(self, proposal: Proposal, after_step: AfterStep, budget: Budget) -> Candidate:
        """Running out of memory or diverging fails the candidate, not the tree."""
        try:
            self._views = self._views or self._views_for(proposal, after_step)
            with seeded(derive(self.seed, proposal.step, proposal.name), self.data.train.device):
                return self._train(proposal, self._views, after_step, budget)
        except Exception as error:
            if not (isinstance(error, Diverged) or is_out_of_memory(error)):
                raise
            return Candidate(proposal, failure=describe_failure(error))

    def move_on(self, queue: Sequence[NodePath]) -> Sequence[NodePath]:
        self._views = None
        return queue

    def refine(
        self, schedule: Schedule, budget: Budget, after_step: AfterStep, state: TrainingState | None
    ) -> Refinement:
        settings = self.plan.settings
        return refine(
            self.tree,
            self.data,
            settings,
            schedule,
            self.seed,
            budget=budget,
            after_step=after_step,
            state=state,
        )

    def _train(self, proposal: Proposal, views: _Views, after_step: AfterStep, budget: Budget) -> Candidate:
        settings = self.plan.settings
        likelihood = self.tree.likelihood
        subtree = self._build(proposal, views.synthetic or views.real)
        is_probed = self.plan.layout.trunk.is_pretrained and not proposal.weights and can_probe(subtree)
        if is_probed:
            probe(subtree, self.data.train, partial(self.tree.features, proposal.path), budget)
        # Training ends at its best validation, whose rows' terms the choice among candidates needs.
        log_probs_by_nll: dict[float, Tensor] = {}
        with trainable(subtree, settings) as module:

            def validate() -> float:
                if exits_of(module):
                    self._fit_threshold(module, proposal, views.validation)
                log_probs = views.validation.log_probs(module)
                nll = views.validation.nll(log_probs)
                log_probs_by_nll[nll] = log_probs
                return nll

            is_trained = proposal.step == 0 or proposal.action is not KEEP or settings.experimental.train_keep
            if is_trained and not is_probed and len(views.real):
                synthetic = views.synthetic.source if views.synthetic else None
                state = train(
                    module,
                    mixed_source(views.real.source, synthetic, settings.training, likelihood),
                    Objective(module, likelihood, settings, smoothing=0, n_rows=self.data.n_training_rows),
                    validate,
                    settings.training,
                    self.schedule,
                    budget=budget,
                    after_step=after_step,
                )
            else:
                state = TrainingState()
                state.record(module, validate())
                after_step(state)
        nll = state.best_nll
        splitter = views.validation.rows.splitter()
        return Candidate(proposal, subtree.eval(), nll, log_probs_by_nll[nll], state.curve, splitter=splitter)

    def _fit_threshold(self, subtree: Node, proposal: Proposal, view: LeafView) -> None:
        """If the inputs that reach each leaf keep within the cap on the mean, then all inputs do."""
        tie_routers(subtree)
        spent = self.tree.cost_before(proposal.path)
        sweep = ExitSweep.of_subtree(subtree, self.tree.likelihood, view.scored_batches(), spent)
        set_threshold(subtree, sweep.best(self.plan.settings.max_mean_macs or math.inf))

    def _views_for(self, proposal: Proposal, after_step: AfterStep) -> _Views:
        """A view for training holds no more rows than a candidate draws."""
        settings = self.plan.settings
        room = settings.growth.cache_mb * 2**20 if proposal.step else 0
        augmentation = self.data.preprocessing.inputs.augmentation(settings.augment)
        view = partial(
            LeafView,
            self.tree,
            proposal.path,
            inference=settings.growth_inference,
            after_chunk=partial(after_step, TrainingState()),
        )

        def for_training(rows: Rows, room: float) -> LeafView:
            with seeded(derive(self.seed, proposal.step)):
                shuffled = rows.take(torch.randperm(len(rows)))
            return view(
                shuffled,
                max_bytes=room,
                enough=self.schedule.n_steps * settings.training.batch_size,
                augmentation=augmentation if settings.experimental.augment_growth else None,
            )

        validation = view(self.data.validation, max_bytes=room)
        real = for_training(self.data.train, room - validation.n_bytes)
        room -= validation.n_bytes + real.n_bytes
        return _Views(
            validation, real, for_training(self.data.synthetic, room) if self.data.synthetic else None
        )

    def _build(self, proposal: Proposal, training: LeafView) -> Node:
        def sample(n_rows: int) -> Tensor | None:
            positions = torch.arange(min(n_rows, len(training)), device=self.data.train.device)
            return training.features(positions) if len(positions) and proposal.step else None

        parent = self.tree.leaves()[proposal.path]
        subtree = proposal.architecture.build(parent.solver.in_shape, self.tree.likelihood)
        place(subtree, self.data.train.device)
        if proposal.weights:
            subtree.load_state_dict(proposal.weights)
        else:
            self.plan.layout.trunk.initialise(subtree)
            proposal.action.initialise(subtree, parent, sample, self.plan.settings)
        return subtree
