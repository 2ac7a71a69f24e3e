"""Exports that torch traces. They take any module, but have operators of their own for every node."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import torch

from ant_nas.data.targets import Classes, Quantities
from ant_nas.export.ends import Decoding
from ant_nas.export.graph import Deciding, Graph
from ant_nas.export.options import ExportOptions
from ant_nas.model.lowered.front_end import FrontEnd
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring.predictions import Thresholds

if TYPE_CHECKING:
    from onnx import ModelProto

_OPSET = 20
"""It is pinned so that a newer torch does not call for a newer runtime. This is the first with Gelu, whose
parts onnxruntime does not fuse, and runs 5% slower."""


def trace(
    trees: Sequence[Tree],
    front_end: FrontEnd,
    targets: Classes | Quantities,
    options: ExportOptions,
    thresholds: Thresholds = None,
) -> torch.export.ExportedProgram:
    """With `thresholds`, the program returns the class numbers after the probabilities."""
    decoding = Decoding.of(targets, exact=options.exact) if isinstance(targets, Quantities) else None
    graph: torch.nn.Module = Graph(trees, front_end, decoding, options.inference)
    graph = Deciding(graph, thresholds) if thresholds else graph
    graph.eval().requires_grad_(False)
    example = torch.zeros(3, *front_end.in_shape)
    with quiet_torch():
        return torch.export.export(graph, (example,), dynamic_shapes=[{0: torch.export.Dim("batch")}])


def as_onnx(program: torch.export.ExportedProgram, description: dict[str, Any]) -> "ModelProto":
    from ant_nas.export.onnx.branches import skip_empty_sides

    names: dict[str, Any] = {f"{end}_names": [description[end]["name"]] for end in ("input", "output")}
    with quiet_torch():
        exported = torch.onnx.export(
            program, dynamic_shapes=[{0: "batch"}], opset_version=_OPSET, verbose=False, **names
        )
    assert exported is not None
    model = exported.model_proto
    for node in model.graph.node:
        node.ClearField("metadata_props")  # stack traces, with the paths of the exporting machine
    skip_empty_sides(model.graph)
    return model


@contextmanager
def quiet_torch() -> Iterator[None]:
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
