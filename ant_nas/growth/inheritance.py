"""A new tree that starts from a finished one's weights, widened without changing what they compute.

As in Net2Net (Chen et al. 2016), a wider layer keeps the old units. Its new ones start at random, and the old
units of the next layer give them no weight until training does.
"""

import copy

import torch
from torch import Tensor, nn

from ant_nas.data.dataset import Dataset
from ant_nas.growth.layouts.chain import Layout
from ant_nas.model.architecture import Architecture
from ant_nas.model.modules.embeddings import Ramps, Waves
from ant_nas.model.modules.lookup import LookupLayer
from ant_nas.model.modules.part import Part
from ant_nas.model.nodes import Leaf
from ant_nas.model.torch_state import derive, seeded
from ant_nas.model.tree import Tree

_N_ROWS = 16
"""Weights in the wrong places change nearly every row's outputs, so a few rows are enough to check on."""
_TOLERANCE = 1e-3
"""Sums in another order differ by far less than this, and misplaced weights by far more."""


@torch.no_grad()
def inherited(parent: Tree, layout: Layout, data: Dataset, seed: int) -> Tree | None:
    """Return a root for `layout` with as much of the parent as fits it exactly, or None if nothing does.

    That is the transformers above the parent's first router, up to one that would have to be narrower or of
    another kind, and a lone leaf's solver. Routers are left to growth: under a higher cap other splits pay.
    """
    with seeded(derive(seed, "inheritance")):
        tree = layout.signature.new_tree(_root_for(parent, layout)).eval()
    layout.trunk.initialise(tree.root)
    old_parts = parent.eval().root.transformers
    new_parts = tree.root.transformers
    if isinstance(parent.root, Leaf) and len(old_parts) == len(new_parts):
        old_parts.append(parent.root.solver)
        new_parts.append(tree.root.own_part)

    rows = data.train.thinned(_N_ROWS)
    old_features = new_features = rows.x(torch.arange(len(rows), device=rows.device)).cpu()
    n_inherited = 0
    for old, new in zip(old_parts, new_parts, strict=False):
        widened = copy.deepcopy(new)
        if old.spec.name != new.spec.name or not _copy_weights(old, widened):
            break
        old_features = old.module(old_features)
        new_features = widened.module(new_features)
        # A user's module may use its weights in any way, so the outputs have the last word.
        if not _begins_with(new_features, old_features):
            break
        new.load_state_dict(widened.state_dict())
        n_inherited += 1
        if isinstance(parent.root, Leaf) and old is parent.root.solver:
            tree.leaves()[""].head.load_state_dict(parent.root.head.state_dict())
    return tree if n_inherited else None


def _root_for(parent: Tree, layout: Layout) -> Architecture:
    """Return the layout's root, lengthened to the parent's transformers if the caps admit that."""
    root = layout.root()
    longer = layout.leaf(*layout.chain().edge[: len(parent.root.transformers)])
    if len(longer.edge) > len(root.edge) and layout.limits.admits(layout.build(longer), layout.top):
        return longer
    return root


def _copy_weights(old: Part, new: Part) -> bool:
    """Put each of the old part's tensors into the first units of the new one's. Say whether all fitted."""
    old_layers = _layers(old)
    new_layers = _layers(new)
    embedding = next((layer for layer in new_layers if isinstance(layer, Ramps | Waves)), None)
    if embedding and len(old_layers) < len(new_layers):  # The parent was too narrow to have curves.
        new_layers.remove(embedding)
    lookup = next((layer for layer in new_layers if isinstance(layer, LookupLayer)), None)
    n_rows = len(lookup.features) if lookup else 0
    if list(map(type, old_layers)) != list(map(type, new_layers)):
        return False
    for old_layer, new_layer in zip(old_layers, new_layers, strict=True):
        old_tensors = _tensors(old_layer)
        new_tensors = _tensors(new_layer)
        if old_tensors.keys() != new_tensors.keys():
            return False
        pairs = {name: [(tensor, new_tensors[name])] for name, tensor in old_tensors.items()}
        if isinstance(new_layer, nn.Linear | nn.Conv2d):
            new_layer.weight[: len(old_tensors["weight"])] = 0
        elif isinstance(new_layer, Waves):
            new_layer.mix[..., : old_tensors["mix"].shape[-1]] = 0
        if embedding and isinstance(new_layer, nn.Linear):
            blocks = (_by_feature(each["weight"], embedding, n_rows) for each in (old_tensors, new_tensors))
            pairs["weight"] = list(zip(*blocks, strict=True))
            embedding = None
        if not all(_copy_into_corner(*pair) for each in pairs.values() for pair in each):
            return False
    return True


def _by_feature(weight: Tensor, embedding: Ramps | Waves, n_rows: int) -> list[Tensor]:
    """View the weights that follow an embedding so that more curves of a feature only lengthen an axis.

    The last `n_rows` columns are a lookup's table.
    """
    weight, table = weight.tensor_split([weight.shape[1] - n_rows], dim=1)
    n_features = len(embedding.mix)
    if isinstance(embedding, Ramps):
        return [table, weight.unflatten(1, (n_features, -1))]
    n_curves = weight.shape[1] // n_features - 1
    return [table, weight[:, :n_features], weight[:, n_features:].unflatten(1, (n_features, n_curves))]


def _copy_into_corner(old: Tensor, new: Tensor) -> bool:
    if old.ndim != new.ndim or any(a > b for a, b in zip(old.shape, new.shape, strict=True)):
        return False
    new[tuple(map(slice, old.shape))] = old
    return True


def _begins_with(new: Tensor, old: Tensor) -> bool:
    kept = new[:, : old.shape[1]]
    return kept.shape == old.shape and torch.allclose(kept, old, rtol=_TOLERANCE, atol=_TOLERANCE)


def _layers(part: Part) -> list[nn.Module]:
    return [module for module in part.modules() if _tensors(module)]


def _tensors(layer: nn.Module) -> dict[str, Tensor]:
    return dict([*layer.named_parameters(recurse=False), *layer.named_buffers(recurse=False)])
