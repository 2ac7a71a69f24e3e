"""Growing a readable tree. Its candidates are solved for, and the most promising leaf goes first."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ant_nas.common.budget import Budget
from ant_nas.growth.actions import SPLIT
from ant_nas.growth.actions.action import LeafContext
from ant_nas.growth.candidates import Candidate, Proposal
from ant_nas.growth.methods.leaf_view import LeafView
from ant_nas.growth.methods.method import AfterStep, Method
from ant_nas.model.architecture import Architecture
from ant_nas.model.nodes import Node, NodePath
from ant_nas.training.loop import TrainingState, place
from ant_nas.training.refining.refinement import Refinement, validation_nll
from ant_nas.training.schedule import Schedule
from ant_nas.training.terms import polishing
from ant_nas.training.terms.nodes import built, formula_of, sample_at
from ant_nas.training.terms.task import Split, Task

_N_ROUNDS = 2
"""A third round of alternation hardly changes a question."""


@dataclass
class Solving(Method):
    _splits: dict[tuple[NodePath, int], Split | None] = field(default_factory=dict)
    """The best split is kept for each leaf, and each number of terms that its sides may have."""

    def evaluate(self, proposal: Proposal, after_step: AfterStep, budget: Budget) -> Candidate:
        state = TrainingState()
        after_step(state)
        subtree = self._solved(proposal)
        if subtree is None:
            return Candidate(proposal, failure="No split helps on the training rows.")
        view = LeafView(self.tree, proposal.path, self.data.validation, "single")
        log_probs = view.log_probs(subtree)
        state.record(subtree, view.nll(log_probs))
        after_step(state)
        return Candidate(
            proposal, subtree, state.best_nll, log_probs, state.curve, splitter=view.rows.splitter()
        )

    def move_on(self, queue: Sequence[NodePath]) -> Sequence[NodePath]:
        gains = {path: split.gain for path in queue if (split := self._split(path))}
        return sorted(gains, key=gains.__getitem__, reverse=True)

    def refine(
        self, schedule: Schedule, budget: Budget, after_step: AfterStep, state: TrainingState | None
    ) -> Refinement:
        """This takes about as long as a step of growth, so one that was interrupted starts again."""
        tree = self.tree
        validation = self.data.validation
        settings = self.plan.settings
        # A classifier's temperature goes into its coefficients, so that the printed ones are the model's.
        calibrates = settings.experimental.calibrate and self._task.units.bounds is not None
        settings = settings.model_copy(
            update={"experimental": settings.experimental.model_copy(update={"calibrate": calibrates})}
        )
        curve = [(0, validation_nll(tree, validation, settings))]
        pruned = []
        for _ in range(_N_ROUNDS if tree.depth else 0):
            polishing.alternate(tree, self._task, budget)
            pruned += polishing.prune(tree, self._task)
        polishing.finish(tree, self._task, validation)
        tree.root.set_precision(settings.precision)
        curve.append((1, validation_nll(tree, validation, settings)))
        return Refinement(curve=tuple(curve), pruned=tuple(pruned), n_steps=1, n_planned_steps=1)

    @cached_property
    def _task(self) -> Task:
        return Task.of(self.data, self.plan.settings.training, self.seed)

    def _solved(self, proposal: Proposal) -> Node | None:
        tree = self.tree
        task = self._task
        if proposal.weights:
            return self._saved_tree(proposal)
        if proposal.step == 0:
            return built(task.formula(task.sample, _n_terms(proposal.architecture)), tree, task)
        if proposal.action is not SPLIT:
            return copy.deepcopy(tree.node(proposal.path))
        split = self._split(proposal.path)
        return built(split, tree, task) if split else None

    def _saved_tree(self, proposal: Proposal) -> Node:
        """Keep a saved tree's questions, and choose its leaves' terms for these rows."""
        assert proposal.weights
        root = proposal.architecture.build(self.tree.in_shape, self.tree.likelihood)
        root.load_state_dict(proposal.weights)
        place(root, self.data.train.device)
        tree = self.tree.with_root(root)
        polishing.prune(tree, self._task)
        polishing.alternate(tree, self._task, Budget.begin(0))
        return tree.root

    def _split(self, path: NodePath) -> Split | None:
        """Under a cap on bytes, another leaf's split may have taken the room that one was found for."""
        settings = self.plan.settings
        context = LeafContext(self.tree, path, self.data, settings, self.plan.layout)
        largest = SPLIT.propose(context).get("") if SPLIT.name in settings.growth.actions else None
        if largest is None:
            return None
        assert largest.left
        key = path, _n_terms(largest.left)
        if key not in self._splits:
            sample = sample_at(self.tree, path, self._task.sample)
            self._splits[key] = self._task.split(sample, formula_of(self.tree.node(path)), key[1])
        return self._splits[key]


def _n_terms(leaf: Architecture) -> int:
    assert leaf.solver
    return leaf.solver.options["count"]
