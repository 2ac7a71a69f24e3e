import copy
import itertools
import math
from types import SimpleNamespace

import pytest
import torch
from torch import nn

from ant_nas.common.budget import Budget
from ant_nas.config.study import load_study
from ant_nas.data.images.augment import augment
from ant_nas.data.settings import AugmentSettings
from ant_nas.model.architecture import Architecture
from ant_nas.model.likelihoods import Categorical
from ant_nas.model.nodes import Branch
from ant_nas.model.torch_state import seeded
from ant_nas.training import loop
from ant_nas.training.batches import Batch, shuffled_positions
from ant_nas.training.failures import Diverged
from ant_nas.training.fusion import Fused
from ant_nas.training.objective import Objective
from ant_nas.training.optimizers import AdamW, _orthogonalise
from ant_nas.training.schedule import Schedule
from tests.support.trees import brute_force, brute_force_nll, density, random_case, random_tree, rows_of

FAST, PAPER = (load_study("cifar10", {"recipe": recipe}).settings for recipe in ("fast", "paper"))


def run(schedule, values, **options):
    module, progresses, weights = nn.Linear(1, 1), [], []

    def loss(batch, progress):
        progresses.append(progress)
        return module.weight.sum()

    def validate():
        weights.append(module.weight.item())
        return values[len(weights) - 1]

    fit = loop.train(
        module, SimpleNamespace(draw=lambda: None), loss, validate, FAST.training, schedule, **options
    )
    return fit, progresses, weights.index(module.weight.item())


@pytest.mark.parametrize("n_steps", [3, 7, 49, 100])
def test_it_takes_exactly_its_steps_and_ends_at_the_best_check(n_steps):
    fit, progresses, kept = run(Schedule(n_steps, n_checks=3), [2, 1, 3])
    assert (len(progresses), fit.curve[-1][0], kept) == (n_steps, n_steps, 1)


def ticking(seconds):
    """A budget whose clock moves on by a second each time that it is read."""
    ticks = itertools.chain([0], itertools.count())
    return Budget(0, seconds, lambda: next(ticks))


def test_a_deadline_compresses_the_schedule_rather_than_cutting_it_off():
    fit, progresses, _ = run(Schedule(10**6, n_checks=2), [2, 1], budget=ticking(10))
    assert progresses == pytest.approx([n / 10 for n in (0, 1, 2, 3, 4, 5, 7, 8, 9)])  # a validation took one
    assert [step for step, _ in fit.curve] == [5, 9]


@pytest.mark.parametrize(("deadline", "checked"), [(1000, [2, 8, 10]), (math.inf, [2, 4, 6, 8, 10])])
def test_against_the_clock_validations_keep_to_their_share(deadline, checked):
    fit, _, _ = run(
        Schedule(10, n_checks=5, validation_share=0.125), [5, 4, 3, 2, 1], budget=ticking(deadline)
    )
    assert [step for step, _ in fit.curve] == checked


def test_nan_is_an_error():
    with pytest.raises(Diverged):
        run(Schedule(4, n_checks=2), [1, math.nan])


