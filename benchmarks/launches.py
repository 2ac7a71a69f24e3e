"""The operators of one training step that would each launch a kernel on a GPU. It needs none.

    python benchmarks/launches.py

The step runs on torch's meta device, which takes the GPU's path through our code. Views launch nothing, and
an operator on a list of tensors counts once.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from harness import command_line, print_table
from torch.utils._python_dispatch import TorchDispatchMode

from ant_nas.config.problem import load_problem
from ant_nas.growth.plan import Plan
from ant_nas.training.loop import place
from ant_nas.training.optimizers import Muon, make_optimizers
from ant_nas.training.refinement import training_source, tree_loss

SHAPES = {"cifar10": (32, 32, 3), "tabular": (16,)}


class Launches(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.count += not operator.is_view
        return operator(*args, **kwargs or {})


def launches(study: str) -> list[object]:
    inputs = np.random.default_rng(0).random((1000, *SHAPES[study]), np.float32)
    problem = load_problem(study, {"teacher": "none"}, (inputs, np.arange(1000) % 10), on_gpu=True)
    settings = problem.study.settings
    layout = Plan.of(settings, problem.data).layout
    tree = layout.signature.new_tree(layout.expected())
    device = torch.device("meta")
    place(tree, device)
    rows = problem.data.train.to(device, problem.data.train.inputs.to(device))
    source = training_source(replace(problem.data, train=rows), settings)
    loss = tree_loss(tree, len(rows), settings)
    counts = []
    with Launches() as step:
        loss(source.draw(), 0.5).backward()
    for optimizer in make_optimizers(tree, settings.training):
        with Launches() as own:
            optimizer.step(0.01)
        counts.append((isinstance(optimizer, Muon), own.count))
    return [study, step.count + sum(n for _, n in counts), sum(n for is_muon, n in counts if is_muon)]


if __name__ == "__main__":
    command_line(__doc__, out=False).parse_args()
    print_table(["Study", "Launches of a step", "Of which Muon's"], map(launches, SHAPES))
