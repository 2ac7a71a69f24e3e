"""Exits, and the cap on the mean cost."""

import copy

import pytest
import torch

import ant_nas
from ant_nas.api.options import SearchOptions
from ant_nas.growth.actions import EXIT
from ant_nas.growth.fitting import fit_tree
from ant_nas.growth.plan import Plan
from ant_nas.model.architecture import Architecture
from ant_nas.model.exits import exits_of, set_threshold
from ant_nas.model.modules.routers import Margin
from ant_nas.predictor.scoring.evaluation import leaf_shares, score
from ant_nas.predictor.storing import store
from ant_nas.training.refining.exits import ExitSweep, keep_within
from ant_nas.training.refining.refit import refit
from tests.support.data import folded
from tests.support.zoo import problem, zoo_model

CAP = 12_000
BRIEF = {"growth.min_steps": 40, "refinement.min_steps": 80, "refinement.epochs": 0}


def digits(**settings):
    return SearchOptions(study="digits", set=BRIEF | {"max_mean_macs": CAP} | settings).tree_problem()


def mean_macs(tree, rows):
    return tree.costs(leaf_shares(tree, rows))["macs"]["single"]


@pytest.fixture(scope="module")
def grown():
    posed = digits()
    return fit_tree(posed.study.plan(posed.data), posed.data, seed=0), posed.data


def test_hard_inputs_pass_the_cap_and_the_mean_does_not(grown):
    fitted, data = grown
    decision = fitted.history.decisions[-1]
    assert [each.name for each in decision.attempts] == ["keep", "exit"]
    assert decision.chosen == "exit"
    assert (
        mean_macs(fitted.tree, data.validation)
        <= CAP
        < fitted.tree.costs([0] * len(fitted.tree.leaves()))["macs"]["max_path"]
    )
    sweep = ExitSweep.of(fitted.tree, data.validation)
    assert fitted.validation["single"]["nll"] < sweep.nlls[0]


def test_a_router_judges_the_answer_of_its_own_leaf(grown):
    fitted, data = grown
    root = fitted.tree.root
    features, logits = root.decide(data.validation.x(torch.arange(50)))
    first, second = root.left.solver(features).topk(2).values.T
    assert (first - second - logits).std() < 1e-4


def test_the_sweep_agrees_with_running_the_tree_at_each_threshold():
    (tree,) = zoo_model("exits", "images").trees
    rows = problem("images").data.train
    sweep = ExitSweep.of(tree, rows)
    assert sweep.macs[0] < sweep.macs[-1]
    for n in range(0, 60, 7):
        set_threshold(tree.root, sweep.thresholds[n].item())
        scores = score([tree], rows, "single")
        expected = [scores["nll"], scores["error"], mean_macs(tree, rows)]
        assert [sweep.nlls[n], sweep.errors[n], sweep.macs[n]] == pytest.approx(expected, rel=1e-4)
    cap = int(sweep.macs[[0, -1]].mean())
    set_threshold(tree.root, 100)
    keep_within(tree, rows, cap)
    assert sweep.macs[0] < mean_macs(tree, rows) <= cap


@pytest.mark.parametrize(
    "caps", [{}, {"max_path_params": 900}, {"max_path_macs": 15_000}, {"max_bytes": 9000}]
)
def test_the_other_caps_hold_on_the_deepest_path(caps):
    posed = digits(**caps)
    settings = posed.study.space.starting_settings()
    layout = Plan.of(settings, posed.data).layout
    root = layout.signature.new_tree(layout.expected()).root
    assert layout.limits.admits(root, layout.top)
    below = Architecture.of(root).edge_lengths() | {"": 0}
    assert below == EXIT.edge_lengths(len(exits_of(root)))


def test_a_model_with_exits_grows_on_with_a_new_class_and_within_a_tighter_cap(grown, here):
    fitted, data = grown
    store.save(here / "first", [fitted.member], data.preprocessing)
    x = data.train.raw(torch.arange(300))[..., 0].numpy()
    y = data.train.y[:300].numpy().copy()
    y[:20] = 10
    options = {"study": "digits", "data": (x, y), "set": BRIEF | {"grow_from": "first"}}
    model = ant_nas.grow(**options, max_mean_macs=CAP - 2000)
    assert (len(model.labels), bool(exits_of(model.trees[0].root))) == (11, True)
    assert model.costs["macs"]["single"] <= CAP - 2000
    with pytest.raises(ant_nas.InputError, match="that no exit saves"):
        ant_nas.grow(**options, max_mean_macs=100)


def test_a_refit_leaves_the_exits_true_to_their_leaves_and_to_the_cap(grown):
    fitted, data = grown
    settings = digits(**{"refinement.refit_steps": 10}).study.settings
    tree = refit(fitted.member, data, settings, seed=0).member.tree
    copied, own = (next(part.parameters()) for part in (tree.root.router, tree.root.left.solver))
    assert torch.equal(copied, own)
    assert mean_macs(tree, data.validation) <= CAP


def test_without_exits_every_path_keeps_within_the_mean():
    model = ant_nas.grow(data=folded(), max_mean_macs=150, teacher="none", set=BRIEF)
    assert model.costs["macs"]["max_path"] <= 150
    with pytest.raises(ant_nas.InputError, match="Raise --max-mean-macs"):
        ant_nas.grow(data=folded(), max_mean_macs=1)
    with pytest.raises(ant_nas.InputError, match=r"Raise --max-path-macs\."):
        ant_nas.grow(data=folded(), max_mean_macs=1000, max_path_macs=1)


@pytest.mark.parametrize(("limit", "n_exits"), [({"growth.max_leaves": 1}, 0), ({"growth.max_depth": 1}, 1)])
def test_no_width_is_given_up_for_exits_that_growth_may_not_add(limit, n_exits):
    posed = digits(**limit)
    layout = posed.study.plan(posed.data).layout
    assert layout.expected().depth == n_exits


def test_in_int8_too_every_row_trains_both_sides_of_an_exit():
    root = copy.deepcopy(zoo_model("exits", "images").trees[0]).root
    root.set_precision("int8")
    router = exits_of(root.train())[0].router
    assert router(torch.randn(4, *router.in_shape)).flatten().tolist() == pytest.approx(
        [Margin.TRAINING_LOGIT] * 4
    )
