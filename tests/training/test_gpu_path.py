"""The CUDA path: on a GPU if there is one, and on a CPU as far as that goes."""

import itertools
import math
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ant_nas.common.budget import Budget
from ant_nas.growth.fitting import fit_tree
from ant_nas.growth.plan import Plan
from ant_nas.model.modules.part import is_out_of_memory
from ant_nas.predictor.scoring.evaluation import score
from ant_nas.training import autocast, loop, optimizers
from ant_nas.training.fusion import Fused
from ant_nas.training.refining import compiling
from ant_nas.training.refining.refinement import training_source, tree_loss
from ant_nas.training.schedule import Schedule
from tests.support.data import QUICK, folded, problem_of, stripes
from tests.support.trees import random_case, random_model

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
PAPER = {"recipe": "paper", "growth.epochs": 8, "training.learning_rate": 0.02}
AUGMENTED = {"augment.flip": True, "augment.warp": 0.1}


def training_on(device, data):
    """A tree of 16 leaves, and a function that trains it for three steps."""
    problem = problem_of(data(), **AUGMENTED)
    settings, tree = problem.study.settings, random_model(problem, depth=4, fullness=1).trees[0]
    rows = problem.data.train.to(device, problem.data.train.inputs.to(device))
    loop.place(tree, device)
    loss = tree_loss(tree, len(rows), settings)
    return tree, partial(
        loop.train,
        tree,
        training_source(replace(problem.data, train=rows), settings),
        loss,
        lambda: 0.0,
        settings.training,
        Schedule(3, n_checks=1),
    )


@pytest.mark.parametrize("data", [stripes, folded])
def test_a_step_reads_no_value_and_mixes_no_devices(data):
    """Tensors on the meta device have no values, so either would raise."""
    tree, train = training_on(torch.device("meta"), data)
    assert train().n_steps == 3
    assert all(parameter.is_meta for parameter in tree.parameters())


@pytest.mark.parametrize("seed", range(4))
def test_under_mixed_precision_probabilities_stay_in_float32(seed):
    tree, x, _ = random_case(seed)
    with torch.autocast("cpu", torch.bfloat16):
        mixtures = [tree.root(x), Fused(tree.root)(x)]
    for log_reach, outputs in mixtures:
        assert log_reach.dtype == outputs.dtype == torch.float32
        torch.testing.assert_close(log_reach.exp().sum(1), torch.ones(len(x)))


@pytest.mark.parametrize(("worth_seconds", "expected"), [(None, []), (1000, []), (900, [59])])
def test_only_a_training_with_long_to_go_is_compiled(monkeypatch, worth_seconds, expected):
    assert compiled_steps(monkeypatch, worth_seconds, changes=[])[:1] == expected


def test_a_graph_that_changes_is_compiled_again_only_if_that_pays(monkeypatch):
    assert compiled_steps(monkeypatch, 200, changes=[0.85]) == list(range(59, 850))
    assert compiled_steps(monkeypatch, 50, changes=[0.85]) == [*range(59, 850), *range(909, 1000)]


def compiled_steps(monkeypatch, worth_seconds, changes):
    """Which of a thousand steps, of a second each, run a compiled graph."""
    monkeypatch.setattr(compiling, "time", SimpleNamespace(perf_counter=lambda: step))
    monkeypatch.setattr(compiling, "compiled", lambda *_: "compiled")
    compiler, steps = compiling.Compiler("plain", torch.nn.Identity(), worth_seconds, changes), []
    for step in range(1000):
        steps += [step] * (compiler.forward_at(step / 1000) == "compiled")
    return steps


def test_the_last_steps_of_an_int8_tree_never_reach_the_graph_that_was_compiled_for_float32(monkeypatch):
    problem = problem_of(folded(), **QUICK | {"precision": "int8", "experimental.compile_seconds": 0})
    tree, precisions = random_model(problem).trees[0], []
    monkeypatch.setattr(
        compiling, "compiled", lambda f, _: lambda x: precisions.append(tree.root.precision) or f(x)
    )
    loss = tree_loss(tree, 100, problem.study.settings)
    batch = training_source(problem.data, problem.study.settings).draw()
    for step in range(100):
        loss(batch, step / 100)
    assert (set(precisions), tree.root.precision) == ({"float32"}, "int8")


def test_a_tree_compiles_into_one_graph_that_gives_the_same(monkeypatch):
    graphs = []
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=lambda g, _: graphs.append(g) or g))
    tree, x, _ = random_case(1)
    torch.testing.assert_close(compiling.compiled(Fused(tree.root), tree.parameters())(x), tree.root(x))
    assert len(graphs) == 1


