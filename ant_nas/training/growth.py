"""Growth as a state machine: propose the candidates for a leaf, evaluate each, commit the winner."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ant_nas.common.errors import SearchError
from ant_nas.data.dataset import Dataset
from ant_nas.model.architecture import Architecture
from ant_nas.model.costs import Cost
from ant_nas.model.nodes import Path
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring import likelihood_for
from ant_nas.training.blueprint import Blueprint
from ant_nas.training.budget import Schedule
from ant_nas.training.candidates import Candidate, Proposal
from ant_nas.training.history import Decision, History
from ant_nas.training.leaf_view import LeafView
from ant_nas.training.loop import Watcher, place
from ant_nas.training.origin import load_origin
from ant_nas.training.seeding import seeded
from ant_nas.training.settings import Action, TreeSettings
from ant_nas.training.workshop import Workshop


class Growth:
    """`tree` and `history` are the whole state: a new machine given both goes on in the same way.

    The tree starts as a bare solver. Step 0 has one proposal, which trains the root or a whole saved
    tree; each later step takes the next leaf, breadth-first. The steps of a fixed tree have one proposal too.
    """

    tree: Tree
    history: History

    def __init__(
        self,
        settings: TreeSettings,
        data: Dataset,
        seed: int,
        effort: float = 1.0,
        state: tuple[Tree, History] | None = None,
    ) -> None:
        self._settings, self._data, self._seed = settings, data, seed
        self._schedule = Schedule.for_growth(settings, len(data.train), effort)
        shape, likelihood = data.preprocessing.inputs.shape, likelihood_for(data.preprocessing)
        self._blueprint = Blueprint(settings, shape, likelihood)
        if state is None:
            with seeded(seed):
                state = (
                    Tree(shape, self._blueprint.bare_leaf().build(shape, likelihood), likelihood),
                    History(),
                )
        self.tree, self.history = state
        place(self.tree.eval(), data.train.device)
        self._workshop: Workshop | None = None

    def propose(self) -> list[Proposal]:
        """The candidates for the next leaf that has any besides `keep`. None are left when growth is over."""
        step = len(self.history.decisions)
        if step == 0:
            if origin := load_origin(self._settings, self._data.preprocessing):
                return [Proposal(0, "", "keep", Architecture.of(origin.root), origin.root.state_dict())]
            root = self._blueprint.root()
            return [Proposal(0, "", "deepen" if root.edge else "keep", root)]
        while self.history.queue:
            path = self.history.queue[0]
            if options := self._options(path):
                return [
                    Proposal(step, path, action, architecture) for action, architecture in options.items()
                ]
            self.history = self.history.model_copy(update={"queue": self.history.queue[1:]})
        return []

    def evaluate(
        self, proposal: Proposal, watcher: Watcher | None = None, deadline: float = math.inf
    ) -> Candidate:
        """Train one candidate and score the whole tree with it. The tree itself does not change."""
        if self._workshop is None:
            self._workshop = Workshop(self.tree, self._data, self._settings, self._schedule, self._seed)
        return self._workshop.evaluate(proposal, watcher or Watcher(), deadline)

    def commit(self, candidates: Sequence[Candidate]) -> Decision:
        """Put the best of a leaf's candidates into the tree."""
        step, path = candidates[0].proposal.step, candidates[0].proposal.path
        is_forced = len(candidates) == 1
        winner = candidates[0] if is_forced else self._choose(candidates)
        action = winner.proposal.action
        if winner.subtree is not None:
            self.tree.graft(path, winner.subtree)
        elif is_forced:
            raise SearchError(winner.failure)
        attempts = tuple(candidate.attempt for candidate in candidates)
        levels = max(1, winner.proposal.architecture.depth, len(winner.proposal.architecture.edge))
        decision = Decision(step=step, path=path, attempts=attempts, chosen=action, levels=levels)
        reopened = decision.new_leaves if action != "keep" else []
        self.history = History(
            decisions=(*self.history.decisions, decision),
            queue=(*self.history.queue[1:], *reopened)
            if step
            else tuple(sorted(self.tree.leaves(), key=len)),
            origin=winner.proposal.architecture if winner.proposal.weights else self.history.origin,
        )
        self._workshop = None
        return decision

    def stop(self) -> None:
        """Keep every leaf that has not been visited."""
        self.history = self.history.model_copy(update={"queue": ()})

    def _options(self, path: Path) -> dict[Action, Architecture]:
        changes = self._changes(path)
        if not self._settings.growth.fixed:
            return {"keep": self._blueprint.bare_leaf(), **changes} if changes else {}
        due: Action = "deepen" if "deepen" in changes and not self.tree.node(path).transformers else "split"
        return {due: changes[due]} if due in changes else {}

    def _changes(self, path: Path) -> dict[Action, Architecture]:
        growth, leaf, above = self._settings.growth, self.tree.leaves()[path], self.tree.branches_above(path)
        shape = leaf.solver.in_shape
        spent = Cost.total(
            [*(branch.own_cost for branch in above), *(part.cost for part in leaf.transformers)]
        )
        changes: dict[Action, Architecture | None] = {}
        if "split" in growth.actions and (levels := self._levels(path)):
            changes["split"] = self._blueprint.split(shape, spent, levels)
        if "deepen" in growth.actions:
            index = sum(len(node.transformers) for node in [*above, leaf])
            changes["deepen"] = self._blueprint.deepening(shape, index, spent, len(path))
        return {action: architecture for action, architecture in changes.items() if architecture}

    def _levels(self, path: Path) -> int:
        """How many levels of routers the limits and the rows allow a split of this leaf."""
        growth = self._settings.growth
        if len(path) >= growth.max_depth or len(self.tree.leaves()) >= growth.max_leaves:
            return 0
        levels = self._blueprint.n_levels if self._blueprint.takes_long_steps and not path else 1
        n_rows, needed = len(self._data.train), self._settings.experimental.min_rows_to_split
        if growth.fixed or not needed:
            return levels
        if path:
            sample = self._data.train.thinned(1024)
            n_rows = int(n_rows * LeafView(self.tree, path, sample, "single", max_bytes=0).share)
        return min(levels, (n_rows // needed).bit_length())

    def _choose(self, candidates: Sequence[Candidate]) -> Candidate:
        """The lowest NLL among `keep` and the changes that beat both it and the tree as it stands."""
        keep = next(c for c in candidates if c.proposal.action == "keep")
        standing = min(d.winner.nll for d in self.history.decisions if d.winner.nll is not None)
        margins = {"split": self._settings.experimental.split_significance}
        better = [
            c for c in candidates if c.nll < standing and c.beats(keep, margins.get(c.proposal.action, 0))
        ]
        if better:
            return min(better, key=lambda candidate: candidate.nll)
        return keep if keep.nll <= standing else replace(keep, subtree=None)
