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
from ant_nas.data.targets import Classes, Quantities
from ant_nas.export.ends import Decoding
from ant_nas.export.onnx.builder import IR_VERSION, ML, OPSETS, Builder, Value
from ant_nas.export.onnx.operations import FOR_ONE_STEP, KernelWriter, rounded
from ant_nas.export.options import ExportOptions
from ant_nas.model.exits import exits_of
from ant_nas.model.likelihoods import CompressedGaussian
from ant_nas.model.lowered.front_end import FrontEnd
from ant_nas.model.lowered.operations import Constant, Dense
from ant_nas.model.lowered.program import Kernel, Program
from ant_nas.model.tree import Tree

_MAX_ROUTERS_IN_A_PRODUCT = 255
"""The matrix of paths grows as the square of the routers, and takes 256 KB at this many."""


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
    trees: Sequence[Tree],
    front_end: FrontEnd,
    targets: Classes | Quantities,
    options: ExportOptions,
    description: dict[str, Any],
) -> ModelProto:
    op = Builder("model", standard_ops=options.standard_ops)
    x = KernelWriter(op, Kernel.of_front_end(front_end)).write(description["input"]["name"])
    decoding = Decoding.of(targets, exact=options.exact) if isinstance(targets, Quantities) else None
    answers = [_means(op, tree, x, decoding) if decoding else _probabilities(op, tree, x) for tree in trees]
    answer = op("Mean", *answers) if len(answers) > 1 else answers[0]
    if decoding:
        answer = op("Add", answer, decoding.center)
        if decoding.knee:
            answer = op("Mul", op("Sinh", answer), decoding.knee)
        if decoding.floor is not None:
            op("Max", answer, decoding.floor)
    op.name_last(description["output"]["name"])
    inputs, outputs = (
        [
            helper.make_tensor_value_info(
                description[end]["name"], TensorProto.FLOAT, description[end]["shape"]
            )
        ]
        for end in ("input", "output")
    )
    domains = {node.domain for node in op.nodes}
    return helper.make_model(
        helper.make_graph(op.nodes, "ant_nas", inputs, outputs, op.constants),
        producer_name="ant-nas",
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items() if opset[0] in domains],
    )


def _probabilities(op: Builder, tree: Tree, x: Value) -> Value:
    return op("Softmax", _solved(op, tree, x, 1 / tree.likelihood.spread.view(1)))


def _means(op: Builder, tree: Tree, x: Value, decoding: Decoding) -> Value:
    """Return the means times the targets' scales."""
    means = _solved(op, tree, x, torch.from_numpy(decoding.scale))
    if isinstance(likelihood := tree.likelihood, CompressedGaussian):
        (scale,) = likelihood.scales
        means = op("Add", means, scale * likelihood.offset)
        return op("Clip", means, scale * likelihood.low, scale * likelihood.high)
    return means


def _solved(op: Builder, tree: Tree, x: Value, factors: torch.Tensor) -> Value:
    """Return what each row's solver gives, times `factors`. Its weights take those in, to save time."""
    for part in tree.root.transformers:
        x = KernelWriter(op, Kernel.of([part], part.precision, 0, [(0,)])).write(x)
    kernels = {kernel.role: kernel for kernel in Program.of([tree]).kernels}
    solvers = kernels["solver"]
    leaves = _route(op, kernels["router"], solvers, x, tree.depth) if tree.depth else None
    *before, last = solvers.operations
    if isinstance(last, Dense):
        last = replace(last, weight=last.weight * factors.unsqueeze(1), bias=last.bias * factors)
    elif isinstance(last, Constant):
        last = replace(last, answer=last.answer * factors)
    else:
        return op("Mul", KernelWriter(op, solvers, leaves).write(x), factors)
    return KernelWriter(op, replace(solvers, operations=(*before, last)), leaves).write(x)


def _route(op: Builder, routers: Kernel, solvers: Kernel, x: Value, depth: int) -> Value:
    """Which of the solvers each row reaches, [N, 1]."""
    *before, last = routers.operations
    is_linear = isinstance(last, Dense) and not any(operation.constants for operation in before)
    if is_linear and (not op.standard_ops or len(routers.steps) <= _MAX_ROUTERS_IN_A_PRODUCT):
        return _route_at_once(op, routers, solvers, x)
    return _route_by_level(op, routers, solvers, x, depth)


def _route_at_once(op: Builder, routers: Kernel, solvers: Kernel, x: Value) -> Value:
    """One product gives all the routers' logits, from which each row's solver is then found."""
    last = routers.operations[-1]
    assert isinstance(last, Dense)
    x = KernelWriter(op, routers).write(x, n_operations=-1)
    x = rounded(op, x, 1) if last.rounds_input else x
    logits = op("Gemm", x, last.weight[:, 0], last.bias[:, 0], transB=1)
    return (_by_paths if op.standard_ops else _by_decision_tree)(op, routers, solvers, logits)


def _by_paths(op: Builder, routers: Kernel, solvers: Kernel, logits: Value) -> Value:
    """A product counts the turns on each solver's path that a row does not take. Only its own has none."""
    n_routers = len(routers.steps)
    followers = _followers(routers, solvers).tolist()
    turns = torch.zeros(n_routers + len(solvers.steps), n_routers)  # -1 is to the left, and 1 to the right
    waiting = [0]
    while waiting:
        router = waiting.pop()
        for child, turn in zip(followers[router], (-1, 1), strict=True):
            turns[child] = turns[router]
            turns[child, router] = turn
            waiting += [child] if child < n_routers else []
    paths = turns[n_routers:]
    goes_right = op("Cast", op("Less", logits, 0.0), to=TensorProto.FLOAT)
    return op("ArgMax", op("Gemm", goes_right, paths, -paths.relu().sum(1), transB=1), axis=1, keepdims=1)


def _by_decision_tree(op: Builder, routers: Kernel, solvers: Kernel, logits: Value) -> Value:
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
