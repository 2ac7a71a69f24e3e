"""Growth as a state machine: propose the candidates for a leaf, evaluate each, commit the winner."""

from collections.abc import Sequence
from dataclasses import replace

from ant_nas.common.budget import UNLIMITED, Budget
from ant_nas.common.errors import SearchError
from ant_nas.data.dataset import Dataset
from ant_nas.growth.actions import ACTIONS, DEEPEN, EXIT, KEEP, SPLIT
from ant_nas.growth.actions.action import Action, LeafContext
from ant_nas.growth.candidates import Candidate, Proposal
from ant_nas.growth.history import Decision, History
from ant_nas.growth.layouts.backbone import cache_frozen_features
from ant_nas.growth.methods.descent import Descent
from ant_nas.growth.methods.method import AfterStep, Method
from ant_nas.growth.methods.solving import Solving
from ant_nas.growth.origin import load_origin
from ant_nas.growth.plan import Plan
from ant_nas.model.architecture import Architecture
from ant_nas.model.exits import exits_at
from ant_nas.model.nodes import NodePath
from ant_nas.model.torch_state import seeded
from ant_nas.model.tree import Tree
from ant_nas.training.loop import place
from ant_nas.training.schedule import Schedule


class Growth:
    """`tree` and `history` are the whole state: a new machine given both goes on in the same way.

    The tree starts as a bare solver. Step 0 has one proposal, which trains the root or a whole saved
    tree; each later step takes the next leaf, which for networks is breadth-first. The steps of a fixed tree
    have one proposal too.
    """

    tree: Tree
    history: History
    schedule: Schedule
    """That of every candidate."""
    method: Method

    def __init__(
        self,
        plan: Plan,
        data: Dataset,
        seed: int,
        effort: float = 1.0,
        state: tuple[Tree, History] | None = None,
        origin: Tree | None = None,
    ) -> None:
        self._plan = plan
        self._settings = settings = plan.settings
        self._data = data
        self._origin = origin
        self.schedule = settings.candidate_schedule(data.n_training_rows, effort)
        cache_frozen_features(settings, data)
        if state is None:
            with seeded(seed):
                state = plan.layout.signature.new_tree(plan.layout.leaf()), History()
        self.tree, self.history = state
        place(self.tree.eval(), data.train.device)
        method = Solving if settings.is_readable else Descent
        self.method = method(self.tree, data, plan, seed, self.schedule)

    def propose(self) -> list[Proposal]:
        """The candidates for the next leaf that has any besides `keep`. None are left when growth is over."""
        while self.history.queue:
            if not self.history.decisions:
                return [self._root_proposal()]
            if proposals := self._proposals_for(self.history.queue[0]):
                return proposals
            self.history = self.history.model_copy(update={"queue": self.history.queue[1:]})
        return []

    def evaluate(
        self, proposal: Proposal, after_step: AfterStep = lambda state: None, budget: Budget = UNLIMITED
    ) -> Candidate:
        """Train one candidate and score the whole tree with it. The tree itself does not change."""
        return self.method.evaluate(proposal, after_step, budget)

    def commit(self, candidates: Sequence[Candidate]) -> Decision:
        """Put the best of a leaf's candidates into the tree."""
        is_forced = len(candidates) == 1
        winner = candidates[0] if is_forced else self._choose(candidates)
        proposal = winner.proposal
        reopened = []
        if winner.subtree is not None:
            self.tree.graft(proposal.path, winner.subtree)
            reopened = [
                proposal.path + leaf for leaf in proposal.action.reopens(winner.subtree, self._settings)
            ]
        elif is_forced:
            raise SearchError(winner.failure)
        if proposal.step == 0:
            reopened = sorted(self.tree.leaves(), key=len)
        decision = Decision(
            step=proposal.step,
            path=proposal.path,
            attempts=tuple(candidate.record for candidate in candidates),
            chosen=proposal.action.name,
            variant=proposal.variant,
            levels=max(1, proposal.architecture.depth, len(proposal.architecture.edge)),
        )
        self.history = History(
            decisions=(*self.history.decisions, decision),
            queue=tuple(self.method.move_on([*self.history.queue[1:], *reopened])),
            origin=proposal.architecture if proposal.weights else self.history.origin,
        )
        return decision

    def stop(self) -> None:
        """Keep every leaf that has not been visited."""
        self.history = self.history.model_copy(update={"queue": ()})

    def _root_proposal(self) -> Proposal:
        if origin := self._origin or load_origin(self._settings, self._data.preprocessing):
            return Proposal(0, "", KEEP, Architecture.of(origin.root), origin.root.state_dict())
        root = self._plan.layout.root()
        return Proposal(0, "", DEEPEN if root.edge else KEEP, root)

    def _proposals_for(self, path: NodePath) -> list[Proposal]:
        if exits_at(self.tree, path):  # its router is a copy of its solver
            return []
        growth = self._settings.growth
        leaf = LeafContext(self.tree, path, self._data, self._settings, self._plan.layout)

        def proposals_of(action: Action) -> list[Proposal]:
            return [
                Proposal(len(self.history.decisions), path, action, architecture, variant=variant)
                for variant, architecture in action.propose(leaf).items()
            ]

        allowed = [
            action for action in ACTIONS.values() if action.name in growth.actions and action is not KEEP
        ]
        if growth.fixed:  # one transformer on each edge, and then a split
            due = [EXIT, SPLIT] if self.tree.node(path).transformers else [DEEPEN, SPLIT]
            return [proposal for action in due if action in allowed for proposal in proposals_of(action)][:1]
        changes = [proposal for action in allowed for proposal in proposals_of(action)]
        return [*proposals_of(KEEP), *changes] if changes else []

    def _choose(self, candidates: Sequence[Candidate]) -> Candidate:
        """The lowest NLL among the changes that beat the tree as it stands, and pass against `keep`."""
        keep = next(candidate for candidate in candidates if candidate.proposal.action is KEEP)
        best_so_far = min(past.winner.nll for past in self.history.decisions if past.winner.nll is not None)
        # A teacher's many rows can vouch for a split that the few validation rows at a leaf cannot confirm.
        may_trail = {SPLIT} if SPLIT.significance(self._settings) < 0 else set()
        better = [
            candidate
            for candidate in candidates
            if (candidate.nll < best_so_far or candidate.proposal.action in may_trail)
            and self._saves_enough(candidate, keep)
            and candidate.beats(keep, candidate.proposal.action.significance(self._settings))
        ]
        if better:
            return min(better, key=lambda candidate: candidate.nll)
        # If more training has made the leaf worse, `keep` wins without its weights.
        return keep if keep.nll <= best_so_far else replace(keep, subtree=None)

    def _saves_enough(self, candidate: Candidate, keep: Candidate) -> bool:
        share = candidate.proposal.action.least_gain(self._settings)
        return not share or keep.nll - candidate.nll >= share * abs(keep.nll)
