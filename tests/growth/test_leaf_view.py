import copy
from functools import partial

import pytest
import torch

from ant_nas.data.images.augment import augment
from ant_nas.data.settings import AugmentSettings
from ant_nas.growth.methods.leaf_view import LeafView
from tests.support.trees import brute_force_nll, random_case, random_tree, rows_of


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("inference", ["multi", "single"])
@pytest.mark.parametrize("max_bytes", [0, 2**30])
def test_the_cached_nll_is_the_whole_trees(seed, inference, max_bytes):
    tree, x, y = random_case(seed, n=16)
    for path in list(tree.leaves())[:3]:
        subtree = random_tree(seed + 100, tree.features(path, x).detach(), tree.likelihood, depth=1).root
        view = LeafView(tree, path, rows_of(x, y), inference, max_bytes=max_bytes)
        grafted = copy.deepcopy(tree)
        grafted.graft(path, copy.deepcopy(subtree))
        assert view.nll(view.log_probs(subtree)) == pytest.approx(
            brute_force_nll(grafted, x, y, inference), rel=1e-4
        )


@pytest.mark.parametrize(("spare_bytes", "is_cached"), [(0, True), (-1, False)])
def test_features_are_recomputed_only_past_the_memory_limit(spare_bytes, is_cached):
    tree, x, y = random_case(1)
    path, calls = next(iter(tree.leaves())), []
    features = tree.features(path, x)
    view = LeafView(tree, path, rows_of(x, y), "multi", max_bytes=features.nbytes + spare_bytes)
    tree.root.edge.register_forward_hook(lambda *_: calls.append(1))
    torch.testing.assert_close(view.batch(torch.arange(5))[0], features[:5])
    assert (view.n_bytes, len(calls)) == ((features.nbytes, 0) if is_cached else (0, 1))


def test_augmented_batches_differ_and_bring_their_own_surroundings():
    tree, x, y = random_case(1)
    view = LeafView(
        tree,
        next(iter(tree.leaves())),
        rows_of(x, y),
        "multi",
        augmentation=partial(augment, settings=AugmentSettings(shift=2)),
    )
    source = view.source(len(x))
    first, second = source.draw(), source.draw()
    assert first.inputs.sum() != pytest.approx(second.inputs.sum())
    assert first.surroundings.log_rest.sum() != pytest.approx(second.surroundings.log_rest.sum())
