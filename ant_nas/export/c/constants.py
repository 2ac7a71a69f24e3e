"""The arrays that a model's C file holds, in the types and layouts that its code reads."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.targets import Quantities
from ant_nas.export.c.inputs import Arrays, c_input, ways_in
from ant_nas.export.c.layers import InFloats, Int8Product, Layer, layers_of
from ant_nas.export.ends import Decoding
from ant_nas.model.likelihoods import CompressedGaussian
from ant_nas.model.lowered.fixed_point import Round, Tabulated
from ant_nas.model.lowered.operations import Dense, Lookup, Operation, Product, Stump
from ant_nas.model.lowered.program import Kernel
from ant_nas.model.quantisation import LEVELS
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring.evaluation import thresholds_of

STEP = np.uint16
"""The type of a step's number."""
_FEATURE = np.uint16
"""It holds a feature's position, since a table has at most 20,000."""
_MAX_SHIFT = 30
"""A longer one would leave nothing of any sum either, and C does not define it for 32 bits."""
_OVERREAD_BYTES = 64
"""A vector of weights or biases may reach so far past a layer's last output."""


def kernel_arrays(kernel: Kernel) -> Arrays:
    """Named by the position of their layer, as in `1_weight`."""
    arrays = {
        f"{position}_{name}": array
        for position, layer in enumerate(layers_of(kernel))
        for name, array in layer_arrays(layer).items()
    }
    return arrays | {"followers": np.array(kernel.followers, STEP)} if kernel.followers[0] else arrays


def tree_arrays(roots: Sequence[int], spreads: Sequence[float]) -> Arrays:
    return {"roots": np.array(roots, STEP), "spreads": np.array(spreads, np.float32)}


def answer_arrays(trees: Sequence[Tree]) -> Arrays:
    """What was tuned after training, if anything: the thresholds, or each tree's offset."""
    offsets = [tree.likelihood.offset for tree in trees if isinstance(tree.likelihood, CompressedGaussian)]
    floats = {"thresholds": thresholds_of(trees), "offsets": offsets}
    return {name: np.array(values, np.float32) for name, values in floats.items() if values}


def preprocessing_arrays(preprocessing: Preprocessing) -> Arrays:
    front_end = kernel_arrays(Kernel.of_front_end(preprocessing.inputs.front_end()))
    arrays = {f"front_end_{name}": array for name, array in front_end.items()}
    if isinstance(targets := preprocessing.targets, Quantities):
        for way in ways_in(preprocessing):
            decoding = Decoding.of(targets, exact=way.is_exact)
            arrays |= {f"target_center{way.suffix}": decoding.center, "target_scale": decoding.scale}
            if decoding.floor is not None:
                arrays[f"target_floor{way.suffix}"] = decoding.floor
    return c_input(preprocessing.inputs).arrays | arrays


def names(preprocessing: Preprocessing) -> dict[str, list[str]]:
    """Return the lists of text that the header declares."""
    targets = preprocessing.targets
    labels = targets.columns if isinstance(targets, Quantities) else targets.labels
    return c_input(preprocessing.inputs).names | {"labels": list(map(str, labels))}


def tabulated(layers: Iterable[Layer]) -> dict[str, Tabulated]:
    activations = (layer.activation for layer in layers if isinstance(layer, Int8Product))
    return {each.function: each for each in activations if isinstance(each, Tabulated)}


def shared_arrays(layers: Sequence[Layer]) -> Arrays:
    """What all the int8 layers have in common."""
    arrays = {name: each.table.numpy().astype(np.uint8) for name, each in tabulated(layers).items()}
    has_products = any(isinstance(layer, Int8Product) for layer in layers)
    return arrays | {"overread": np.zeros(_OVERREAD_BYTES, np.int8)} if has_products else arrays


def pixel_levels(preprocessing: Preprocessing, exponents: Sequence[int]) -> np.ndarray:
    """Return what the front end and each tree's first rounding make of a byte, as [trees, channels, 256]."""
    front_end = preprocessing.inputs.front_end()
    pixels = torch.from_numpy(c_input(preprocessing.inputs).byte_values)
    values = front_end(pixels.view(-1, 1, 1, 1).expand(-1, front_end.in_shape[0], 1, 1)).flatten(1).t()
    return np.array([(Round(each)(values) * 2.0**-each).numpy() for each in exponents], np.int8)


def layer_arrays(layer: Layer) -> Arrays:
    if isinstance(layer, Int8Product):
        return _int8_product_arrays(layer)
    return _operation_arrays(layer.operation) if isinstance(layer, InFloats) else {}


