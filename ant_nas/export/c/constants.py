"""The arrays that a model's C file holds, in the types and layouts that its code reads."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ant_nas.data.images.encoding import ImageEncoding
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.tables.columns import CategoryColumn, Column, NumberColumn
from ant_nas.data.tables.numbers import MISSING, canonical
from ant_nas.data.targets import Quantities
from ant_nas.model.likelihoods import CompressedGaussian
from ant_nas.model.lowered.operations import Operation, Product, Stump
from ant_nas.model.lowered.program import Kernel
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring import thresholds_of

Arrays = dict[str, np.ndarray]
STEP = np.uint16
"""The type of a step's number."""


def kernel_arrays(kernel: Kernel) -> Arrays:
    """Named by the position of their operation, as in `1_weight`."""
    arrays = {
        f"{position}_{name}": array
        for position, operation in enumerate(kernel.operations)
        for name, array in operation_arrays(operation).items()
    }
    return arrays if kernel.role == "solver" else arrays | {"followers": np.array(kernel.followers, STEP)}


def tree_arrays(roots: Sequence[int], spreads: Sequence[float]) -> Arrays:
    return {"roots": np.array(roots, STEP), "spreads": np.array(spreads, np.float32)}


def answer_arrays(trees: Sequence[Tree]) -> Arrays:
    """What was tuned after training, if anything: the thresholds, or each tree's offset."""
    offsets = [tree.likelihood.offset for tree in trees if isinstance(tree.likelihood, CompressedGaussian)]
    floats = {"thresholds": thresholds_of(trees), "offsets": offsets}
    return {name: np.array(values, np.float32) for name, values in floats.items() if values}


def preprocessing_arrays(preprocessing: Preprocessing) -> Arrays:
    inputs = preprocessing.inputs
    targets = preprocessing.targets
    floats: dict[str, Sequence[float]] = {"center": inputs.center, "scale": inputs.scale}
    arrays: Arrays = {}
    if isinstance(inputs, ImageEncoding):
        if white_byte(inputs) != inputs.white:
            step = (inputs.white - inputs.black) / 255 or 1.0
            floats["center"] = [(center - inputs.black) / step for center in inputs.center]
            floats["scale"] = [scale / step for scale in inputs.scale]
    else:
        numbers = [column for column in inputs.columns if isinstance(column, NumberColumn)]
        floats["sentinels"] = [sentinel for column in numbers for sentinel in column.sentinels]
        arrays = _category_arrays(inputs.columns)
    if isinstance(targets, Quantities):
        floats |= {"target_center": targets.center, "target_scale": targets.scale}
    return arrays | {name: np.array(values, np.float32) for name, values in floats.items() if values}


def names(preprocessing: Preprocessing) -> dict[str, list[str]]:
    """The lists of text that the header declares."""
    targets = preprocessing.targets
    labels = {
        "labels": list(map(str, targets.columns if isinstance(targets, Quantities) else targets.labels))
    }
    if isinstance(preprocessing.inputs, ImageEncoding):
        return labels
    return {"columns": [column.name for column in preprocessing.inputs.columns]} | labels


def white_byte(encoding: ImageEncoding) -> int:
    """The byte for white: the training pixels' own if they could be bytes, as the digits' 16, or else 255."""
    could_be_bytes = encoding.black >= 0 and encoding.white in range(15, 256)
    return int(encoding.white) if could_be_bytes else 255


def operation_arrays(operation: Operation) -> Arrays:
    if isinstance(operation, Product):
        return _product_arrays(operation)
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


def _upper_half(values: Tensor) -> np.ndarray:
    """The bits of a bfloat16."""
    return (values.numpy(force=True).view(np.uint32) >> 16).astype(np.uint16)


def _category_arrays(columns: Sequence[Column]) -> Arrays:
    """A section for each column, and a last one of the words for a missing cell.

    A section is empty, or has a byte for whether case matters and then entries: a code, a text, and a zero.
    """
    if not any(isinstance(column, CategoryColumn) for column in columns):
        return {}
    sections = [
        _section(folded_categories(column), column.match_case) if isinstance(column, CategoryColumn) else b""
        for column in columns
    ]
    sections.append(_section({word.encode(): 0 for word in MISSING}, match_case=False))
    return {
        "sections": np.cumsum([0, *map(len, sections)], dtype=np.uint32),
        "categories": np.frombuffer(b"".join(sections), np.uint8),
    }


def folded_categories(column: CategoryColumn) -> dict[bytes, int]:
    """The codes by what the C file folds a text to. It knows the spaces and the letter case of ASCII only."""
    codes = {}
    for spelling, code in column.codes_by_spelling().items():
        text = b" ".join(spelling.encode().split())
        text = canonical((text if column.match_case else text.lower()).decode()).encode()
        if text and b"\0" not in text:
            codes[text] = code
    return codes


def _section(codes: dict[bytes, int], match_case: bool) -> bytes:
    return bytes([match_case]) + b"".join(bytes([codes[text], *text, 0]) for text in sorted(codes))
