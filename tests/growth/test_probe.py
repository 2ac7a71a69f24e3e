"""Solvers on a backbone start as linear probes."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression, Ridge

from ant_nas.common.budget import Budget
from ant_nas.data.rows import Rows
from ant_nas.growth.fitting import fit_tree
from ant_nas.growth.methods import probe
from ant_nas.model.lowered.front_end import FrontEnd
from ant_nas.training.linear import solve, solve_with_best_penalty
from tests.support.backbones import tiny_backbone
from tests.support.data import problem_of, stripes

UNTRAINED = {"refinement.min_steps": 0, "refinement.epochs": 0}


def rows_of(x, y):
    return Rows.of(x, y, FrontEnd(x.shape[1:], []))


def noise(n_rows, n_features):
    return np.random.default_rng(0).normal(size=(n_rows, n_features)).astype(np.float32)


@pytest.mark.parametrize("classes", [(0, 1), (0, 1, 2), (1, 3)])
def test_a_solved_layer_gives_scikit_learns_probabilities_and_none_to_an_absent_class(classes):
    x = noise(90, 3)
    y = np.array(classes)[x[:, : len(classes)].argmax(1)]
    weight, bias = solve(torch.from_numpy(x), rows_of(x, y), n_outputs=4)
    found = (torch.from_numpy(x) @ weight.T + bias).softmax(1).numpy()
    assert found[:, classes] == pytest.approx(LogisticRegression().fit(x, y).predict_proba(x), abs=1e-4)


def test_the_penalty_is_strong_for_noise_and_weak_for_a_clean_target_whatever_the_units():
    x = noise(120, 40)
    features = torch.from_numpy(100 * x + 7)
    clean = x[:, :1].copy()
    weight, bias = solve_with_best_penalty(features, rows_of(x, clean), 1)
    assert (features @ weight.T + bias).numpy() == pytest.approx(clean, abs=0.1)

    unrelated = np.random.default_rng(1).normal(size=(120, 1)).astype(np.float32)
    weight, _ = solve_with_best_penalty(features, rows_of(x, unrelated), 1)
    assert 100 * weight.norm() < 0.3 * np.linalg.norm(Ridge().fit(x, unrelated).coef_)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_without_a_step_of_training_a_backbone_already_answers(here, task):
    x, y = stripes()
    settings = UNTRAINED | {"data.task": task}
    problem = problem_of((x, y), backbone=tiny_backbone(here / "net"), **settings)
    fitted = fit_tree(problem.study.plan(problem.data), problem.data, seed=0)
    scores = fitted.validation["single"]
    assert fitted.history.refinements[-1].n_steps == 0
    assert scores["error"] < 0.1 if task == "classification" else scores["mse"] < 0.3 * y.var()


def test_softening_for_the_refinement_costs_a_probe_nothing(here, monkeypatch):
    x, y = stripes()
    y = np.where(np.arange(len(y)) % 5, y, 0)  # wrong labels keep the best temperature finite
    problem = problem_of((x, y), backbone=tiny_backbone(here / "net"), **UNTRAINED)
    softened = fit_tree(problem.study.plan(problem.data), problem.data, seed=0)
    monkeypatch.setattr(probe, "_SOFTENING", 1.0)
    plain = fit_tree(problem.study.plan(problem.data), problem.data, seed=0)
    weights = [next(each.tree.root.solver.parameters()).norm().item() for each in (softened, plain)]
    assert weights[0] < 0.5 * weights[1]
    assert softened.objective == pytest.approx(plain.objective, rel=0.02)


def test_a_probe_that_is_out_of_time_stops_after_its_least_seconds(here, monkeypatch):
    problem = problem_of(stripes(), backbone=tiny_backbone(here / "net"))
    layout = problem.study.plan(problem.data).layout
    monkeypatch.setattr(Rows, "chunks", lambda rows: iter(torch.arange(len(rows)).split(10)))
    seen = []
    budget = Budget.begin(-1, clock=lambda: 2.0 * len(seen))
    probe.probe(layout.build(layout.root()), problem.data.train, lambda x: seen.append(x) or x, budget)
    assert sum(map(len, seen)) == 30
