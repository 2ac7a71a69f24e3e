import pytest
import torch

from ant_nas.model.likelihoods import Categorical, Gaussian
from ant_nas.model.packing import Pack, _OwnSolver, packed
from ant_nas.predictor.scoring.evaluation import leaf_shares, score
from ant_nas.training.refining.pruning import prune_deep
from tests.support.trees import brute_force_nll, deep_tree, random_case, rows_of


def case(seed, n=200):
    torch.manual_seed(seed)
    x = torch.randn(n, 5)
    if seed % 2:
        return deep_tree(seed, x, Categorical(4)), x, torch.randint(4, (n,))
    return deep_tree(seed, x, Gaussian([2, 0.5])), x, torch.randn(n, 2)


@pytest.mark.parametrize("inference", ["single", "multi"])
@pytest.mark.parametrize("seed", range(4))
def test_a_pack_scores_as_brute_force_does(seed, inference):
    tree, x, y = case(seed)
    assert isinstance(packed(tree).root, Pack)
    found = score([tree], rows_of(x[:30], y[:30]), inference)["nll"]
    assert found == pytest.approx(brute_force_nll(tree, x[:30], y[:30], inference), rel=1e-4)


def test_a_tree_with_other_modules_is_left_as_it_is():
    tree, _, _ = random_case(0)
    assert packed(tree) is tree


@pytest.mark.parametrize("seed", range(4))
def test_a_beam_is_a_rows_own_leaf_and_two_others_with_less_weight(seed):
    tree, x, _ = case(seed)
    log_reach, outputs = Pack(tree.root).beam(x)
    torch.testing.assert_close(outputs[:, 0], tree.root.route(x)[1])
    assert (log_reach.argmax(1) == 0).all()
    leaves = (outputs.unsqueeze(2) - tree.root(x).outputs.unsqueeze(1)).abs().amax(3).min(2)
    assert leaves.values.max() < 1e-4
    assert all(len(set(row)) == 3 for row in leaves.indices.tolist())


def test_the_solvers_own_gradient_is_right():
    torch.manual_seed(0)
    features, solvers = (torch.randn(shape, requires_grad=True) for shape in [(9, 4), (3, 2, 4)])
    leaves, weights = torch.randint(3, (9,)), torch.randn(9, 2)
    outputs = (
        _OwnSolver.apply(features, solvers, leaves),
        torch.einsum("nf,nkf->nk", features, solvers[leaves]),
    )
    found, expected = (torch.autograd.grad((each * weights).sum(), [features, solvers]) for each in outputs)
    torch.testing.assert_close(found, expected)


def test_changing_a_shared_pack_changes_its_tree():
    tree, x, _ = case(0)
    before, pack = tree.root(x).outputs, Pack(tree.root)
    with pack.shared(), torch.no_grad():
        for parameter in pack.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    assert not torch.allclose(tree.root(x).outputs, before)
    torch.testing.assert_close(tree.root(x), pack(x), atol=1e-4, rtol=1e-4)


def test_balancing_brings_rows_back_to_a_side_that_had_none():
    tree, x, _ = case(1)
    pack = Pack(tree.root)
    pack.routers.data[0, -1] += 15
    n_left = len(tree.root.left.leaves())
    assert (pack.route(x)[0] < n_left).all()
    pack.balancing = 0.3
    for _ in range(100):
        pack.beam(x)
    assert (pack.route(x)[0] < n_left).float().mean() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("seed", range(4))
def test_pruning_cuts_exactly_the_leaves_without_rows(seed):
    tree, x, y = case(seed)
    rows, before = rows_of(x[:12], y[:12]), tree(x[:12], "single").outputs
    n_visited = sum(share > 0 for share in leaf_shares(tree, rows))
    assert prune_deep(tree, rows, below=0.001)
    assert len(tree.leaves()) == n_visited
    torch.testing.assert_close(tree(x[:12], "single").outputs, before)