class Shifts(NamedTuple):
    """A layer's sums come to the next scale when they are doubled `boost` times, and then shifted right."""

    shifts: np.ndarray
    boost: int
    may_overflow: bool


def shifts_of(layer: Int8Product) -> Shifts:
    weight, bias, exponents = _integers_of(layer.product)
    if layer.first_exponent is None:
        return Shifts(-exponents, 0, may_overflow=False)
    shifts = layer.first_exponent - exponents
    boost = max(0, -int(shifts.min()))
    shifts = shifts.clip(max=_MAX_SHIFT - boost)
    sizes = np.abs(weight).reshape(*bias.shape, -1).sum(2, dtype=np.int64)
    largest = (LEVELS + 1) * sizes + np.abs(bias) + _halves(shifts)
    return Shifts(shifts + boost, boost, may_overflow=int(largest.max()) << boost > np.iinfo(np.int32).max)


def _halves(shifts: np.ndarray) -> np.ndarray:
    """With these added, shifting rounds to the nearest."""
    return (1 << shifts.clip(min=0)) >> 1


def _integers_of(product: Product) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the weights and the biases in their own steps, and the exponent of each sum."""
    assert product.scale is not None
    assert product.input_exponent is not None
    weight, bias, scale = (each.numpy(force=True) for each in (product.weight, product.bias, product.scale))
    exponents = np.log2(scale).round().astype(np.int64) + product.input_exponent
    weight = weight / scale.reshape(*scale.shape, *[1] * (weight.ndim - 2))
    return weight.round().astype(np.int8), (bias / np.exp2(exponents)).round().astype(np.int64), exponents


def _int8_product_arrays(layer: Int8Product) -> Arrays:
    """The weights are [steps, quads, outputs, 4], or for a depthwise layer [steps, taps, channels]."""
    weight, bias, _ = _integers_of(layer.product)
    if isinstance(layer.product, Dense):
        weight = weight.reshape(*bias.shape, layer.in_shape[0], -1)
    weight = np.moveaxis(weight, 2, -1).reshape(*bias.shape, -1)
    if not layer.is_depthwise:
        weight = np.pad(weight, [(0, 0), (0, 0), (0, -weight.shape[2] % layer.QUAD)])
        weight = weight.reshape(*bias.shape, -1, layer.QUAD)
    shifts, boost, _ = shifts_of(layer)
    bias = bias if layer.first_exponent is None else bias + _halves(shifts - boost)
    arrays = {"weight": weight.swapaxes(1, 2), "bias": bias.astype(np.int32)}
    return arrays if layer.gives_sign else arrays | {"shift": shifts.astype(np.int8)}


def _operation_arrays(operation: Operation) -> Arrays:
    if isinstance(operation, Product):
        return _product_arrays(operation)
    if isinstance(operation, Lookup):
        return _lookup_arrays(operation)
    arrays = {name: tensor.numpy(force=True) for name, tensor in operation.constants.items()}
    if isinstance(operation, Stump):
        arrays["feature"] = arrays["feature"].astype(np.int32)
    return arrays


def _product_arrays(product: Product) -> Arrays:
    """The outputs go last, so that the inner loop sums them side by side, as vector instructions do."""
    weight = product.weight.movedim(2, -1).movedim(1, -1)
    if product.scale is None:
        return {"weight": weight.numpy(force=True), "bias": product.bias.numpy(force=True)}
    scale = product.scale.view(len(weight), *[1] * (weight.ndim - 2), -1)
    return {
        "weight": (weight / scale).round().to(torch.int8).numpy(force=True),
        "scale": _upper_half(product.scale),
        "bias": _upper_half(product.bias),
    }


def _lookup_arrays(lookup: Lookup) -> Arrays:
    positions = {"features": lookup.features, "numbers": lookup.numbers}
    arrays = {
        name: values.numpy(force=True).astype(_FEATURE)
        for name, values in positions.items()
        if values is not None
    }
    if lookup.scale is None:
        return arrays | {"table": lookup.table.numpy(force=True)}
    table = (lookup.table / lookup.scale.unsqueeze(1)).round().to(torch.int8)
    return arrays | {"table": table.numpy(force=True), "scale": _upper_half(lookup.scale)}


def _upper_half(values: Tensor) -> np.ndarray:
    """The bits of a bfloat16."""
    return (values.numpy(force=True).view(np.uint32) >> 16).astype(np.uint16)
