"""A candidate is a small subtree that would replace one leaf."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from ant_nas.model.architecture import Architecture
from ant_nas.model.nodes import Branch, Leaf, Node, Path
from ant_nas.model.part import Part, evaluating
from ant_nas.training.history import Attempt
from ant_nas.training.settings import Action

_INITIAL_SHARPNESS = 2.0
"""The standard deviation of a new router's logits."""


@dataclass(frozen=True)
class Proposal:
    step: int
    path: Path
    action: Action
    architecture: Architecture
    weights: Mapping[str, Tensor] | None = None
    """To start from, if the subtree is a saved one."""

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

    @property
    def attempt(self) -> Attempt:
        nll = None if self.failure else self.nll
        return Attempt(action=self.proposal.action, nll=nll, curve=tuple(self.curve), failure=self.failure)

    def beats(self, other: "Candidate", significance: float) -> bool:
        """Whether the gain on paired validation rows is more than `significance` standard errors."""
        if self.log_probs is None or other.log_probs is None or not significance:
            return self.nll < other.nll
        gains = self.log_probs - other.log_probs
        return len(gains) > 1 and bool(gains.mean() > significance * gains.std() / math.sqrt(len(gains)))


def inherit(subtree: Node, parent: Leaf) -> None:
    """Copy the parent's variance to each new leaf, and its solver to those that see the same features."""
    for leaf in subtree.leaves().values():
        leaf.head.load_state_dict(parent.head.state_dict())
        if not leaf.transformers:
            leaf.solver.load_state_dict(parent.solver.state_dict())


def halve(branch: Branch, features: Tensor) -> None:
    """Start each router at the median of the first principal component of what its last layer sees.

    A router that starts at random stays soft, or sends everything one way. One that does not end in a
    linear layer is left as it is.
    """
    last = _last_layer(branch.router)
    if last is None or last.bias is None or len(features) < 2:
        return
    seen: list[Tensor] = []
    with evaluating(branch), last.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        passed_on, _ = branch.decide(features)
        if not seen or seen[0].ndim != 2:
            return
        direction = torch.pca_lowrank(seen[0].cpu(), q=1, niter=4)[2][:, 0].to(features.device)
        scores = seen[0] @ direction
        gain = _INITIAL_SHARPNESS / scores.std().clamp(min=1e-3)
        last.weight.copy_(gain * direction)
        last.bias.copy_(-gain * scores.median())
    goes_left = scores >= scores.median()
    for child, rows in [(branch.left, goes_left), (branch.right, ~goes_left)]:
        if isinstance(child, Branch):
            halve(child, passed_on[rows])


def _last_layer(router: Part) -> nn.Linear | None:
    layers = [module for module in router.modules() if isinstance(module, nn.Linear)]
    return layers[-1] if layers and layers[-1].out_features == 1 else None
