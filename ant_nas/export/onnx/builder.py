"""Writing an ONNX graph one operator at a time."""

from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper
from torch import Tensor

ML = "ai.onnx.ml"
OPSETS = {"": 18, ML: 3}
IR_VERSION = 8
"""The oldest that has these opsets, so that old runtimes load the file."""

Value = str
"""The name of a tensor in the graph."""
Operand = Value | Tensor | np.ndarray | float | list[int]
"""Any but the first becomes a constant: a float of float32, and a list of int64."""


class Builder:
    def __init__(self, scope: str, *, standard_ops: bool = False) -> None:
        self.standard_ops = standard_ops
        """Whether to do without `ML`, which onnxruntime runs faster and OpenVINO not at all."""
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._scope = scope
        self._names: dict[tuple[object, ...], Value] = {}

    def __call__(self, operator: str, *operands: Operand, **attributes: Any) -> Value:
        """Add a node, and give its output."""
        inputs = [self._value(operand) for operand in operands]
        output = f"{self._scope}/{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], output, **attributes))
        return output

    def name_last(self, name: Value) -> None:
        self.nodes[-1].output[0] = name

    def _value(self, operand: Operand) -> Value:
        if isinstance(operand, str):
            return operand
        if isinstance(operand, Tensor):
            array = operand.numpy(force=True)
        elif isinstance(operand, np.ndarray):
            array = operand
        else:
            array = np.array(operand, np.int64 if isinstance(operand, list) else np.float32)
        key = (array.dtype.str, array.shape, array.tobytes())
        if key not in self._names:
            self._names[key] = f"{self._scope}/constant_{len(self.constants)}"
            self.constants.append(numpy_helper.from_array(array, self._names[key]))
        return self._names[key]
