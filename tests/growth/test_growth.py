import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import ant_nas
from ant_nas.common.budget import Budget
from ant_nas.common.errors import InputError
from ant_nas.config.study import load_study
from ant_nas.growth import checkpoint
from ant_nas.growth.actions.split import halve
from ant_nas.growth.callbacks import Callback
from ant_nas.growth.checkpoint import Snapshot
from ant_nas.growth.fitting import fit_tree
from ant_nas.growth.machine import Growth
from ant_nas.growth.plan import Plan, choose_layout
from ant_nas.model.architecture import Architecture, weights_of
from ant_nas.model.likelihoods import Categorical
from ant_nas.predictor.scoring.evaluation import score
from ant_nas.predictor.signature import Signature
from ant_nas.report.tree.growth import replay
from ant_nas.training.refining.pruning import prune
from tests.support.data import LINEAR_LEAVES, QUICK, blobs_frame, folded, problem_of, stripes
from tests.support.trees import random_case, rows_of

PAPER = {"recipe": "paper", "growth.epochs": 8, "training.learning_rate": 0.02}


def step(growth):
    proposals = growth.propose()
    return proposals and growth.commit([growth.evaluate(proposal) for proposal in proposals])


def assert_same_weights(first, second):
    assert first.keys() == second.keys()
    assert all(torch.equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize("changes", [{}, PAPER, {"growth.cache_mb": 0}, {"inference": "multi"}])
def test_candidates_leave_the_tree_unchanged_and_score_what_it_then_has(changes):
    problem = problem_of(stripes(), **(QUICK | {"growth.root_transformers": 1} | changes))
    settings, data = problem.study.settings, problem.data
    growth = Growth(Plan.of(settings, data), data, seed=0)
    while proposals := growth.propose():
        before = weights_of(growth.tree)
        candidates = [growth.evaluate(proposal) for proposal in proposals]
        assert_same_weights(before, weights_of(growth.tree))
        growth.commit(candidates)
        best = min(decision.winner.nll for decision in growth.history.decisions)
        assert score([growth.tree], data.validation, settings.growth_inference)["nll"] == pytest.approx(
            best, abs=1e-5
        )
    assert [attempt.action for attempt in growth.history.decisions[1].attempts] == ["keep", "split", "deepen"]


def test_splits_fit_what_one_linear_leaf_cannot_and_leaves_are_visited_breadth_first():
    problem = problem_of(folded(), **(LINEAR_LEAVES | {"growth.max_leaves": 8}))
    grown = fit_tree(Plan.of(problem.study.settings, problem.data), problem.data, seed=0)
    assert [decision.path for decision in grown.history.decisions[:4]] == ["", "", "L", "R"]
    assert score([grown.tree], problem.test, "single")["mse"] < 0.03  # the noise is 0.01, and a line has 0.34


def test_noise_is_not_split():
    x, _ = folded()
    problem = problem_of((x, folded(seed=1)[1]), **LINEAR_LEAVES)
    assert fit_tree(Plan.of(problem.study.settings, problem.data), problem.data, seed=0).tree.depth == 0


def test_a_fixed_tree_is_complete_even_on_noise_and_out_of_time():
    fixed = {"growth.fixed": True, "growth.max_depth": 2, "refinement.prune_below": 0}
    problem = problem_of((folded()[0], folded(seed=1)[1]), **fixed)
    tree = fit_tree(
        Plan.of(problem.study.settings, problem.data), problem.data, seed=0, budget=Budget(0, 0)
    ).tree
    assert list(tree.leaves()) == ["LL", "LR", "RL", "RR"]
    assert {len(node.transformers) for _, node in tree.root.walk()} == {1}


def test_an_axis_router_finds_the_one_feature_that_matters():
    x = torch.randn(800, 6, generator=torch.Generator().manual_seed(0))
    model = ant_nas.grow(
        study="soft-tree", data=(x.numpy(), (x[:, 4] > 0.5).numpy()), set="growth.max_depth=1"
    )
    (slopes,) = torch.autograd.grad(model.trees[0].root.router(x.requires_grad_()).sum(), x)
    assert slopes.any(0).tolist() == [False, False, False, False, True, False]
    assert (model.predict(x.detach().numpy()) == (x[:, 4] > 0.5).numpy()).mean() > 0.97


def test_the_paper_recipe_does_not_train_keep_and_stops_candidates_by_patience():
    problem = problem_of(blobs_frame(), "kind", **{"recipe": "paper", "training.learning_rate": 0.05})
    growth = Growth(Plan.of(problem.study.settings, problem.data), problem.data, seed=0)
    root, (keep, *rivals) = step(growth).winner, step(growth).attempts
    assert keep.curve == ((0, pytest.approx(root.nll)),)
    for attempt in rivals:
        values = [nll for _, nll in attempt.curve]
        assert len(values) - 1 - values.index(min(values)) == 5


def test_growth_resumed_from_a_checkpoint_after_every_decision_ends_the_same(tmp_path):
    problem = problem_of(folded(), **LINEAR_LEAVES)
    whole, resumed = (
        Growth(Plan.of(problem.study.settings, problem.data), problem.data, seed=3) for _ in range(2)
    )
    while step(whole):
        step(resumed)
        checkpoint.save(tmp_path / "tree", Snapshot(resumed.tree, resumed.history))
        loaded = checkpoint.load(tmp_path / "tree", problem.data.preprocessing)
        resumed = Growth(
            Plan.of(problem.study.settings, problem.data),
            problem.data,
            seed=3,
            state=(loaded.tree, loaded.history),
        )
    assert whole.tree.depth > 0
    assert resumed.history.decisions == whole.history.decisions
    assert_same_weights(weights_of(resumed.tree), weights_of(whole.tree))


def test_refinement_resumes_where_its_checkpoint_was_taken(tmp_path):
    class Interrupted(Callback):
        def on_refinement_step(self, step):
            if step.state.n_steps == 30:
                checkpoint.save(tmp_path / "tree", step.snapshot)
                raise KeyboardInterrupt

    class Counting(Callback):
        def on_refinement_step(self, step):
            steps.append(step.state.n_steps)

    problem, steps = problem_of(stripes(), **QUICK), []
    with pytest.raises(KeyboardInterrupt):
        fit_tree(Plan.of(problem.study.settings, problem.data), problem.data, 0, callbacks=[Interrupted()])
    start = checkpoint.load(tmp_path / "tree", problem.data.preprocessing)
    fit_tree(
        Plan.of(problem.study.settings, problem.data), problem.data, 0, start=start, callbacks=[Counting()]
    )
    assert steps == list(range(31, 41))


@pytest.mark.parametrize("damage", [lambda b: b[:100], lambda b: b"", lambda b: b[:-1] + bytes([b[-1] ^ 1])])
def test_a_damaged_checkpoint_is_noticed(tmp_path, damage):
    problem, path = problem_of(folded(), **QUICK), tmp_path / "tree"
    growth = Growth(Plan.of(problem.study.settings, problem.data), problem.data, seed=0)
    checkpoint.save(path, Snapshot(growth.tree, growth.history))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match="is damaged"):
        checkpoint.load(path, problem.data.preprocessing)


