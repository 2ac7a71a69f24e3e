"""The record of how a tree came to be."""

from ant_nas.common.schema import Schema
from ant_nas.model.architecture import Architecture
from ant_nas.model.nodes import NodePath
from ant_nas.training.refining.refinement import Curve, Refinement


def candidate_name(action: str, variant: str) -> str:
    """Unique within a step."""
    return f"{action}-{variant}" if variant else action


class CandidateRecord(Schema):
    action: str
    variant: str = ""
    nll: float | None
    curve: Curve = ()
    failure: str | None = None

    @property
    def name(self) -> str:
        return candidate_name(self.action, self.variant)


class Decision(Schema):
    step: int
    path: NodePath
    attempts: tuple[CandidateRecord, ...]
    chosen: str
    """The winner's action."""
    variant: str = ""
    levels: int = 1
    """How many routers or transformers it put on each path."""

    @property
    def winner(self) -> CandidateRecord:
        return next(
            each for each in self.attempts if (each.action, each.variant) == (self.chosen, self.variant)
        )

    def missed_its_margin(self, attempt: CandidateRecord) -> bool:
        """Tell whether a candidate lost with a lower NLL, since its lead was within a margin."""
        return attempt.nll is not None and self.winner.nll is not None and attempt.nll < self.winner.nll


class History(Schema):
    decisions: tuple[Decision, ...] = ()
    queue: tuple[NodePath, ...] = ("",)
    """The leaves that growth has yet to visit."""
    refinements: tuple[Refinement, ...] = ()
    origin: Architecture | None = None
    """The saved tree that growth went on from."""