def test_the_papers_refinement_divides_the_rate_by_ten_every_fifty_epochs():
    schedule = Schedule.for_refinement(PAPER, n_rows=45_000, effort=1)
    assert (schedule.n_steps, schedule.n_checks) == (200 * (45_000 // 512), 200)
    assert [schedule.rate(epoch / 200) for epoch in (0, 49, 50, 100, 199)] == pytest.approx(
        [1, 1, 0.1, 0.01, 0.001]
    )
    assert (PAPER.training.learning_rate, PAPER.training.optimizer, PAPER.growth.patience) == (
        0.001,
        "adam",
        5,
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_loss_starts_as_the_mixtures_nll_and_hardens_into_the_leaves_own(seed):
    tree, x, y = random_case(seed)
    unbalanced = FAST.model_copy(update={"experimental": FAST.experimental.model_copy(update={"balance": 0})})
    hardening, plain = (
        Objective(tree.root, tree.likelihood, s, smoothing=0, n_rows=1) for s in (unbalanced, PAPER)
    )
    own = sum(
        -p * math.log(density(tree.likelihood, outputs, target))
        for row, target in zip(x, y, strict=True)
        for p, outputs in brute_force(tree, row)[0].values()
    )
    mixture = pytest.approx(brute_force_nll(tree, x, y, "multi"), rel=1e-4)
    assert hardening(Batch(x, y), 0).item() == mixture
    assert plain(Batch(x, y), 1).item() == mixture
    assert hardening(Batch(x, y), 1).item() == pytest.approx(own / len(x), rel=1e-4)


@pytest.mark.parametrize("seed", range(12))
def test_the_fused_tree_has_the_outputs_and_gradients_of_the_plain_one(seed):
    tree, x, y = random_case(seed)
    found = []
    for forward in (tree.root, Fused(tree.root)):
        mixture = forward(x)
        loss = mixture.log_prob(tree.likelihood, y).sum()
        found.append((*mixture, *torch.autograd.grad(loss, list(tree.root.parameters()))))
    torch.testing.assert_close(*found, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    "options", [{}, {"batch_norm": False, "dense_layers": 2}, {"layers": 2, "kernel": 2}]
)
def test_routers_that_share_a_convolution_train_as_they_do_alone(options):
    torch.manual_seed(0)
    x, y, likelihood = torch.randn(16, 2, 6, 5), torch.randint(3, (16,)), Categorical(3)
    node = {"solver": "gap"}
    for _ in range(2):
        node = {"router": {"name": "conv", "width": 3, **options}, "left": node, "right": node}
    plain = Architecture(**node).build((2, 6, 5), likelihood).train()
    fused, found = copy.deepcopy(plain), []
    for root, forward in [(plain, plain), (fused, Fused(fused))]:
        loss = forward(x).log_prob(likelihood, y).sum()
        found.append((loss, *torch.autograd.grad(loss, list(root.parameters())), *root.buffers()))
    torch.testing.assert_close(*found, atol=1e-5, rtol=1e-4)


def test_a_hard_tree_of_many_leaves_loses_nothing_by_learning_rows_at_their_likeliest_leaves():
    torch.manual_seed(0)
    x, y, likelihood = torch.randn(40, 5), torch.randint(3, (40,)), Categorical(3)
    tree = random_tree(0, x, likelihood, depth=4, fullness=1)
    with torch.no_grad():
        for _, node in tree.root.walk():
            for parameter in list(node.router.parameters())[-2:] if isinstance(node, Branch) else ():
                parameter *= 30
    unbalanced = FAST.model_copy(update={"experimental": FAST.experimental.model_copy(update={"balance": 0})})
    loss = Objective(tree.root, likelihood, unbalanced, smoothing=0, n_rows=40)(Batch(x, y), 0)
    assert len(tree.leaves()) == 16
    assert loss.item() == pytest.approx(brute_force_nll(tree, x, y, "multi"), rel=1e-3)


def test_a_warp_is_the_affine_map_that_torch_would_make():
    x = torch.randn(4, 2, 6, 9)
    with seeded(0):
        found = augment(x, AugmentSettings(warp=0.2))
    with seeded(0):
        maps = torch.eye(2, 3) + torch.empty(4, 2, 3).uniform_(-0.2, 0.2)
    grid = nn.functional.affine_grid(maps, x.shape, align_corners=False)
    expected = nn.functional.grid_sample(x, grid, padding_mode="border", align_corners=False)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_muons_step_is_nearly_orthogonal(shape):
    torch.manual_seed(0)
    singular_values = torch.linalg.svdvals(_orthogonalise([1e-4 * torch.randn(shape)])[0])
    assert 0.6 < singular_values.min() <= singular_values.max() < 1.25


@pytest.mark.parametrize("rank", [1, 3, 16])
def test_muons_step_keeps_the_singular_vectors_and_maps_each_value_on_its_own(rank):
    torch.manual_seed(0)
    matrix = torch.randn(16, rank) @ torch.randn(rank, 144)
    left, values, right = torch.linalg.svd(matrix.double() / matrix.norm(), full_matrices=False)
    for _ in range(3):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    torch.testing.assert_close(
        _orthogonalise([matrix])[0], (left * values @ right).float(), atol=1e-4, rtol=0
    )


def test_adamw_takes_the_steps_of_torchs_own():
    torch.manual_seed(0)
    ours = nn.ModuleList([nn.Linear(3, 2), nn.Linear(3, 2)])
    theirs = copy.deepcopy(ours)
    own, reference = (
        AdamW(list(ours.parameters()), 0.3, 0.999),
        torch.optim.AdamW(theirs.parameters(), 0.1, weight_decay=0.3),
    )
    for step, x in enumerate(torch.randn(7, 5, 3)):
        for layers in (ours, theirs):
            layers[step % 2](x).square().sum().backward()
        own.step(0.1)
        reference.step()
        reference.zero_grad()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize(("n_rows", "batch_size", "expected"), [(9, 1, 1), (9, 4, 4), (3, 8, 3), (1, 8, 2)])
def test_every_batch_has_one_size(n_rows, batch_size, expected):
    positions = shuffled_positions(rows_of(torch.zeros(n_rows, 1), torch.zeros(n_rows)), batch_size)
    assert {len(next(positions)) for _ in range(20)} == {expected}


def test_a_soft_target_is_the_mean_of_the_hard_ones_that_it_mixes():
    torch.manual_seed(0)
    likelihood, outputs, soft = Categorical(3), torch.randn(5, 2, 3), torch.randn(5, 3).softmax(1)
    expected = sum(soft[:, [k]] * likelihood.log_prob(outputs, torch.full((5,), k)) for k in range(3))
    torch.testing.assert_close(likelihood.log_prob(outputs, soft), expected)
