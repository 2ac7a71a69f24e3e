import os.path

import numpy as np
import pytest
import torch

import ant_nas
from tests.support.data import QUICK, blobs_frame, problem_of
from tests.support.trees import brute_force, random_model


@pytest.mark.parametrize("seed", range(4))
def test_paths_probabilities_and_blame_agree_with_brute_force(seed):
    frame = blobs_frame(40)
    model = random_model(problem_of(blobs_frame(), "kind"), seed)
    tree, explanation = model.trees[0], model.explain(frame)
    x = model._preprocessing.unlabelled(model._preprocessing.read(frame)).x(torch.arange(40))
    for n, own in explanation.inputs.iterrows():
        leaves, chosen = brute_force(tree, x[n])
        said = {path: model.labels[outputs.argmax()] for path, (_, outputs) in leaves.items()}
        assert (own.leaf, own.prediction, own.macs) == (
            chosen,
            said[chosen],
            tree.root.path_costs()[chosen]["macs"],
        )
        assert list(explanation.leaves.query(f"row == {n + 1}").prediction) == list(said.values())

        routers = explanation.routers.query(f"row == {n + 1}")
        assert "".join(routers.turn) == chosen
        assert np.where(routers.turn == "L", routers.p_left, 1 - routers.p_left).prod() == pytest.approx(
            leaves[chosen][0], abs=1e-4
        )

        forks = [
            os.path.commonprefix([path, chosen])  # noqa: RUF071
            for path, label in said.items()
            if label == frame.kind[n] and (path == chosen or leaves[path][0] >= 0.05)
        ]
        if chosen in forks:
            assert own.verdict == "correct"
        else:
            expected = ("routing error", max(forks, key=len) or "root") if forks else ("solver error", chosen)
            assert (own.verdict, own.blame) == expected
    nodes, n_errors = explanation.nodes, (model.predict(frame) != frame.kind).sum()
    assert nodes.n_routing_errors.sum() + nodes.n_solver_errors.sum() == nodes.n_errors[0] == n_errors > 0


def test_without_targets_there_is_no_verdict():
    model = random_model(problem_of(blobs_frame(), "kind"))
    assert model.explain(blobs_frame(5).drop(columns="kind")).nodes is None
    verdicts = model.explain(blobs_frame(3).assign(kind=["ant", "", "bee"])).inputs.verdict
    assert list(verdicts.isna()) == [False, True, False]


def test_in_regression_an_error_is_a_miss_by_over_two_deviations():
    frame = blobs_frame()
    model = ant_nas.grow(data=frame, target="a", set=QUICK | {"growth.max_leaves": 1})
    tree = model.trees[0]
    log_variance = tree(torch.zeros(1, *tree.in_shape)).outputs[0, 0, 1]
    deviation = (log_variance / 2).exp().item() * tree.likelihood.scales[0]
    is_inside = (frame.a - model.predict(frame)).abs() <= 2 * deviation
    assert 0 < is_inside.sum() < len(frame)
    assert list(model.explain(frame).inputs.verdict) == list(np.where(is_inside, "correct", "solver error"))
