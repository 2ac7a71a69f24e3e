"""An estimate of the instructions that a C model takes on a Cortex-M4, with no compiler at hand.

Each layer's work is counted from its shapes. The price of each kind of work was fitted to counts under QEMU,
with gcc 12 at -O2, and `benchmarks/deployment/chip.py` checks the estimate on other models.
"""

import math
from collections import Counter
from collections.abc import Mapping

from ant_nas.data.preprocessing import Preprocessing
from ant_nas.export.c.inputs import c_input
from ant_nas.export.c.layers import InFloats, Int8Excerpt, Int8KeepExcerpt, Int8Pool, Int8Product, Layer
from ant_nas.export.c.workspace import place
from ant_nas.model.lowered import operations as ops
from ant_nas.model.lowered.fixed_point import Tabulated
from ant_nas.model.lowered.program import Kernel, Program
from ant_nas.model.lowered.signals import Compand, KeepMovement, LogMel, Statistics

Work = Mapping[str, float]

PRICES: dict[str, float] = {
    "step": 10,
    "moved byte": 2.4,
    "pixel": 9.5,
    "feature": 12,
    "output": 91,
    "quad for four outputs": 25,
    "quad for one output": 11,
    "block": 30,
    "sum": 6.3,
    "patch row": 13,
    "patch byte": 0.6,
    "border patch": 20,
    "depthwise tap": 4.2,
    "stored int8": 11,
    "pooled sum": 10,
    "tabulated": 20,
    "pooled int8": 5.8,
    "converted": 9.3,
    "float product": 2.9,
    "float loop": 4,
    "float depthwise tap": 4.2,
    "rescaled product": 4.6,
    "rescaled input": 7.1,
    "float value": 8.4,
    "float tap": 15,
    "pooled float": 5.9,
    "relu": 6.9,
    "silu": 39,
    "gelu": 36,
    "tanh": 97,
    "bent": 31,
    "ramp": 13,
    "cosine": 82,
    "spectral product": 7.8,
    "logarithm": 70,
    "root": 20,
}
_DIGITS = 2


def n_instructions(program: Program, preprocessing: Preprocessing, n_outputs: int) -> int:
    """Estimate the costliest path through each tree, with the preprocessing and the decoding."""
    total = _price(work_of(program, preprocessing, n_outputs))
    return round(float(f"{total:.{_DIGITS}g}"))


def work_of(program: Program, preprocessing: Preprocessing, n_outputs: int) -> Work:
    by_step: dict[int, tuple[Counter[str], tuple[int, ...]]] = {}
    for kernel in program.kernels:
        work = _of_kernel(kernel)
        by_step |= {
            step: (work, following) for step, following in zip(kernel.steps, kernel.followers, strict=True)
        }

    def costliest_from(step: int) -> Counter[str]:
        work, following = by_step[step]
        return work + max(map(costliest_from, following), key=_price, default=Counter())

    front_end = Kernel.of_front_end(preprocessing.inputs.front_end())
    taken = c_input(preprocessing.inputs)
    encoding = Counter({"pixel" if taken.type == "uint8_t" else "feature": math.prod(front_end.shapes[0])})
    total: Counter[str] = Counter()
    for root, exponent in zip(program.roots, program.input_exponents, strict=True):
        total += encoding + costliest_from(root) + Counter(output=n_outputs, cosine=taken.n_angles)
        total += _of_kernel(front_end) if exponent is None else Counter()
    return total


def _price(work: Work) -> float:
    return sum(PRICES[name] * count for name, count in work.items())


def _of_kernel(kernel: Kernel) -> Counter[str]:
    work = Counter(step=1)
    placed = place(kernel)
    for each in placed:
        work.update(_of_layer(each.layer))
        # newlib moves up by single bytes, and down by words.
        work["moved byte"] += each.layer.in_bytes if each.found < each.source else 0
    return work


