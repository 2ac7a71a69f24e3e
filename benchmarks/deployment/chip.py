"""int8 models on a Cortex-M under QEMU, and on this machine beside onnxruntime's int8.

It searches MNIST under caps on flash and RAM, and measures that model and any others.
"""

import copy
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnxruntime import quantization
from torch import nn

import ant_nas
from ant_nas.config.problem import load_problem
from ant_nas.export.c.inputs import c_input
from ant_nas.export.size import Size
from ant_nas.model.architecture import Architecture
from ant_nas.model.modules.signals import FRONT_ENDS
from ant_nas.model.modules.spec import Spec
from ant_nas.model.nodes import Leaf
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring.evaluation import likelihood_for
from ant_nas.predictor.storing.serialization import Member
from ant_nas.training.refining.scales import fit_scales
from benchmarks.deployment import firmware
from benchmarks.deployment.compiled import NATIVE, compiled_export
from benchmarks.harness import absolute, command_line, error_of, kept, machine, print_table, search

CAPS = ("--max-bytes", "16KB", "--max-ram", "4KB", "--precision", "int8")
CONSTANT = Spec(name="constant")
N_INPUTS = 8
N_LAPS = 15

LAYERS = {
    "3×3, 16 to 32 channels, on 16×16": ((16, 16, 16), 32, (3, 3), 1, 2.13),
    "3×3, 1 to 8 channels, on 28×28": ((1, 28, 28), 8, (3, 3), 1, 13.99),
    "7 taps, stride 4, 6 to 16 channels, on 128": ((6, 1, 128), 16, (1, 7), 4, 3.60),
    "5 taps, stride 2, 16 to 24 channels, on 32": ((16, 1, 32), 24, (1, 5), 2, 2.48),
    "5 taps, stride 2, 24 to 32 channels, on 49": ((24, 1, 49), 32, (1, 5), 2, 2.23),
    "Dense, 128 to 128": ((128, 1, 1), 128, (1, 1), 1, 2.26),
}
"""The input, width, kernel and stride, and CMSIS-NN's count. That was taken once, in the same way."""


@ant_nas.register_transformer("layer")
def layer(shape: tuple[int, ...], *, width: int = 1, kernel: Any = (1, 1), stride: int = 1) -> nn.Module:
    padding = kernel[0] // 2, kernel[1] // 2
    return nn.Sequential(nn.Conv2d(shape[0], width, tuple(kernel), (1, stride), padding), nn.ReLU())


def made_up_inputs(model: ant_nas.Model, n: int) -> np.ndarray:
    random = np.random.default_rng(0)
    return np.stack([c_input(model._preprocessing.inputs).example(random)[0] for _ in range(n)])


def measure(model: ant_nas.Model, folder: Path, inputs: np.ndarray, *options: str) -> firmware.Measured:
    folder.mkdir(parents=True, exist_ok=True)
    model.export(folder / "model.c")
    return firmware.measure(folder, inputs, *options)


def one_layer(shape: tuple[int, ...], width: int, kernel: tuple[int, int], stride: int, out: Path) -> float:
    """Subtract a model that ends with the layer's input from one that goes on through the layer."""
    images = np.random.default_rng(0).integers(256, size=(64, *shape[1:], 1), dtype=np.uint8)
    problem = load_problem("images", {"data": {"image_size": max(shape[1:])}}, (images, np.arange(64) % 2))
    preprocessing = problem.data.preprocessing
    likelihood = likelihood_for(preprocessing)
    stem = Spec(name="layer").with_options(width=shape[0])
    measured = Spec(name="layer").with_options(width=width, kernel=list(kernel), stride=stride)
    counts = []
    for edge in [(stem,), (stem, measured)]:
        torch.manual_seed(0)
        root = Architecture(edge=edge, solver=Spec(name="gap")).build(preprocessing.inputs.shape, likelihood)
        tree = Tree(preprocessing.inputs.shape, root, likelihood).eval()
        tree.root.set_precision("int8")
        tree.takes_bytes = True
        fit_scales(tree, problem.data.train.x(torch.arange(16)))
        model = without_solver(ant_nas.Model([Member(tree, [1.0])], preprocessing), len(edge))
        counts.append(measure(model, out, made_up_inputs(model, 1)).instructions.item())
    return (counts[1] - counts[0]) / tree.root.transformers[1].cost["macs"]


def without_solver(model: ant_nas.Model, n_transformers: int) -> ant_nas.Model:
    """Keep so many of the root's transformers, and then answer at once."""
    tree = copy.deepcopy(model.trees[0])
    edge = tree.root.transformers[:n_transformers]
    leaf = Architecture(solver=CONSTANT).build(edge[-1].out_shape, tree.likelihood)
    leaf.set_precision(tree.root.precision)
    return ant_nas.Model(
        [Member(tree.with_root(Leaf(edge, leaf.solver, leaf.head)), [1.0])], model._preprocessing
    )


