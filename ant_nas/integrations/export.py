"""Models as ONNX graphs and `torch.export` programs, which run without ant-nas."""

import copy
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ant_nas.common.errors import InputError
from ant_nas.common.files import replacing, write_json
from ant_nas.common.lazy import require
from ant_nas.data.image_encoding import ImageEncoding
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.targets import Quantities
from ant_nas.model.mixture import Inference, Mixture
from ant_nas.model.nodes import Branch, Node
from ant_nas.model.tree import Tree

FORMAT = 1


def export(trees: Sequence[Tree], preprocessing: Preprocessing, path: Path, inference: Inference) -> Path:
    """Write the graph, and beside it the JSON file that says how to feed and read it. Return that file."""
    suffix = path.suffix.lower()
    if suffix not in (".onnx", ".pt2"):
        raise InputError(f"{path}: the name must end in .onnx for ONNX, or in .pt2 for torch.export.")
    if suffix == ".onnx":
        require("onnxscript", extra="onnx", purpose="Exporting to ONNX")
    card = _describe(preprocessing, inference)
    graph = _Graph(trees, preprocessing, inference).eval().requires_grad_(False)
    example = torch.zeros(3, *preprocessing.inputs.shape)
    with _quiet_torch(), replacing(path) as draft:
        program = torch.export.export(graph, (example,), dynamic_shapes=[{0: torch.export.Dim("batch")}])
        if suffix == ".pt2":
            with draft.open("wb") as file:
                torch.export.save(program, file)
        else:
            draft.write_bytes(_as_onnx(program, card))
    write_json(card_path := path.with_name(f"{path.name}.json"), card)
    return card_path


def _as_onnx(program: torch.export.ExportedProgram, card: dict[str, Any]) -> bytes:
    from ant_nas.integrations.onnx_branches import skip_empty_sides

    names: dict[str, Any] = {f"{end}_names": [card[end]["name"]] for end in ("input", "output")}
    exported = torch.onnx.export(program, dynamic_shapes=[{0: "batch"}], verbose=False, **names)
    assert exported is not None
    model = exported.model_proto
    for node in model.graph.node:
        node.ClearField("metadata_props")  # stack traces, with the paths of this machine
    skip_empty_sides(model.graph)
    return model.SerializeToString()


class _Graph(nn.Module):
    """Raw pixels [N, C, H, W] or encoded columns [N, F] to class probabilities or the targets' means."""

    center: Tensor | None
    scale: Tensor | None

    def __init__(self, trees: Sequence[Tree], preprocessing: Preprocessing, inference: Inference) -> None:
        super().__init__()
        self.normaliser = preprocessing.inputs.normaliser()
        self._trees = [_exportable(tree) for tree in trees]
        self.trees, self.inference = nn.ModuleList(self._trees), inference
        for name in ("center", "scale"):
            values = getattr(preprocessing.targets, name, None)
            self.register_buffer(name, None if values is None else torch.tensor(values, dtype=torch.float32))

    def forward(self, inputs: Tensor) -> Tensor:
        x = self.normaliser(inputs.permute(0, 2, 3, 1) if inputs.ndim == 4 else inputs)
        answer = torch.stack([self._expectation(tree, x) for tree in self._trees]).mean(0)
        return answer if self.center is None or self.scale is None else answer * self.scale + self.center

    def _expectation(self, tree: Tree, x: Tensor) -> Tensor:
        likelihood = tree.likelihood
        if self.inference == "multi":
            return tree(x).expectation(likelihood)
        outputs = likelihood.widen(_follow(tree.root, x), likelihood.spread)
        return Mixture.certain(outputs).expectation(likelihood)


def _exportable(tree: Tree) -> Tree:
    tree = copy.deepcopy(tree)
    for parameter in tree.parameters():
        parameter.data = parameter.data.clone(memory_format=torch.contiguous_format)
    for parent in list(tree.modules()):
        for name, child in parent.named_children():
            if type(child) in (nn.BatchNorm1d, nn.BatchNorm2d) and child.track_running_stats:
                setattr(parent, name, _FixedNorm(child))
    return tree


class _FixedNorm(nn.Module):
    """Batch norm as the scale and shift that it is at inference. torch's own cannot trace an empty batch."""

    scale: Tensor
    shift: Tensor

    def __init__(self, norm: Any) -> None:
        super().__init__()
        weight, bias = (norm.weight.detach(), norm.bias.detach()) if norm.affine else (1, 0)
        scale = weight * (norm.running_var + norm.eps).rsqrt()
        self.register_buffer("scale", scale)
        self.register_buffer("shift", bias - scale * norm.running_mean)

    def forward(self, x: Tensor) -> Tensor:
        shape = [-1] + [1] * (x.ndim - 2)
        return x * self.scale.view(shape) + self.shift.view(shape)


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


def _describe(preprocessing: Preprocessing, inference: Inference) -> dict[str, Any]:
    inputs, targets = preprocessing.inputs, preprocessing.targets
    feed: dict[str, Any] = {
        "name": "input",
        "dtype": "float32",
        "shape": ["batch", *inputs.shape],
        "kind": inputs.kind,
    }
    if isinstance(inputs, ImageEncoding):
        feed |= {"black": inputs.black, "white": inputs.white}
    else:
        feed |= {
            "columns": [column.model_dump(mode="json") for column in inputs.columns],
            "features": inputs.features,
        }
    answer: dict[str, Any]
    if isinstance(targets, Quantities):
        answer = {"name": "means", "shape": ["batch", len(targets.columns)], "targets": targets.columns}
    else:
        answer = {"name": "probabilities", "shape": ["batch", len(targets.labels)], "labels": targets.labels}
    return {"format": FORMAT, "task": targets.task, "inference": inference, "input": feed, "output": answer}


@contextmanager
def _quiet_torch() -> Iterator[None]:
    """The exporters warn about their own internals, which users can do nothing about."""
    loggers = {
        logger: logger.level for logger in map(logging.getLogger, ("torch.onnx", "onnxscript", "onnx_ir"))
    }
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, level in loggers.items():
            logger.setLevel(level)
