from dataclasses import replace

import lightgbm
import numpy as np
import pytest
import torch
from sklearn.tree import ExtraTreeRegressor

import ant_nas
from ant_nas.common.budget import UNLIMITED, Budget
from ant_nas.growth.settings import OBJECT_TEACHER
from ant_nas.predictor.storing import store
from ant_nas.predictor.storing.serialization import Member
from ant_nas.teaching import teach as teaching
from ant_nas.teaching.blend import boosting, extra_trees
from ant_nas.teaching.blend.boosting import Boosting
from ant_nas.teaching.blend.decision_trees import summed
from ant_nas.teaching.blend.ensemble import fit_teacher, refit_teacher
from ant_nas.teaching.blend.extra_trees import ExtraTrees
from ant_nas.teaching.blend.folds import Folds
from ant_nas.teaching.teachers import BuiltInTeacher
from ant_nas.teaching.users import users_teacher
from tests.support.data import QUICK_TAUGHT, Oracle, blobs_frame, problem_of, waves

CPU = torch.device("cpu")
FORESTS = [Boosting(leaves=8, feature_share=1, rounds=80), ExtraTrees(trees=16)]


def awkward_numbers(seed):
    """Whole numbers give thresholds that rows lie on, and neighbouring floats ones that no float holds."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(400, 4)).astype(np.float32)
    x[:, 1] = x[:, 1].round()
    x[:, 2] = 1 + random.integers(6, size=400) * np.finfo(np.float32).eps
    return x, x[:, 0] + x[:, 1] + (x[:, 2] - 1) * 4e6


@pytest.mark.parametrize("seed", range(3))
def test_stored_trees_answer_as_their_libraries_do(seed):
    x, y = awkward_numbers(seed)
    new = torch.from_numpy(awkward_numbers(seed + 10)[0])

    fitted = [ExtraTreeRegressor(random_state=n).fit(x, y) for n in range(3)]
    _, module = summed([extra_trees._decision_tree(each) for each in fitted], 4, votes=False)
    expected = sum(each.predict(new) for each in fitted)
    np.testing.assert_allclose(module(new).detach().flatten(), expected, atol=1e-5)

    parameters = {"verbose": -1, "min_data_in_leaf": 3, "num_threads": 1}
    booster = lightgbm.train(parameters, lightgbm.Dataset(x, y), 10)
    roots = [each["tree_structure"] for each in booster.dump_model()["tree_info"]]
    _, module = summed([boosting._decision_tree(root, np.ones(1)) for root in roots], 4, votes=False)
    np.testing.assert_allclose(module(new).detach().flatten(), booster.predict(new.numpy()), atol=1e-5)


def fitted(recipe, rows, n_outputs):
    torch.manual_seed(0)
    folds = Folds.draw(rows, n_outputs)
    expert = recipe.fit(folds, UNLIMITED)
    answers = folds.answers(expert.module(rows.x(torch.arange(len(rows)))).detach())[0]
    return folds.loss(folds.answers(expert.outputs)), answers


@pytest.mark.parametrize("recipe", FORESTS)
def test_a_forest_finds_the_thresholds_of_each_of_several_targets(recipe):
    frame = waves(600).assign(y=lambda f: (f.a > 0.7) * 2.0 + 0.01 * f.a, z=lambda f: (f.b > -1) - 0.01 * f.b)
    rows = problem_of(frame, ["y", "z"]).data.train
    held_out_loss, answers = fitted(recipe, rows, 2)
    # Extra trees draw their thresholds at random.
    assert held_out_loss < (0.15 if isinstance(recipe, ExtraTrees) else 0.06)
    assert ((answers - rows.y).square().mean(0) < 0.04).all()


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("recipe", FORESTS)
def test_a_forest_gives_each_class_its_own_column(recipe, n_classes):
    frame = blobs_frame()
    rows = problem_of(frame[frame.kind.isin(["ant", "bee", "wasp"][:n_classes])], "kind").data.train
    held_out_loss, answers = fitted(recipe, rows, n_classes)
    assert held_out_loss < 0.3
    assert (answers.argmax(1) == rows.y).float().mean() > 0.97


@pytest.mark.parametrize("recipe", FORESTS)
def test_a_forest_follows_the_weights(recipe):
    x = np.random.default_rng(0).integers(2, size=(800, 1))
    rows = problem_of((x, np.arange(800) % 10 == 0), **{"data.class_weight": "balanced"}).data.train
    assert fitted(recipe, rows, 2)[1][:, 1].mean().item() == pytest.approx(0.5, abs=0.1)


@pytest.fixture(scope="module")
def taught():
    problem = problem_of(waves(), "y", **QUICK_TAUGHT)
    torch.manual_seed(0)
    return problem, fit_teacher(problem.data.train, problem.data.preprocessing, 0.1, UNLIMITED)


def test_a_stored_teacher_can_be_refitted_and_is_not_changed_by_it(taught, tmp_path):
    problem, tree = taught
    data = problem.data
    store.save(tmp_path / "teacher", [Member(tree, [1.0])], data.preprocessing)
    (member,), _ = store.load(tmp_path / "teacher")
    before = BuiltInTeacher(member.tree, data.preprocessing, CPU).score(data.validation)["mse"]

    refitted = refit_teacher(member.tree, data.real_rows, data.preprocessing, UNLIMITED)
    assert BuiltInTeacher(refitted, data.preprocessing, CPU).score(data.validation)["mse"] < 0.8 * before
    assert BuiltInTeacher(member.tree, data.preprocessing, CPU).score(data.validation)["mse"] == before


def test_only_our_own_teacher_labels_new_rows_for_a_refit_and_only_with_time_left(taught):
    problem, tree = taught
    data = replace(problem.data, synthetic=problem.data.train)
    settings = problem.study.settings

    def relabelled(teacher, budget):
        return teaching.retaught(data, teacher, settings, 0, budget) is not data

    assert relabelled(BuiltInTeacher(tree, data.preprocessing, CPU), UNLIMITED)
    assert not relabelled(BuiltInTeacher(tree, data.preprocessing, CPU), Budget.begin(-1))
    users = problem_of(waves(), "y", teacher=OBJECT_TEACHER).data
    assert not relabelled(users_teacher(Oracle(), users), UNLIMITED)


def test_a_teacher_that_trails_a_tree_by_chance_is_kept(monkeypatch):
    problem = problem_of(waves(), "y", **QUICK_TAUGHT)
    data = problem.data
    rival = ant_nas.grow(data=waves(), target="y", set=QUICK_TAUGHT | {"teacher": "none"}).trees[0]
    monkeypatch.setattr(teaching, "fit_tree", lambda *_, **__: Member(rival, [1.0]))

    class Astray(BuiltInTeacher):
        """It is the rival, but errs by more on the first so many rows."""

        def label(self, rows):
            labels = super().label(rows)
            labels[: self.n_rows, 0] += (labels[:, 0] - rows.y[:, 0]).sign()[: self.n_rows]
            return labels

    teacher = Astray(rival, data.preprocessing, CPU)
    for teacher.n_rows, is_dropped in [(1, False), (len(data.validation), True)]:
        assert (
            teaching._loses_to_a_tree(teacher, problem.study.settings, data, 0, UNLIMITED, CPU) == is_dropped
        )
