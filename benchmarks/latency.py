"""The time that onnxruntime takes for one input, single-path against multi-path.

    python benchmarks/latency.py [MODEL ...]

Besides the models given, it times an untrained balanced tree of 8 leaves for 32×32 images. Inputs are
noise, there is one thread, and the two graphs take turns.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from harness import print_machine, print_table

import ant_nas
from ant_nas.api.problem import pose
from ant_nas.model.architecture import Architecture
from ant_nas.model.spec import Spec
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring import leaf_shares, likelihood_for
from ant_nas.predictor.store import Member

N_INPUTS = 2_000


def balanced_tree() -> ant_nas.Model:
    def node(depth: int) -> Architecture:
        edge = (Spec(name="conv").with_options(width=32, layers=2, downsample=depth == 0),)
        if depth == 3:
            return Architecture(edge=edge, solver=Spec(name="gap"))
        return Architecture(edge=edge, router=Spec(name="gap"), left=node(depth + 1), right=node(depth + 1))

    torch.manual_seed(0)
    images = np.random.default_rng(0).integers(256, size=(200, 32, 32, 3), dtype=np.uint8)
    data = pose("images", {}, (images, np.arange(200) % 10)).data
    shape, likelihood = data.preprocessing.inputs.shape, likelihood_for(data.preprocessing)
    tree = Tree(shape, node(0).build(shape, likelihood), likelihood)
    return ant_nas.Model([Member(tree, leaf_shares(tree, data.train))], data.preprocessing)


def measure(name: str, model: ant_nas.Model) -> list[object]:
    options, sessions = onnxruntime.SessionOptions(), []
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
    (single, multi), macs = map(statistics.median, laps), model.costs["macs"]
    return [
        name,
        sum(len(tree.leaves()) for tree in model.trees),
        f"{1e6 * single:,.0f} µs",
        f"{1e6 * multi:,.0f} µs",
        f"{multi / single:.2f}",
        f"{macs['multi'] / macs['single']:.2f}",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL")
    models = {"balanced": balanced_tree()} | {path: ant_nas.load(path) for path in parser.parse_args().models}
    print_machine("onnxruntime")
    print_table(
        ["Tree", "Leaves", "Single-path", "Multi-path", "Speed-up", "Ratio of multiply-accumulates"],
        (measure(name, model) for name, model in models.items()),
    )