@pytest.mark.parametrize(("frequency", "pooled"), [(0, []), (1, [0, 1, 2, 3]), (2, [0, 2]), (3, [0, 3])])
def test_a_pool_follows_each_transformer_whose_index_the_frequency_divides(frequency, pooled):
    problem = problem_of(
        stripes(), **{"modules.downsample_frequency": frequency, "growth.max_transformers": 4}
    )
    edge = (
        Growth(Plan.of(problem.study.settings, problem.data), problem.data, seed=0)._plan.layout.chain().edge
    )
    assert [n for n, spec in enumerate(edge) if spec.options["downsample"]] == pooled
    assert [spec.options["width"] for spec in edge] == [32, 64, 128, 256]


@pytest.mark.parametrize(
    ("data", "measure", "cap"),
    [
        (folded, "n_params", 12),
        (folded, "n_params", 90),
        (folded, "macs", 200),
        (stripes, "n_params", 700),
        (stripes, "macs", 9000),
    ],
)
def test_caps_hold_for_every_path(data, measure, cap):
    option = {"max_path_params" if measure == "n_params" else "max_path_macs": cap}
    model = ant_nas.grow(data=data(), set=QUICK | {"modules.transformer.width": 32}, **option)
    assert 0 < model.costs[measure]["max_path"] <= cap


@pytest.mark.parametrize(("teacher", "widths"), [("none", [17, 17]), ("auto", [22])])
def test_under_a_tight_cap_the_default_root_of_a_table_is_no_bottleneck(teacher, widths):
    settings = load_study("tabular", {"max_path_params": 1200, "teacher": teacher}).settings
    edge = choose_layout(settings, Signature((16,), Categorical(26))).root().edge
    assert [spec.options["width"] for spec in edge] == widths
    assert edge[0].options["dropout"] < 0.03


def test_under_a_tight_cap_the_path_is_filled_and_then_split_many_levels_at_once():
    random = np.random.default_rng(0)
    x = random.uniform(0, 6, (3000, 2))
    squares = (x[:, 0].astype(int) + 5 * x[:, 1].astype(int)) % 12
    settings = {"max_path_params": 160, "refinement.min_steps": 300, "refinement.prune_below": 0}
    errors, widths = {}, {}
    for actions in (["deepen"], ["split", "deepen"]):
        problem = problem_of((x, squares.astype(str)), **settings, **{"growth.actions": actions})
        grown = fit_tree(Plan.of(problem.study.settings, problem.data), problem.data, seed=0)
        assert 140 < max(cost["n_params"] for cost in grown.tree.root.path_costs().values()) <= 160
        errors[actions[0]] = score([grown.tree], problem.test, "single")["error"]
        widths[actions[0]] = grown.tree.root.transformers[0].out_shape
    split = grown.history.decisions[1]
    assert (split.chosen, 2**split.levels) == ("split", len(grown.tree.leaves()))
    assert split.levels == grown.tree.depth > 1
    assert list(replay(grown.history))[-1].n_transformers == {
        path: len(node.transformers) for path, node in grown.tree.root.walk()
    }
    assert widths["deepen"] > widths["split"]  # it keeps no room for routers
    assert errors["split"] < errors["deepen"]


