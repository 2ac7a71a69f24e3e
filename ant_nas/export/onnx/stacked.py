"""Single-path ONNX in which routing is an index, so that the graph does not grow with the leaves.

A runtime spends about a microsecond on each operator, which is more than a small tree's arithmetic takes.
So this writes as few as it can.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from onnx import ModelProto, TensorProto, helper

from ant_nas.common.errors import InputError
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.targets import Quantities
from ant_nas.export.onnx.builder import IR_VERSION, ML, OPSETS, Builder, Value
from ant_nas.export.onnx.operations import FOR_ONE_STEP, KernelWriter, rounded
from ant_nas.model.exits import exits_of
from ant_nas.model.likelihoods import CompressedGaussian
from ant_nas.model.lowered.operations import Dense
from ant_nas.model.lowered.program import Kernel, Program
from ant_nas.model.tree import Tree


def can_stack(tree: Tree) -> bool:
    """Whether all the routers are alike and see the same features, and the solvers too."""
    if exits_of(tree.root) or any(node.transformers for path, node in tree.root.walk() if path):
        return False
    try:
        kernels = [kernel for kernel in Program.of([tree]).kernels if kernel.role != "transformer"]
    except InputError:
        return False
    several = [kernel for kernel in kernels if len(kernel.steps) > 1]
    can_gather = not any(isinstance(each, FOR_ONE_STEP) for kernel in several for each in kernel.operations)
    return can_gather and len({kernel.role for kernel in kernels}) == len(kernels)


def stacked_model(
    trees: Sequence[Tree], preprocessing: Preprocessing, description: dict[str, Any]
) -> ModelProto:
    op = Builder("model")
    x = KernelWriter(op, Kernel.of_front_end(preprocessing.inputs.front_end())).write(
        description["input"]["name"]
    )
    targets = preprocessing.targets
    answers = [_answer(op, tree, x, classifies=not isinstance(targets, Quantities)) for tree in trees]
    answer = op("Mean", *answers) if len(answers) > 1 else answers[0]
    if isinstance(targets, Quantities):
        values = op("Add", op("Mul", answer, torch.tensor(targets.scale)), torch.tensor(targets.center))
        if targets.compression:
            op("Mul", op("Sinh", values), targets.compression.knee)
    op.name_last(description["output"]["name"])
    inputs, outputs = (
        [
            helper.make_tensor_value_info(
                description[end]["name"], TensorProto.FLOAT, description[end]["shape"]
            )
        ]
        for end in ("input", "output")
    )
    return helper.make_model(
        helper.make_graph(op.nodes, "ant_nas", inputs, outputs, op.constants),
        producer_name="ant-nas",
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
    )


def _answer(op: Builder, tree: Tree, x: Value, *, classifies: bool) -> Value:
    for part in tree.root.transformers:
        x = KernelWriter(op, Kernel.of([part], part.precision, 0, [(0,)])).write(x)
    program = Program.of([tree])
    kernels = {kernel.role: kernel for kernel in program.kernels}
    solvers = kernels["solver"]
    leaves = _route(op, kernels["router"], solvers, x, tree.depth) if tree.depth else None
    if not classifies:
        means = KernelWriter(op, solvers, leaves).write(x)
        if isinstance(likelihood := tree.likelihood, CompressedGaussian):
            return op("Clip", op("Add", means, likelihood.offset), likelihood.low, likelihood.high)
        return means
    *before, last = solvers.operations
    (spread,) = program.spreads
    if not isinstance(last, Dense):
        return op("Softmax", op("Div", KernelWriter(op, solvers, leaves).write(x), spread))
    last = replace(last, weight=last.weight / spread, bias=last.bias / spread)
    return op("Softmax", KernelWriter(op, replace(solvers, operations=(*before, last)), leaves).write(x))


def _route(op: Builder, routers: Kernel, solvers: Kernel, x: Value, depth: int) -> Value:
    """Which of the solvers each row reaches, [N, 1]."""
    *before, last = routers.operations
    if isinstance(last, Dense) and not any(operation.constants for operation in before):
        return _route_at_once(op, routers, solvers, x)
    return _route_by_level(op, routers, solvers, x, depth)


def _route_at_once(op: Builder, routers: Kernel, solvers: Kernel, x: Value) -> Value:
    """One product gives all the routers' logits, and a decision tree on those finds each row's solver."""
    last = routers.operations[-1]
    assert isinstance(last, Dense)
    x = KernelWriter(op, routers).write(x, n_operations=-1)
    x = x if last.scale is None else rounded(op, x, 1)
    logits = op("Gemm", x, last.weight[:, 0], last.bias[:, 0], transB=1)
    n_routers = len(routers.steps)
    n_solvers = len(solvers.steps)
    left, right = _followers(routers, solvers).T.tolist()
    leaves = op(
        "TreeEnsembleRegressor",
        logits,
        domain=ML,
        n_targets=1,
        nodes_treeids=[0] * (n_routers + n_solvers),
        nodes_nodeids=range(n_routers + n_solvers),
        nodes_modes=["BRANCH_GTE"] * n_routers + ["LEAF"] * n_solvers,
        nodes_featureids=[*range(n_routers), *[0] * n_solvers],
        nodes_values=[0.0] * (n_routers + n_solvers),
        nodes_truenodeids=left + [0] * n_solvers,
        nodes_falsenodeids=right + [0] * n_solvers,
        target_treeids=[0] * n_solvers,
        target_ids=[0] * n_solvers,
        target_nodeids=range(n_routers, n_routers + n_solvers),
        target_weights=[float(n) for n in range(n_solvers)],
    )
    return op("Cast", leaves, to=TensorProto.INT64)


def _route_by_level(op: Builder, routers: Kernel, solvers: Kernel, x: Value, depth: int) -> Value:
    """Each row gathers the weights of the router that it is at. A row that has reached a solver stays."""
    n_routers = len(routers.steps)
    at_solvers = torch.arange(n_routers, n_routers + len(solvers.steps))
    followers = torch.cat([_followers(routers, solvers), at_solvers.unsqueeze(1).expand(-1, 2)])
    nodes = op("Expand", [0], op("Concat", op("Shape", x, end=1), [1], axis=0))
    for level in range(depth):
        steps = op("Min", nodes, [n_routers - 1]) if level else None
        goes_right = op("Less", KernelWriter(op, routers, steps).write(x), 0.0)
        sides = op("Cast", goes_right, to=TensorProto.INT64)
        nodes = op("Gather", followers.flatten(), op("Add", op("Mul", nodes, [2]), sides))
    return op("Sub", nodes, [n_routers])


def _followers(routers: Kernel, solvers: Kernel) -> torch.Tensor:
    """[routers, 2], with the routers numbered from 0, which is the root, and then the solvers."""
    numbers = {step: n for n, step in enumerate([*routers.steps, *solvers.steps])}
    return torch.tensor([[numbers[step] for step in pair] for pair in routers.followers])