def _of_layer(layer: Layer) -> Work:
    match layer:
        case Int8Product():
            return _of_int8_product(layer)
        case Int8Pool(window=window):
            return {"pooled int8": layer.n_out * math.prod(window), "stored int8": layer.n_out}
        case Int8Excerpt():
            return {"patch byte": layer.n_out}
        case Int8KeepExcerpt(excerpt=excerpt):
            return {"converted": excerpt.length}
        case InFloats(operation=ops.Product() as product):
            return _of_float_product(layer, product)
        case InFloats(operation=operation):
            return _of_float_operation(layer, operation)
    return {} if layer.keeps_input else {"converted": layer.n_in}


def _of_int8_product(layer: Int8Product) -> Work:
    width, *size = layer.out_map
    n_cells = math.prod(layer.pool)
    n_positions = math.prod(size) * n_cells
    n_blocks = math.ceil(width / layer.BLOCK)
    rows, columns = layer.window
    work: dict[str, float] = {"stored int8": layer.n_out, "block": n_positions * n_blocks}
    if layer.is_depthwise:
        work["depthwise tap"] = n_positions * width * rows * columns
    else:
        work["quad for four outputs"] = n_positions * layer.n_quads * (width // 4)
        work["quad for one output"] = n_positions * layer.n_quads * (width % 4)
        work["sum"] = n_positions * width
    if n_cells > 1:
        work["pooled sum"] = n_positions * width
    if isinstance(layer.activation, Tabulated):
        work["tabulated"] = n_positions * width if layer.pools_last else layer.n_out
    if layer.scratch_bytes:
        n_patches = n_positions * (n_blocks if n_cells > 1 else 1)
        lengths = zip(layer.in_map[1:], layer.padding, strict=True)
        n_borders = n_patches * (1 - math.prod(max(0, 1 - 2 * pad / length) for length, pad in lengths))
        n_copied = n_patches if rows > 1 else n_borders
        work |= {"patch row": n_copied * rows, "patch byte": n_copied * layer.scratch_bytes}
        work["border patch"] = n_borders * rows
    return work


def _of_float_product(layer: Layer, product: ops.Product) -> Work:
    width, depth, *window = product.weight.shape[1:]
    n_taps: float = layer.n_out // width * math.prod(window)
    if window:  # Taps that fall into the padding are skipped.
        lengths = zip(layer.in_shape[1:], window, strict=True)
        n_taps *= math.prod(
            max(1 / size, 1 - size // 2 * (size // 2 + 1) / size / length) for length, size in lengths
        )
    kind = "rescaled product" if product.rounds_input else "float product"
    return {
        "float depthwise tap" if isinstance(product, ops.Depthwise) else kind: n_taps * depth * width,
        # Four inputs go into each pass over the sums.
        "float loop": n_taps * math.ceil(depth / 4) * width,
        "float tap": n_taps,
        "float value": layer.n_out,
        "rescaled input": (layer.n_in + layer.n_out) * product.rounds_input,
    }


def _of_float_operation(layer: Layer, operation: ops.Operation) -> Work:
    match operation:
        case ops.Activation(function):
            return {function: layer.n_in}
        case ops.Standardise(limit=float()):
            return {"bent": layer.n_in}
        case ops.Ramps(mix=mix):
            return {"ramp": mix[0, :, 0].numel(), "float loop": mix[0].numel()}
        case ops.Waves(mix=mix):
            return {"cosine": mix[0, ..., 0].numel(), "float loop": mix[0].numel()}
        case ops.Lookup(table=table, n_flags=n_flags):
            # About every fifth value of a category is the one that is set.
            n_rows, width = table.shape[1:]
            return {"float value": layer.n_in + width * (2 + n_flags + (n_rows - n_flags) / 5)}
        case ops.Pool(window=window):
            return {"pooled float": layer.n_out * math.prod(window)}
        case ops.Terms(weight=weight):
            return {"float value": weight[0].numel() + 5 * weight.shape[2]}
        case Statistics() | LogMel():
            n_macs = operation.n_macs(layer.in_shape[0], layer.in_shape[2])
            return {"spectral product": n_macs, "logarithm": layer.n_out}
        case Compand() | KeepMovement():
            return {"root": layer.n_in}
        case ops.Stump() | ops.Constant() | ops.Keep():
            return {}
    return {"float value": layer.n_in}
