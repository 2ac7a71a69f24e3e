"""The record of how a tree came to be."""

import itertools

from ant_nas.common.schema import Schema
from ant_nas.model.architecture import Architecture
from ant_nas.model.nodes import Path
from ant_nas.training.settings import Action

Curve = tuple[tuple[int, float], ...]
"""The step and the validation NLL of each check."""


class Attempt(Schema):
    action: Action
    nll: float | None
    curve: Curve = ()
    failure: str | None = None


class Decision(Schema):
    step: int
    path: Path
    attempts: tuple[Attempt, ...]
    chosen: Action
    levels: int = 1
    """How many routers or transformers it put on each path."""

    @property
    def new_leaves(self) -> list[Path]:
        """The leaves that stand where the one at `path` stood."""
        n_turns = self.levels if self.chosen == "split" else 0
        return [self.path + "".join(turns) for turns in itertools.product("LR", repeat=n_turns)]

    @property
    def winner(self) -> Attempt:
        return next(attempt for attempt in self.attempts if attempt.action == self.chosen)


class Refinement(Schema):
    curve: Curve
    pruned: tuple[Path, ...] = ()
    """Each path is as it was at the moment of its cut."""
    n_steps: int
    n_planned_steps: int


class History(Schema):
    decisions: tuple[Decision, ...] = ()
    queue: tuple[Path, ...] = ("",)
    """The leaves that growth has yet to visit."""
    refinements: tuple[Refinement, ...] = ()
    origin: Architecture | None = None
    """The saved tree that growth went on from."""
