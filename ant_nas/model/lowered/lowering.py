"""From torch's layers to operations. A user's module is lowered too, if it is a sequence of these layers."""

from collections.abc import Iterator
from typing import Any

from torch import nn

from ant_nas.model.lowered import operations as ops
from ant_nas.model.lowered.operations import Operation
from ant_nas.model.lowered.signals import Excerpt, MeanMax, Statistics
from ant_nas.model.modules.layers import ACTIVATIONS, GlobalAverage, Residual
from ant_nas.model.modules.lookup import LookupLayer
from ant_nas.model.modules.signal_layers import Beside, Fixed

_FUNCTIONS: dict[type, Any] = {layer: name for name, layer in ACTIVATIONS.items()}
_PLAIN_OPTIONS: dict[type, dict[str, tuple[object, ...]]] = {
    nn.Conv2d: {"dilation": ((1, 1),), "padding_mode": ("zeros",)},
    nn.MaxPool2d: {"padding": (0, (0, 0)), "dilation": (1, (1, 1)), "ceil_mode": (False,)},
    nn.AvgPool2d: {"padding": (0, (0, 0)), "divisor_override": (None,), "ceil_mode": (False,)},
    nn.BatchNorm1d: {"track_running_stats": (True,)},
    nn.BatchNorm2d: {"track_running_stats": (True,)},
    nn.Flatten: {"start_dim": (1,), "end_dim": (-1,)},
    nn.GELU: {"approximate": ("none",)},
}
"""The values of each layer's options that its operation stands for."""


class UnknownLayer(Exception):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__(f"{type(layer).__name__}({layer.extra_repr()})")


def lower(module: nn.Module, *, takes_maps: bool) -> list[Operation]:
    """What a module computes in evaluation mode, with batch norm folded. Gradients reach its parameters."""
    operations: list[Operation] = []
    has_map = takes_maps
    for layer in _layers(module):
        for operation in _operations_of(layer, has_map):
            has_map &= not isinstance(operation, ops.Flatten | ops.Mean | ops.Constant | MeanMax | Statistics)
            if isinstance(operation, Excerpt):
                has_map = len(operation.shape) > 1
            if isinstance(operation, ops.Affine) and operations and isinstance(operations[-1], ops.Product):
                operations[-1] = operations[-1].followed_by(operation)
            else:
                operations.append(operation)
    return operations


def _layers(module: nn.Module) -> Iterator[nn.Module]:
    if type(module) is nn.Sequential:
        for child in module:
            yield from _layers(child)
    elif type(module) not in (nn.Identity, nn.Dropout, nn.Dropout2d):
        yield module


def _operations_of(layer: Any, has_map: bool) -> list[Operation]:
    kind = type(layer)
    flatten: list[Operation] = [ops.Flatten()] if has_map else []
    if any(getattr(layer, name) not in values for name, values in _PLAIN_OPTIONS.get(kind, {}).items()):
        raise UnknownLayer(layer)
    if isinstance(layer, ops.Lowerable):
        operation = layer.lowered()
        return [operation] if isinstance(operation, ops.Constant) else [*flatten, operation]
    if kind is LookupLayer:
        return [*flatten, *layer.lowered()]
    if kind is Residual:
        return [ops.Keep(), *lower(layer.branch, takes_maps=has_map), ops.Add()]
    if kind is Fixed:
        return [layer.lowered()]
    if kind is Beside:
        return [layer.keep, *lower(layer.branch, takes_maps=has_map), ops.Add()]
    if kind is nn.Flatten:
        return flatten
    if kind is GlobalAverage:
        return [ops.Mean()] if has_map else []
    if kind in _FUNCTIONS:
        return [ops.Activation(_FUNCTIONS[kind])]
    if kind in (nn.BatchNorm1d, nn.BatchNorm2d):
        return [affine_of(layer)]
    if kind is nn.Linear and not has_map:
        return [ops.Dense(**_weights_of(layer))]
    if kind is nn.Conv2d and not isinstance(layer.padding, str):
        geometry = {"stride": layer.stride, "padding": layer.padding}
        if layer.groups == 1:
            return [ops.Convolution(**_weights_of(layer), **geometry)]
        if layer.groups == layer.in_channels == layer.out_channels:
            return [ops.Depthwise(**_weights_of(layer), **geometry)]
    if kind in (nn.MaxPool2d, nn.AvgPool2d):
        window = _pair(layer.kernel_size)
        return [ops.Pool("max" if kind is nn.MaxPool2d else "avg", window, _pair(layer.stride))]
    raise UnknownLayer(layer)


def affine_of(norm: Any) -> ops.Affine:
    """A batch norm, as the factor and the shift that it is at inference."""
    weight, bias = (norm.weight, norm.bias) if norm.affine else (1, 0)
    factor = weight * (norm.running_var + norm.eps).rsqrt()
    return ops.Affine(factor, bias - factor * norm.running_mean)


def _weights_of(layer: Any) -> dict[str, Any]:
    if not isinstance(layer.weight, nn.Parameter):  # a hook computes it, as in weight norm
        raise UnknownLayer(layer)
    bias = layer.weight.new_zeros(len(layer.weight)) if layer.bias is None else layer.bias
    return {"weight": layer.weight, "bias": bias}


def _pair(size: Any) -> ops.Pair:
    return (size, size) if isinstance(size, int) else size
