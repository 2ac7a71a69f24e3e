"""Putting an ONNX file together."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper

from ant_nas.common.lazy import require
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.signals.encoding import SignalEncoding
from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.export.description import DECISION
from ant_nas.export.ends import front_end_of
from ant_nas.export.onnx.builder import Builder
from ant_nas.export.onnx.columns import take_columns
from ant_nas.export.onnx.stacked import can_stack, stacked_model
from ant_nas.export.options import ExportOptions
from ant_nas.export.tracing import as_onnx, trace
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring.evaluation import thresholds_of


def onnx_bytes(
    trees: Sequence[Tree], preprocessing: Preprocessing, options: ExportOptions, description: dict[str, Any]
) -> bytes:
    """Return the file's content. With raw columns for inputs, `description` is changed to say so."""
    takes_columns = options.input == "columns"
    # A date's cycles need it counted from its origin, so columns subtract their origins themselves.
    front_end = front_end_of(preprocessing.inputs, exact=options.exact or takes_columns)
    # torch's exporter knows the FFT, and all else that the front ends of signals need.
    is_plain = not isinstance(preprocessing.inputs, SignalEncoding)
    if is_plain and all(
        can_stack(tree) and (options.inference == "single" or not tree.depth) for tree in trees
    ):
        model = stacked_model(trees, front_end, preprocessing.targets, options, description)
    else:
        require("onnxscript", extra="onnx", purpose="Exporting to ONNX")
        model = as_onnx(trace(trees, front_end, preprocessing.targets, options), description)
    if thresholds := thresholds_of(trees):
        _add_decision(model, thresholds)
    if takes_columns:
        assert isinstance(preprocessing.inputs, TableEncoding)
        description["input"] = take_columns(model, preprocessing.inputs, options)
    return model.SerializeToString()


def _add_decision(model: ModelProto, thresholds: Sequence[float]) -> None:
    """Add a second output, since with thresholds the answer is not always the likeliest class."""
    graph = model.graph
    op = Builder("decision")
    op("ArgMax", op("Div", graph.output[0].name, np.array(thresholds, np.float32)), axis=1, keepdims=0)
    op.name_last(DECISION)
    graph.node.extend(op.nodes)
    graph.initializer.extend(op.constants)
    graph.output.append(helper.make_tensor_value_info(DECISION, TensorProto.INT64, ["batch"]))
