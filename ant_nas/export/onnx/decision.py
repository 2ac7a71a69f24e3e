"""A second output for a model with thresholds, whose answer is not always the likeliest class."""

from collections.abc import Sequence

import numpy as np
from onnx import ModelProto, TensorProto, helper

from ant_nas.export.description import DECISION
from ant_nas.export.onnx.builder import Builder


def add_decision(model: ModelProto, thresholds: Sequence[float]) -> None:
    graph = model.graph
    op = Builder("decision")
    op("ArgMax", op("Div", graph.output[0].name, np.array(thresholds, np.float32)), axis=1, keepdims=0)
    op.name_last(DECISION)
    graph.node.extend(op.nodes)
    graph.initializer.extend(op.constants)
    graph.output.append(helper.make_tensor_value_info(DECISION, TensorProto.INT64, ["batch"]))
