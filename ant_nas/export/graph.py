"""A model as one module that torch can trace, from raw inputs to answers."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ant_nas.export.ends import Decoding
from ant_nas.model.lowered.front_end import FrontEnd
from ant_nas.model.lowered.lowering import affine_of
from ant_nas.model.lowered.operations import Affine
from ant_nas.model.mixture import Inference, Mixture
from ant_nas.model.nodes import Branch, Node
from ant_nas.model.packing import packed
from ant_nas.model.tree import Tree


class Graph(nn.Module):
    """Raw pixels [N, C, H, W] or encoded columns [N, F] to class probabilities or the targets' means."""

    center: Tensor | None
    scale: Tensor | None
    floor: Tensor | None

    def __init__(
        self, trees: Sequence[Tree], front_end: FrontEnd, decoding: Decoding | None, inference: Inference
    ) -> None:
        super().__init__()
        self.front_end = front_end
        self._trees = [_exportable(tree) for tree in trees]
        self.trees = nn.ModuleList(self._trees)
        self.inference = inference
        self.knee = decoding.knee if decoding else None
        for name in ("center", "scale", "floor"):
            values = getattr(decoding, name, None)
            self.register_buffer(name, None if values is None else torch.tensor(values, dtype=torch.float32))

    def forward(self, inputs: Tensor) -> Tensor:
        x = self.front_end(inputs)
        answer = torch.stack([self._expectation(tree, x) for tree in self._trees]).mean(0)
        if self.center is None or self.scale is None:
            return answer
        values = answer * self.scale + self.center
        values = values if self.knee is None else self.knee * values.sinh()
        return values if self.floor is None else values.maximum(self.floor)

    def _expectation(self, tree: Tree, x: Tensor) -> Tensor:
        likelihood = tree.likelihood
        if self.inference == "multi":
            return tree(x).expectation(likelihood)
        outputs = likelihood.widen(_follow(tree.root, x), likelihood.spread)
        return Mixture.certain(outputs).expectation(likelihood)


class Deciding(nn.Module):
    """A classifier's graph that also gives each row's class number, by the model's thresholds."""

    thresholds: Tensor

    def __init__(self, graph: nn.Module, thresholds: Sequence[float]) -> None:
        super().__init__()
        self.classifier = graph
        self.register_buffer("thresholds", torch.tensor(thresholds, dtype=torch.float32))

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        probabilities = self.classifier(inputs)
        return probabilities, (probabilities / self.thresholds).argmax(1)


def _exportable(tree: Tree) -> Tree:
    tree = packed(copy.deepcopy(tree))
    for parameter in tree.parameters():
        parameter.data = parameter.data.clone(memory_format=torch.contiguous_format)
    if tree.root.precision == "int8":  # its parts fold their batch norms themselves
        return tree
    for parent in list(tree.modules()):
        for name, child in parent.named_children():
            if type(child) in (nn.BatchNorm1d, nn.BatchNorm2d) and child.track_running_stats:
                setattr(parent, name, _FixedNorm(child))
            elif type(child).__name__ == "BatchNormAct2d":  # timm's, which includes its activation
                setattr(parent, name, nn.Sequential(_FixedNorm(child), child.get_submodule("act")))
    return tree


class _FixedNorm(nn.Module):
    """Batch norm as the scale and shift that it is at inference. torch's own cannot trace an empty batch."""

    scale: Tensor
    shift: Tensor

    def __init__(self, norm: Any) -> None:
        super().__init__()
        affine = affine_of(norm)
        self.register_buffer("scale", affine.factor.detach())
        self.register_buffer("shift", affine.shift.detach())

    def forward(self, x: Tensor) -> Tensor:
        return Affine(self.scale, self.shift)(x)


def _follow(node: Node, x: Tensor) -> Tensor:
    """`Node.route` without Python branches: each side gathers its own rows, which may be none."""
    if not isinstance(node, Branch):
        return node.route(x)[1]
    features, logits = node.decide(x)
    goes_left = logits >= 0
    rows = [side.nonzero().squeeze(1) for side in (goes_left, ~goes_left)]
    left, right = (
        _follow(node.child(turn), features.index_select(0, r)) for turn, r in zip("LR", rows, strict=True)
    )
    outputs = left.new_zeros(x.shape[0], left.shape[1])
    return outputs.index_put((rows[0],), left).index_put((rows[1],), right)
