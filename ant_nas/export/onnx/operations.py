"""Each operation as ONNX operators."""

import math
from dataclasses import dataclass

from onnx import TensorProto
from torch import Tensor

from ant_nas.export.onnx.builder import ML, Builder, Operand, Value
from ant_nas.model.lowered import operations as ops
from ant_nas.model.lowered.fixed_point import Round, Tabulated
from ant_nas.model.lowered.program import Kernel
from ant_nas.model.quantisation import LEVELS, ROUNDING_SHIFT, SMALLEST_RANGE
from ant_nas.model.terms import Form

FOR_ONE_STEP = (ops.Convolution, ops.Depthwise, ops.Affine, ops.Ramps, ops.Waves, ops.Lookup, ops.Terms)
"""These cannot take each row's constants from another step."""


@dataclass(frozen=True)
class KernelWriter:
    op: Builder
    kernel: Kernel
    steps: Value | None = None
    """Which of the kernel's steps each row takes, [N, 1]. If None, all take the first."""

    def write(self, x: Value, n_operations: int | None = None) -> Value:
        kept = x
        for operation, shape in zip(self.kernel.operations[:n_operations], self.kernel.shapes, strict=False):
            if isinstance(operation, ops.Product) and operation.rounds_input:
                x = rounded(self.op, x, len(shape))
            if isinstance(operation, ops.Lookup):
                kept = self._looked_up(operation, x)
                x = x if operation.numbers is None else self.op("Gather", x, operation.numbers[0], axis=1)
            elif isinstance(operation, ops.Keep):
                kept = x
            elif isinstance(operation, ops.Add):
                x = self.op("Add", x, kept)
            else:
                x = self._operation(operation, x, len(shape))
        return x

    def _own(self, stacked: Tensor) -> Operand:
        """Each row's vector of constants."""
        return (
            stacked[0] if self.steps is None else self.op("Flatten", self.op("Gather", stacked, self.steps))
        )

    def _operation(self, operation: ops.Operation, x: Value, rank: int) -> Value:
        op = self.op
        match operation:
            case ops.Dense(weight=weight, bias=bias):
                if self.steps is None:
                    return op("Gemm", x, weight[0], bias[0], transB=1)
                weights, biases = (op("Gather", each, self.steps) for each in (weight.mT, bias.unsqueeze(1)))
                return op("Flatten", op("Add", op("MatMul", op("Unsqueeze", x, [1, 2]), weights), biases))
            case ops.Convolution(weight=weight, bias=bias, stride=stride, padding=padding):
                return op("Conv", x, weight[0], bias[0], strides=stride, pads=2 * padding)
            case ops.Depthwise(weight=weight, bias=bias, stride=stride, padding=padding):
                return op("Conv", x, weight[0], bias[0], strides=stride, pads=2 * padding, group=len(bias[0]))
            case ops.Affine(factor, shift):
                shape = [-1] + [1] * (rank - 1)
                return op("Add", op("Mul", x, factor.view(shape)), shift.view(shape))
            case ops.Standardise(center, scale, None):
                shape = [-1] + [1] * (rank - 1)
                centred = op("Sub", x, center.view(shape))
                return centred if (scale == 1).all() else op("Div", centred, scale.view(shape))
            case ops.Standardise(center, scale, float(limit)):
                factors = 1 / (limit * scale[0])
                if op.standard_ops:
                    z = op("Where", op("IsNaN", x), 0.0, op("Mul", op("Sub", x, center[0]), factors))
                else:
                    z = op("Scaler", x, domain=ML, offset=center[0].tolist(), scale=factors.tolist())
                    z = op("Imputer", z, domain=ML, replaced_value_float=math.nan, imputed_value_floats=[0.0])
                # sin(atan z) is z / √(1 + z²), and never overflows.
                return op("Mul", op("Sin", op("Atan", z)), limit)
            case ops.Impute(center):
                return op("Clip", op("Where", op("IsNaN", x), center[0], x), -operation.FAR, operation.FAR)
            case ops.Activation("silu"):
                return op("Mul", x, op("Sigmoid", x))
            case ops.Activation("gelu"):
                return op("Mul", op("Mul", x, op("Add", op("Erf", op("Div", x, 2**0.5)), 1.0)), 0.5)
            case ops.Activation(function):
                return op(function.capitalize(), x)
            case Round(exponent, levels, half):
                steps = op("Floor", op("Add", op("Mul", x, 2.0**-exponent), half))
                return op("Mul", op("Clip", steps, -levels - 1.0, float(levels)), 2.0**exponent)
            case Tabulated():
                entries = op("Add", op("Mul", op("Abs", x), 2.0**-operation.SPACING), 0.5)
                entries = op("Cast", op("Min", entries, operation.N_ENTRIES - 1.0), to=TensorProto.INT64)
                return op("Sub", op("Relu", x), op("Gather", operation.table * 2.0**operation.UNIT, entries))
            case ops.Pool(mode, window, stride):
                return op(
                    "MaxPool" if mode == "max" else "AveragePool", x, kernel_shape=window, strides=stride
                )
            case ops.Mean():
                return op("ReduceMean", x, [2, 3], keepdims=0)
            case ops.Flatten():
                return op("Flatten", x)
            case ops.Ramps(gate, slope, offset, mix):
                x = self._by_feature(x)
                steps = op("Clip", op("Add", op("Mul", x, slope[0]), offset[0]), -1.0, 1.0)
                gated = op("Mul", op("Concat", x, op("MatMul", mix[0], steps), axis=1), gate[0])
                return op("Transpose", op("Flatten", gated, axis=2))
            case ops.Waves(gain, frequency, phase, mix):
                x = op("Mul", x, gain[0])
                cosines = op("Cos", op("Add", op("Mul", self._by_feature(x), frequency[0].mT), phase[0].mT))
                waves = op("Flatten", op("MatMul", mix[0].mT, cosines), axis=2)
                return op("Concat", x, op("Transpose", waves), axis=1)
            case ops.Stump(feature, slope, threshold):
                chosen = op(
                    "Gather" if self.steps is None else "GatherElements", x, self._own(feature), axis=1
                )
                return op("Mul", op("Sub", chosen, self._own(threshold)), self._own(slope))
            case ops.Terms():
                return self._terms(operation, x)
            case ops.Constant(answer):
                return op("Expand", self._own(answer), op("Concat", op("Shape", x, end=1), [1], axis=0))
        raise NotImplementedError(operation.kind)

    def _looked_up(self, lookup: ops.Lookup, x: Value) -> Value:
        """Sum the rows by one product, which takes fewer operators than finding and gathering them."""
        op = self.op
        flags, values = lookup.features[0].tensor_split([lookup.n_flags])
        factors = [op("Gather", x, flags, axis=1)] if len(flags) else []
        if len(values):
            is_set = op("Greater", op("Gather", x, values, axis=1), 0.0)
            factors.append(op("Cast", is_set, to=TensorProto.FLOAT))
        joined = op("Concat", *factors, axis=1) if len(factors) > 1 else factors[0]
        return op("MatMul", joined, lookup.table[0])

    def _terms(self, terms: ops.Terms, x: Value) -> Value:
        op = self.op
        chosen = op("Mul", op("Gather", x, terms.features[0], axis=1), terms.signs[0])
        distances = op("Add", op("ReduceSum", chosen, [2], keepdims=0), terms.offsets[0])
        bent = op("Relu", op("Where", terms.forms[0] == Form.STEP, op("Sign", distances), distances))
        values = op("Where", terms.forms[0] == Form.LINE, distances, bent)
        sums = op("Gemm", values, terms.weight[0], terms.bias[0], transB=1)
        return op("Min", op("Max", sums, terms.low[0]), terms.high[0])

    def _by_feature(self, x: Value) -> Value:
        """[N, F] to [F, 1, N]."""
        return self.op("Unsqueeze", self.op("Transpose", x), [1])


def rounded(op: Builder, x: Value, rank: int) -> Value:
    """As `round_inputs`. The graph gives an int8 model's answers, but computes them in floats."""
    largest = op("Max", op("ReduceMax", op("Abs", x), list(range(1, rank + 1))), SMALLEST_RANGE)
    shifted = op("Add", op("Mul", x, op("Div", float(LEVELS), largest)), ROUNDING_SHIFT)
    steps = op("Sub", op("Floor", shifted), ROUNDING_SHIFT // 1)
    return op("Mul", steps, op("Div", largest, float(LEVELS)))
