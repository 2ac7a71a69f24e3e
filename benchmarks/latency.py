"""The time that onnxruntime takes for one input, single-path against multi-path.

    python benchmarks/latency.py [MODEL ...]

Besides the models given, it times an untrained balanced tree of 8 leaves for 32×32 images. Inputs are
noise, there is one thread, and the two graphs take turns.
"""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
from harness import command_line, print_machine, print_table
from specimens import as_model, balanced_tree, noise

import ant_nas

N_INPUTS = 2_000


def untrained() -> ant_nas.Model:
    problem = noise(200)
    return as_model(balanced_tree(problem), problem)


def measure(name: str, model: ant_nas.Model) -> list[object]:
    options = onnxruntime.SessionOptions()
    sessions = []
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        for inference in ("single", "multi"):
            model.export(path := Path(folder, f"{inference}.onnx"), inference=inference)
            sessions.append(onnxruntime.InferenceSession(path, options))

    laps: list[list[float]] = [[], []]
    shape = (N_INPUTS, 1, *model.trees[0].in_shape)
    for x in np.random.default_rng(0).uniform(0, 255, shape).astype(np.float32):
        for session, own in zip(sessions, laps, strict=True):
            started = time.perf_counter()
            session.run(None, {"input": x})
            own.append(time.perf_counter() - started)
    (single, multi) = map(statistics.median, laps)
    macs = model.costs["macs"]
    return [
        name,
        sum(len(tree.leaves()) for tree in model.trees),
        f"{1e6 * single:,.0f} µs",
        f"{1e6 * multi:,.0f} µs",
        f"{multi / single:.2f}",
        f"{macs['multi'] / macs['single']:.2f}",
    ]


if __name__ == "__main__":
    parser = command_line(__doc__, out=False)
    parser.add_argument("models", nargs="*", metavar="MODEL")
    models = {"balanced": untrained()} | {path: ant_nas.load(path) for path in parser.parse_args().models}
    print_machine("onnxruntime")
    print_table(
        ["Tree", "Leaves", "Single-path", "Multi-path", "Speed-up", "Ratio of multiply-accumulates"],
        (measure(name, model) for name, model in models.items()),
    )