def test_each_router_of_a_deep_split_starts_by_halving_its_own_rows():
    torch.manual_seed(0)
    x, settings = torch.randn(256, 6), load_study("tabular", {}).settings
    subtree = choose_layout(settings, Signature((6,), Categorical(3))).balanced(3).build((6,), Categorical(3))
    halve(subtree, x)
    assert torch.bincount(subtree.route(x)[0]).tolist() == pytest.approx([32] * 8, abs=3)


def test_sparsity_shuts_the_gates_of_features_that_are_noise():
    x = np.random.default_rng(0).normal(size=(800, 6))
    settings = {"growth.actions": [], "modules.transformer.width": 32, "refinement.min_steps": 300}
    gates = {}
    for sparsity in (0, 0.5):
        model = ant_nas.grow(
            data=(x, x[:, 2] > 0.3), teacher="none", set=settings | {"training.sparsity": sparsity}
        )
        gates[sparsity] = model.trees[0].root.edge[0].module[0].gate.detach().abs().flatten()
    noise = [0, 1, 3, 4, 5]
    assert gates[0.5][noise].max() < 0.1 * gates[0.5][2]
    assert gates[0.5][noise].sum() < 0.2 * gates[0][noise].sum()


def test_a_cap_that_nothing_meets_is_refused():
    with pytest.raises(InputError, match="smallest path with these modules has 4 parameters"):
        problem_of(folded(), max_path_params=3)
    with pytest.raises(InputError, match="No model fits the cap"):
        problem_of(stripes(), max_path_params=3, **{"growth.max_transformers": 0})


@pytest.mark.parametrize("inference", ["single", "multi"])
def test_pruning_counts_a_row_as_often_as_its_weight(inference):
    tree, x, y = random_case(5, n=64)
    weights = torch.ones(64).index_fill(0, torch.tensor([0]), 500)
    weighted = replace(rows_of(x, y), weights=weights)
    copies = rows_of(*(each.repeat_interleave(weights.long(), 0) for each in (x, y)))
    cuts = [prune(copy.deepcopy(tree), rows, inference, 0.2) for rows in (weighted, copies, rows_of(x, y))]
    assert cuts[0] == cuts[1] != cuts[2]


def test_pruning_cuts_exactly_the_unvisited_leaves():
    tree, x, y = random_case(5, n=64)
    visited = set(tree.root.route(x[:2])[0].tolist())
    n_leaves, before = len(tree.leaves()), tree(x[:2], "single").outputs
    cuts = prune(tree, rows_of(x[:2], y[:2]), "single", below=0.001)
    assert 0 < len(cuts) == n_leaves - len(visited)
    torch.testing.assert_close(tree(x[:2], "single").outputs, before)


def test_a_frozen_pretrained_root_stays_as_it_was():
    torch.manual_seed(0)
    pretrained = nn.Sequential(nn.Conv2d(3, 6, 3), nn.BatchNorm2d(6), nn.ReLU()).requires_grad_(False)
    original = {name: tensor.clone() for name, tensor in pretrained.state_dict().items()}
    ant_nas.register_transformer("pretrained")(lambda shape: pretrained)
    tree = ant_nas.grow(data=stripes(), set=QUICK | {"modules.root": "pretrained"}).trees[0]
    assert Architecture.of(tree.root).edge[0].name == "pretrained"
    assert_same_weights(tree.root.edge[0].module[0].state_dict(), original)


def test_growing_leaves_the_callers_random_state_alone():
    state = torch.get_rng_state()
    ant_nas.grow(data=folded(), set=QUICK)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("inference", ["single", "multi"])
def test_a_tree_is_calibrated_in_the_mode_that_it_is_grown_for(inference):
    soft = {"growth.fixed": True, "growth.max_depth": 2, "growth.min_steps": 30, "refinement.min_steps": 30}
    problem = problem_of(folded(), **LINEAR_LEAVES | soft, inference=inference)
    tree = fit_tree(Plan.of(problem.study.settings, problem.data), problem.data, seed=0).tree
    chosen, nlls = tree.likelihood.spread.item(), {}
    for spread in torch.logspace(-1, 1, 41):
        tree.likelihood.spread.copy_(spread)
        nlls[spread.item()] = score([tree], problem.data.validation, inference)["nll"]
    assert chosen == min(nlls, key=nlls.get)
