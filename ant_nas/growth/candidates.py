"""A candidate is a small subtree that would replace one leaf."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from torch import Tensor

from ant_nas.data.splits import INDEPENDENT, Splitter
from ant_nas.growth.actions.action import Action
from ant_nas.growth.history import CandidateRecord, candidate_name
from ant_nas.model.architecture import Architecture
from ant_nas.model.nodes import Node, NodePath
from ant_nas.predictor.scoring.jackknife import jackknife


@dataclass(frozen=True)
class Proposal:
    step: int
    path: NodePath
    action: Action
    architecture: Architecture
    weights: Mapping[str, Tensor] | None = None
    """To start from, if the subtree is a saved one."""
    variant: str = ""
    """Tells apart the proposals that one action makes in a step."""

    @property
    def name(self) -> str:
        return candidate_name(self.action.name, self.variant)

    @property
    def leaf(self) -> int:
        """The leaf's number: the root is 1, and the children of n are 2n and 2n + 1."""
        return int("1" + self.path.replace("L", "0").replace("R", "1"), 2)


@dataclass(frozen=True)
class Candidate:
    """A proposal after its training. One that failed has only a `failure`."""

    proposal: Proposal
    subtree: Node | None = None
    nll: float = math.inf
    """The whole tree's validation NLL with the subtree in place."""
    log_probs: Tensor | None = None
    """The terms of that NLL for the rows that reach the leaf."""
    curve: list[tuple[int, float]] = field(default_factory=list)
    failure: str | None = None
    splitter: Splitter = INDEPENDENT
    """It has the groups and the times of the rows in `log_probs`."""

    @property
    def record(self) -> CandidateRecord:
        nll = None if self.failure else self.nll
        return CandidateRecord(
            action=self.proposal.action.name,
            variant=self.proposal.variant,
            nll=nll,
            curve=tuple(self.curve),
            failure=self.failure,
        )

    def beats(self, other: "Candidate", significance: float) -> bool:
        """Whether the gain on paired validation rows is more than `significance` standard errors."""
        if self.log_probs is None or other.log_probs is None or not significance:
            return self.nll < other.nll
        gains = self.log_probs - other.log_probs
        return len(gains) > 1 and gains.mean().item() > significance * _standard_error(gains, self.splitter)


def _standard_error(gains: Tensor, splitter: Splitter) -> float:
    """Return that of the mean gain, over whole groups or blocks of time if the rows have several."""
    of_rows = gains.std().item() / math.sqrt(len(gains))
    if splitter.are_independent:
        return of_rows
    values = gains.cpu().double().numpy()
    of_parts = jackknife(lambda kept: values[kept].mean(), len(values), splitter).standard_error
    # A few groups can agree by luck, but they never say more than so many independent rows would.
    return max(of_rows, of_parts) if math.isfinite(of_parts) else of_rows
