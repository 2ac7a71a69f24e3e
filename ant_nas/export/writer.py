"""Models as ONNX graphs and `torch.export` programs, which run without ant-nas."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from ant_nas.common.errors import InputError
from ant_nas.common.files import refuse_to_replace, replacing, write_json
from ant_nas.common.lazy import require
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.export.description import describe, is_description
from ant_nas.export.graph import Graph
from ant_nas.model.mixture import Inference
from ant_nas.model.tree import Tree


def export(trees: Sequence[Tree], preprocessing: Preprocessing, path: Path, inference: Inference) -> Path:
    """Write the graph, and beside it the JSON file that says how to feed and read it. Return that file."""
    suffix = path.suffix.lower()
    if suffix not in (".onnx", ".pt2"):
        raise InputError(f"{path}: the name must end in .onnx for ONNX, or in .pt2 for torch.export.")
    if suffix == ".onnx":
        require("onnxscript", extra="onnx", purpose="Exporting to ONNX")
    description_path = path.with_name(f"{path.name}.json")
    refuse_to_replace(description_path, "export under another name", is_own=is_description)
    description = describe(preprocessing, inference)
    graph = Graph(trees, preprocessing, inference).eval().requires_grad_(False)
    example = torch.zeros(3, *preprocessing.inputs.shape)
    with _quiet_torch(), replacing(path) as draft:
        program = torch.export.export(graph, (example,), dynamic_shapes=[{0: torch.export.Dim("batch")}])
        if suffix == ".pt2":
            with draft.open("wb") as file:
                torch.export.save(program, file)
        else:
            draft.write_bytes(_as_onnx(program, description))
    write_json(description_path, description)
    return description_path


def _as_onnx(program: torch.export.ExportedProgram, description: dict[str, Any]) -> bytes:
    from ant_nas.export.onnx_branches import skip_empty_sides

    names: dict[str, Any] = {f"{end}_names": [description[end]["name"]] for end in ("input", "output")}
    exported = torch.onnx.export(program, dynamic_shapes=[{0: "batch"}], verbose=False, **names)
    assert exported is not None
    model = exported.model_proto
    for node in model.graph.node:
        node.ClearField("metadata_props")  # stack traces, with the paths of this machine
    skip_empty_sides(model.graph)
    return model.SerializeToString()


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
