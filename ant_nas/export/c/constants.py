"""The arrays that a model's C file holds, in the types and layouts that its code reads."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.targets import Quantities
from ant_nas.export.c.inputs import Arrays, c_input
from ant_nas.export.c.ways import ways_in
from ant_nas.export.ends import Decoding
from ant_nas.model.likelihoods import CompressedGaussian
from ant_nas.model.lowered.operations import Lookup, Operation, Product, Stump
from ant_nas.model.lowered.program import Kernel
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring import thresholds_of

STEP = np.uint16
"""The type of a step's number."""
_FEATURE = np.uint16
"""It holds a feature's position, since a table has at most 20,000."""


def kernel_arrays(kernel: Kernel) -> Arrays:
    """Named by the position of their operation, as in `1_weight`."""
    arrays = {
        f"{position}_{name}": array
        for position, operation in enumerate(kernel.operations)
        for name, array in operation_arrays(operation).items()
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


def operation_arrays(operation: Operation) -> Arrays:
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