def on_chips(model: ant_nas.Model, folder: Path) -> dict[str, Any]:
    """Measure the costliest of some made-up inputs. A signal's front end counts only for the estimate."""
    inputs = made_up_inputs(model, N_INPUTS)
    size = Size.of(model.trees, model._preprocessing)
    builds = {"M4": ("M4",), "M4 at -Os": ("M4", "-Os"), "M3": ("M3",), "M0+": ("M0+",)}
    runs = {name: measure(model, folder, inputs, *options) for name, options in builds.items()}
    counts = {name: int(run.instructions.max()) for name, run in runs.items()}
    macs = model.costs["macs"]["max_path"]
    estimate = size.instructions / counts["M4"]
    first = model.trees[0].root.transformers[0]
    if first.spec.name in FRONT_ENDS:
        macs -= first.cost["macs"]
        for name, options in builds.items():
            counts[name] -= (
                measure(without_solver(model, 1), folder, inputs, *options).instructions.max().item()
            )
    return {
        "macs": macs,
        "per_mac": {name: count / macs for name, count in counts.items()},
        "estimate": estimate,
        "ram": size.working,
        "measured_ram": size.working - size.stack + max(int(run.stack.max()) for run in runs.values()),
        "bytes": size.constants,
        "code": runs["M4"].code,
    }


def searched(mnist: Path, seconds: str, folder: Path) -> dict[str, Any]:
    return search(folder, "--study", "mnist", "--data", mnist, *CAPS, "--time", seconds, "--workers", 1)[0]


def against_onnxruntime(model: ant_nas.Model, images: np.ndarray, folder: Path) -> dict[str, Any]:
    """onnxruntime quantises the same weights itself. Each is called from Python, an image at a time."""
    model.export(folder / "model.c")
    model.export(folder / "float.onnx", precision="float32")
    batches = [image[None].transpose(0, 3, 1, 2).astype(np.float32) for image in images[:500]]

    class Reader(quantization.CalibrationDataReader):
        rows: Iterator[dict[str, np.ndarray]] = ({"input": each} for each in batches)

        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(self.rows, None)

    quantization.quantize_static(
        folder / "float.onnx",
        folder / "int8.onnx",
        Reader(),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1

    def in_onnxruntime(file: str) -> Callable[[], object]:
        session = onnxruntime.InferenceSession(folder / file, options)
        return lambda: [session.run(None, {"input": each}) for each in batches]

    def in_c(function: Callable[[np.ndarray], np.ndarray]) -> Callable[[], object]:
        rows = [image[None] for image in images[: len(batches)]]
        return lambda: [function(each) for each in rows]

    native, plain = (compiled_export(folder / "model.c", flags, "uint8_t") for flags in (NATIVE, ["-O2"]))
    calls = {
        "onnxruntime, int8": in_onnxruntime("int8.onnx"),
        "onnxruntime, float32": in_onnxruntime("float.onnx"),
        "C, `-O3 -march=native`": in_c(native),
        "C, `-O2`": in_c(plain),
    }
    laps: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(N_LAPS):
        for name, call in calls.items():
            started = time.perf_counter()
            call()
            laps[name].append(1e6 * (time.perf_counter() - started) / len(batches))
    agreement = (native(images) == model.predict_proba(images).argmax(1)).mean()
    return {
        "microseconds": {name: statistics.median(each) for name, each in laps.items()},
        "agreement": agreement,
    }


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--mnist", type=absolute, help="without it, nothing is searched")
    parser.add_argument("--time", default="5m")
    parser.add_argument("--models", type=absolute, nargs="*", default=[], help="further runs or models")
    given = parser.parse_args()
    out = given.out
    print(machine("onnxruntime"))

    ours = {
        name: kept(out / f"layer-{n}.json", partial(one_layer, *geometry, out / "layer"))
        for n, (name, (*geometry, _)) in enumerate(LAYERS.items())
    }
    rows = [[name, f"{ours[name]:.2f}", f"{LAYERS[name][-1]:.2f}"] for name in LAYERS]
    print_table(["Layer", "Ours", "CMSIS-NN"], rows)

    models = {path.name: path for path in given.models}
    if given.mnist:
        result = kept(out / "mnist.json", partial(searched, given.mnist, given.time, out / "mnist"))
        models = {"mnist": out / "mnist"} | models
        images = load_problem("mnist", {}, given.mnist).test
        images = np.ascontiguousarray(images.inputs[images.index].numpy())
        timing = partial(against_onnxruntime, ant_nas.load(out / "mnist"), images, out)
        here = kept(out / "here.json", timing)
        print(f"\nMNIST has {error_of(result):.2%} test error.")
        print(f"C gives Python's class for {here['agreement']:.2%} of the test images.\n")
        first, *_ = here["microseconds"].values()
        rows = [
            [name, f"{each:.0f} µs", f"{each / first:.2f}"] for name, each in here["microseconds"].items()
        ]
        print_table(["Runtime", "Time an image", "÷ the first"], rows)

    rows = []
    for name, path in models.items():
        each = kept(out / f"chips-{name}.json", partial(on_chips, ant_nas.load(path), out / "chips"))
        counts = [f"{each[key]:,}" for key in ("macs", "bytes", "code", "ram", "measured_ram")]
        rows.append([name, *counts, *(f"{n:.2f}" for n in [*each["per_mac"].values(), each["estimate"]])])
    print()
    sizes = ["Multiply-accumulates", "Constants", "Code", "Stated RAM", "Measured RAM"]
    print_table(["Model", *sizes, "M4", "M4 at `-Os`", "M3", "M0+", "Estimate ÷ M4's count"], rows)


if __name__ == "__main__":
    main()
