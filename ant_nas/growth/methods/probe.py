"""Linear probes: the solvers on a pretrained network's features are solved for, and not trained."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import torch
from torch import Tensor, nn

from ant_nas.common.budget import Budget
from ant_nas.data.rows import Rows
from ant_nas.model.exits import is_exit
from ant_nas.model.likelihoods import Categorical
from ant_nas.model.modules.part import evaluating
from ant_nas.model.nodes import Branch, Leaf, Node
from ant_nas.model.tree import Tree
from ant_nas.training.linear import solve_with_best_penalty

_MAX_FEATURES = 4_096
"""No usual backbone has more channels. A solver of a whole map would not fit into memory this way."""
_MAX_ROWS = 20_000
"""This bounds the solver's time and memory. The refinement sees the other rows."""
_LEAST_SECONDS = 5
"""However late it is, a probe may take so long. That is enough for thousands of rows that are cached."""
_SOFTENING = 0.3
"""On flowers, a brief fine-tuning gained nothing from the probe as it was, and 3 points from this share."""


def can_probe(subtree: Node) -> bool:
    """Tell whether a subtree has new stages, linear solvers, and no router that needs training."""
    nodes = [node for _, node in subtree.walk()]
    return (
        any(node.transformers for node in nodes)
        and all(is_exit(node) for node in nodes if isinstance(node, Branch))
        and all(_solvable_layer(leaf) for leaf in subtree.leaves().values())
    )


def probe(subtree: Node, rows: Rows, features_of: Callable[[Tensor], Tensor], budget: Budget) -> None:
    """Fit every solver to as many rows as the time allows. `features_of` gives the subtree's inputs."""
    rows = rows.take(torch.randperm(len(rows))[:_MAX_ROWS])
    layers = [layer for leaf in subtree.leaves().values() if (layer := _solvable_layer(leaf))]
    seen: dict[nn.Linear, list[Tensor]] = {layer: [] for layer in layers}
    n_seen = 0
    budget = budget.then(max(_LEAST_SECONDS, budget.left))
    with evaluating(subtree), ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(partial(_record, seen[layer])))
        for chunk in rows.chunks():
            subtree(features_of(rows.x(chunk)))
            n_seen += len(chunk)
            if budget.left < 0:
                break

    rows = rows.take(torch.arange(n_seen)).to(torch.device("cpu"), rows.inputs)
    with torch.no_grad():
        for layer, features in seen.items():
            weight, bias = solve_with_best_penalty(torch.cat(features), rows, layer.out_features)
            layer.weight.copy_(weight)
            layer.bias.copy_(bias)


@torch.no_grad()
def soften(tree: Tree) -> None:
    """Scale a probe's logits down, which changes no class and which a calibration undoes.

    A probe is sure of all the rows that it was fitted to, so their gradients would not move the stages.
    """
    if isinstance(tree.likelihood, Categorical) and can_probe(tree.root):
        for leaf in tree.leaves().values():
            for parameter in leaf.solver.parameters():
                parameter.mul_(_SOFTENING)


def _record(features: list[Tensor], _: nn.Module, inputs: tuple[Tensor, ...]) -> None:
    features.append(inputs[0].float().cpu())


def _solvable_layer(leaf: Leaf) -> nn.Linear | None:
    """Return a solver's layer, if it has no other and is narrow enough to be solved for."""
    layer = leaf.solver.last_linear if leaf.solver.spec.name in ("gap", "linear") else None
    return layer if layer and layer.in_features <= _MAX_FEATURES else None
