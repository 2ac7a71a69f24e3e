import math

import numpy as np
import pytest
import torch

from ant_nas.common.errors import InputError
from ant_nas.model.architecture import Architecture, weights_of
from ant_nas.model.likelihoods import Categorical, Gaussian
from ant_nas.model.modules.part import Part
from ant_nas.model.nodes import Branch
from ant_nas.model.tree import Tree
from ant_nas.predictor.signature import Signature
from tests.support.trees import brute_force, brute_force_nll, random_case

seeds = pytest.mark.parametrize("seed", range(12))


@seeds
def test_leaf_probabilities_are_products_of_decisions_and_sum_to_one(seed):
    tree, x, _ = random_case(seed)
    reach = tree(x).log_reach.exp().detach().numpy()
    expected = [[p for p, _ in brute_force(tree, row)[0].values()] for row in x]
    np.testing.assert_allclose(reach, expected, atol=2e-4)
    np.testing.assert_allclose(reach.sum(1), 1, atol=1e-5)


@seeds
@pytest.mark.parametrize("inference", ["multi", "single"])
def test_nll(seed, inference):
    tree, x, y = random_case(seed)
    nll = -tree(x, inference).log_prob(tree.likelihood, y).mean().item()
    assert nll == pytest.approx(brute_force_nll(tree, x, y, inference), rel=1e-4)


@seeds
def test_single_path_is_the_chosen_leaf_and_runs_each_module_on_its_own_rows_only(seed):
    tree, x, _ = random_case(seed)
    truth, seen = [brute_force(tree, row) for row in x], {}
    for path, node in tree.root.walk():
        for part in [*node.transformers, node.router if isinstance(node, Branch) else node.solver]:
            seen[path, part] = sizes = []
            part.register_forward_pre_hook(lambda _, inputs, sizes=sizes: sizes.append(len(inputs[0])))
    leaves, outputs = tree.root.route(x)
    assert [list(tree.leaves())[n] for n in leaves] == [chosen for _, chosen in truth]
    np.testing.assert_allclose(
        outputs.detach(), [all_leaves[chosen][1] for all_leaves, chosen in truth], atol=1e-5
    )
    for (path, _), sizes in seen.items():
        n_rows = sum(chosen.startswith(path) for _, chosen in truth)
        assert sizes == ([n_rows] if n_rows else [])


def test_saturated_routers_and_solvers_give_a_finite_nll_and_gradient():
    tree, x, y = random_case(3)
    with torch.no_grad():
        for part in (m for m in tree.modules() if isinstance(m, Part) and m.role != "transformer"):
            list(part.modules())[-1].weight *= 1e4
    nll = -tree(x).log_prob(tree.likelihood, y).mean()
    nll.backward()
    assert 100 < nll.item() < math.inf
    assert all(parameter.grad.isfinite().all() for parameter in tree.parameters())


@seeds
def test_architecture_as_json_and_weights_rebuild_the_tree(seed):
    tree, x, _ = random_case(seed)
    architecture = Architecture.model_validate_json(Architecture.of(tree.root).model_dump_json())
    rebuilt = Signature(tree.in_shape, tree.likelihood).restore(architecture, weights_of(tree))
    assert torch.equal(rebuilt(x).outputs, tree(x).outputs)
    assert torch.equal(rebuilt(x).log_reach, tree(x).log_reach)


def test_weights_that_do_not_fit_name_the_tensor_and_both_shapes():
    architecture = Architecture(solver="linear")
    weights = weights_of(Tree((4,), architecture.build((4,), Categorical(3)), Categorical(3)))
    with pytest.raises(
        InputError, match=r"weight is stored with shape \(3, 4\) and needed with shape \(3, 5\)"
    ):
        Signature((5,), Categorical(3)).restore(architecture, weights)


@seeds
def test_cutting_a_leaf_changes_nothing_for_rows_that_went_elsewhere(seed):
    tree, x, _ = random_case(seed)
    (leaves, before), n_leaves = tree.root.route(x), len(tree.leaves())
    tree.cut(list(tree.leaves())[seed % n_leaves])
    others = leaves != seed % n_leaves
    assert len(tree.leaves()) == n_leaves - 1
    torch.testing.assert_close(tree.root.route(x)[1][others], before[others])


def test_costs_match_a_count_by_hand():
    conv = {"name": "conv", "width": 4, "kernel": 3}
    architecture = Architecture(
        edge=[conv | {"downsample": True}],
        router="gap",
        left={"solver": "linear"},
        right={"edge": [conv], "solver": "gap"},
    )
    tree = Tree((3, 8, 6), architecture.build((3, 8, 6), Categorical(10)), Categorical(10))
    # (parameters, multiply-accumulates); a convolution has no bias, and its batch norm has 2 × 4 parameters.
    trunk = np.array([3 * 9 * 4 + 8, 3 * 9 * 4 * 8 * 6]) + np.array([4 + 1, 4])
    left = np.array([4 * 4 * 3 * 10 + 10, 4 * 4 * 3 * 10])
    right = np.array([4 * 9 * 4 + 8, 4 * 9 * 4 * 4 * 3]) + np.array([4 * 10 + 10, 4 * 10])
    for n, cost in enumerate(tree.costs([0.25, 0.75]).values()):
        assert cost == {
            "multi": trunk[n] + left[n] + right[n],
            "single": trunk[n] + 0.25 * left[n] + 0.75 * right[n],
            "max_path": trunk[n] + max(left[n], right[n]),
        }


@seeds
def test_the_whole_count_is_every_parameter(seed):
    tree, _, _ = random_case(seed)
    assert tree.costs([0] * len(tree.leaves()))["n_params"]["multi"] == sum(
        p.numel() for p in tree.parameters()
    )


def test_calibration_finds_the_true_spread():
    torch.manual_seed(0)
    gaussian, categorical, logits = Gaussian([1]), Categorical(3), torch.randn(4000, 1, 3)
    gaussian.calibrate(torch.zeros(4000, 1), torch.zeros(4000, 1, 2), 3.16 * torch.randn(4000, 1))
    categorical.calibrate(
        torch.zeros(4000, 1), 2 * logits, torch.distributions.Categorical(logits=logits[:, 0]).sample()
    )
    assert (gaussian.spread.item(), categorical.spread.item()) == pytest.approx((3.16, 2), rel=0.02)


def test_calibration_stays_modest_when_every_row_is_right():
    likelihood, y = Categorical(2), torch.arange(100) % 2
    logits = 3.0 * torch.nn.functional.one_hot(y).unsqueeze(1)
    likelihood.calibrate(torch.zeros(100, 1), logits, y)
    assert 0.99 < likelihood.expectation(likelihood.widen(logits, likelihood.spread)).max() < 0.999


def test_a_leafs_variance_has_a_floor():
    head = Gaussian([1]).head()
    head.log_variance.data.fill_(-1000)
    assert head(torch.zeros(1, 1))[0, 1].exp().item() == pytest.approx(1e-5)
