"""Deepening a leaf: one more transformer, and a new solver."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn.functional import pad

from ant_nas.growth.actions.action import Action, FeatureSampler, LeafContext, inherit
from ant_nas.growth.settings import TreeSettings
from ant_nas.model.architecture import Architecture
from ant_nas.model.modules.part import evaluating
from ant_nas.model.nodes import Leaf, Node, NodePath

_N_ROWS = 2048
"""Least squares needs several rows for each unit of the widest layer."""
_RIDGE = 1e-4
"""This only keeps the system solvable when units are dead or alike."""
_PASS_THROUGH_ACTIVATIONS = ("relu", "gelu", "silu")
"""Those for which f(z) − f(−z) = z."""


class Deepen(Action):
    name = "deepen"

    def propose(self, leaf: LeafContext) -> Mapping[str, Architecture]:
        deepening = leaf.layout.deepening(leaf.site)
        return {"": deepening} if deepening else {}

    def initialise(self, subtree: Node, parent: Leaf, sample: FeatureSampler, settings: TreeSettings) -> None:
        if settings.experimental.inherit:
            inherit(subtree, parent)
        if settings.experimental.continuous_deepening and (features := sample(_N_ROWS)) is not None:
            assert isinstance(subtree, Leaf)
            with evaluating(subtree), evaluating(parent):
                _imitate(subtree, parent, features)

    def edge_lengths(self, levels: int) -> dict[NodePath, int]:
        return {"": levels}


def _imitate(leaf: Leaf, parent: Leaf, features: Tensor) -> None:
    """Make a new leaf answer as its parent does: exactly if its layer has the room, else by least squares.

    A solver that is not linear is left as it is.
    """
    if leaf.solver.spec.name != "linear":
        return
    weight, bias = leaf.solver.parameters()
    answers = parent.solver(features)
    if _can_pass_through(leaf, parent):
        n_outputs = len(bias)
        scale = answers.std().nan_to_num(1).clamp(min=1)
        for new, old in zip(leaf.edge.parameters(), parent.solver.parameters(), strict=True):
            new[: 2 * n_outputs] = torch.cat([old, -old]) / scale
        identity = torch.eye(n_outputs, device=bias.device)
        weight.zero_()[:, : 2 * n_outputs] = scale * torch.cat([identity, -identity], dim=1)
        bias.zero_()
        return
    hidden = pad(leaf.edge(features).flatten(1), (0, 1), value=1.0).cpu().double()
    gram = hidden.T @ hidden + _RIDGE * len(hidden) * torch.eye(hidden.shape[1])
    solution = torch.linalg.solve(gram, hidden.T @ answers.cpu().double())
    weight.copy_(solution[:-1].T)
    bias.copy_(solution[-1])


def _can_pass_through(leaf: Leaf, parent: Leaf) -> bool:
    """Whether the new transformer is one plain layer, with two units to spare for each of the outputs."""
    (layer,) = leaf.transformers
    options = layer.spec.options
    return (
        (layer.spec.name, parent.solver.spec.name) == ("dense", "linear")
        and (options["layers"], options["batch_norm"]) == (1, False)
        and options["activation"] in _PASS_THROUGH_ACTIVATIONS
        and options["width"] >= 2 * leaf.solver.out_shape[0]
    )