@pytest.mark.parametrize("fails_in", ["forward", "backward"])
def test_training_goes_on_where_the_compiler_fails(monkeypatch, caplog, fails_in):
    calls = itertools.count()

    def fail(_):
        return next(calls) / 0

    def failing_later(forward, x):
        mixture = forward(x)
        mixture.outputs.register_hook(fail)
        return mixture

    monkeypatch.setattr(
        torch, "compile", lambda f, **_: fail if fails_in == "forward" else partial(failing_later, f)
    )
    problem = problem_of(folded(), **QUICK | {"experimental.compile_seconds": 0, "refinement.min_steps": 70})
    assert (
        fit_tree(Plan.of(problem.study.settings, problem.data), problem.data, 0)
        .history.refinements[0]
        .n_steps
        == 70
    )
    assert "uncompiled: ZeroDivisionError" in caplog.text
    assert next(calls) == 1


def test_small_data_on_a_device_still_has_one_set_of_validation_rows():
    data = problem_of(folded()).data
    assert data.to(torch.device("meta")).n_held_out == data.n_held_out == len(data.validation)


class Launches(TorchDispatchMode):
    """Counts the operators that are not views, each of which is a launch on a GPU."""

    count = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.count += not operator.is_view
        return operator(*args, **kwargs or {})


def test_muon_launches_two_kernels_for_each_further_matrix():
    counts = []
    for n_matrices in (2, 6):
        layers = torch.nn.Sequential(*(torch.nn.Conv2d(8, 8 + n, 3, bias=False) for n in range(n_matrices)))
        loop.place(layers, torch.device("meta"))
        weights = list(layers.parameters())
        muon = optimizers.Muon(weights, weight_decay=0.1)
        for weight in weights:
            weight.grad = torch.zeros_like(weight)
        with Launches() as launches:
            muon.step(0.01)
        counts.append(launches.count)
    assert counts[1] - counts[0] == 2 * 4


def test_matrices_that_are_padded_into_one_batch_take_the_steps_that_they_would_alone(monkeypatch):
    torch.manual_seed(0)
    matrices = [scale * torch.randn(shape) for scale, shape in [(1, (4, 9)), (1e-3, (12, 7)), (50, (8, 8))]]
    alone = [optimizers._orthogonalise([matrix])[0] for matrix in matrices]
    monkeypatch.setattr(optimizers, "_batches", lambda _: [[0, 1, 2]])
    torch.testing.assert_close(optimizers._orthogonalise(matrices), alone, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("capability", "deadline", "seconds_in_bfloat16", "expected"),
    [
        ("AVX512", 9, 0.6, "fffbbbbb"),
        ("AVX512", 9, 0.9, "fffbbbff"),
        ("AVX2", 9, 0.1, "f" * 8),
        ("AVX512", math.inf, 0.1, "f" * 8),
    ],
)
def test_a_cpu_keeps_to_bfloat16_only_if_it_pays(
    monkeypatch, capability, deadline, seconds_in_bfloat16, expected
):
    now = 0
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    monkeypatch.setattr(autocast, "time", type("Clock", (), {"perf_counter": staticmethod(lambda: now)}))
    layer = torch.nn.Conv2d(1, 1, 1)
    mixed = autocast.MixedPrecision(layer, Budget(0, deadline))
    used = ""
    for _ in expected:
        with mixed.forward_pass():
            used += "b" if layer(torch.zeros(1, 1, 2, 2)).dtype == torch.bfloat16 else "f"
        now += seconds_in_bfloat16 if used[-1] == "b" else 1
        mixed.after_backward_pass()
    assert used == expected


def test_running_out_of_memory_on_windows_is_recognised():
    assert is_out_of_memory(
        RuntimeError("DefaultCPUAllocator: not enough memory: you tried to allocate 8 bytes.")
    )


@needs_gpu
@pytest.mark.parametrize("data", [stripes, folded])
@pytest.mark.parametrize(
    "changes",
    [{}, PAPER, {"max_path_params": 300}, {"experimental.compile_seconds": 0, "refinement.min_steps": 80}],
)
def test_a_tree_grown_on_a_gpu_scores_the_same_on_the_cpu(data, changes, caplog):
    problem = problem_of(data(), **(QUICK | changes))
    on_gpu = problem.data.to(torch.device("cuda:0"))
    tree = fit_tree(Plan.of(problem.study.settings, problem.data), on_gpu, seed=0).tree
    assert all(tensor.is_cuda for tensor in [on_gpu.train.inputs, *tree.parameters()])
    there = score([tree], on_gpu.validation, "multi")["nll"]
    assert score([tree.cpu()], problem.data.validation, "multi")["nll"] == pytest.approx(there, abs=0.02)
    assert "uncompiled" not in caplog.text


@needs_gpu
@pytest.mark.parametrize("data", [stripes, folded])
def test_the_host_never_waits_for_the_gpu_between_checks(data):
    _, train = training_on(torch.device("cuda:0"), data)
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert train().n_steps == 3
    finally:
        torch.cuda.set_sync_debug_mode("default")
