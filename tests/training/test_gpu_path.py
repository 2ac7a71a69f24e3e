"""The CUDA path: on a GPU if there is one, and on a CPU as far as that goes."""

import itertools
from dataclasses import replace
from functools import partial

import pytest
import torch

from ant_nas.growth.fitting import fit_tree
from ant_nas.predictor.scoring import score
from ant_nas.training import compiling, loop
from ant_nas.training.fusion import Fused
from ant_nas.training.refinement import training_source, tree_loss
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
    forecast, compiled_at = compiling.CompileTrigger(worth_seconds), []
    monkeypatch.setattr(compiling, "time", type("Clock", (), {"time": staticmethod(lambda: step)}))
    for step in range(1000):  # of a second each
        compiled_at += [step] * forecast.calls_for_compiling(step / 1000)
    assert compiled_at == expected


def test_a_tree_compiles_into_one_graph_that_gives_the_same(monkeypatch):
    graphs = []
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=lambda g, _: graphs.append(g) or g))
    tree, x, _ = random_case(1)
    torch.testing.assert_close(compiling.compiled(Fused(tree.root), tree.parameters())(x), tree.root(x))
    assert len(graphs) == 1


def test_training_goes_on_where_the_compiler_fails(monkeypatch, caplog):
    calls = itertools.count()
    monkeypatch.setattr(torch, "compile", lambda *_, **__: lambda x: next(calls) / 0)
    problem = problem_of(folded(), **QUICK | {"experimental.compile_seconds": 0, "refinement.min_steps": 70})
    assert fit_tree(problem.study.settings, problem.data, 0).history.refinements[0].n_steps == 70
    assert "uncompiled: ZeroDivisionError" in caplog.text
    assert next(calls) == 1


@needs_gpu
@pytest.mark.parametrize("data", [stripes, folded])
@pytest.mark.parametrize(
    "changes",
    [{}, PAPER, {"max_path_params": 300}, {"experimental.compile_seconds": 0, "refinement.min_steps": 80}],
)
def test_a_tree_grown_on_a_gpu_scores_the_same_on_the_cpu(data, changes, caplog):
    problem = problem_of(data(), **(QUICK | changes))
    on_gpu = problem.data.to(torch.device("cuda:0"))
    tree = fit_tree(problem.study.settings, on_gpu, seed=0).tree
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
