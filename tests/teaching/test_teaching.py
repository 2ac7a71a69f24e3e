import json
import shutil

import numpy as np
import pytest
import torch
from scipy.special import expit
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import ant_nas
from ant_nas.common.budget import UNLIMITED
from ant_nas.config.problem import load_problem
from ant_nas.data.images.synthetic import Blender
from ant_nas.growth.settings import OBJECT_TEACHER
from ant_nas.teaching import built_in
from ant_nas.teaching import teach as teaching
from ant_nas.teaching.users import users_teacher
from tests.support.data import QUICK, Oracle, blobs_frame, problem_of, stripes, waves
from tests.support.processes import studies_of

pytestmark = pytest.mark.usefixtures("no_report")

TAUGHT = {key: value for key, value in QUICK.items() if key != "teacher"} | {
    "refinement.refit_steps": 30,
    "growth.epochs": 0,
    "refinement.epochs": 0,
    "experimental.teacher_effort": 0.31,
    "experimental.max_synthetic_rows": 4000,
}


def search(out, **options):
    return ant_nas.run_search(
        **{"data": waves(), "target": "y", "trials": 1, "set": TAUGHT} | options, out=out
    )


@pytest.fixture(scope="module")
def taught_run(tmp_path_factory):
    return search(tmp_path_factory.mktemp("taught") / "run")


def test_the_teacher_is_stored_scored_and_shown(taught_run):
    scores, test = taught_run.summary["teacher"], waves().iloc[problem_of(waves(), "y").test.index]
    assert ant_nas.load(taught_run.out / "teacher").evaluate(test)["single"] == pytest.approx(
        scores["test"], rel=1e-3
    )
    assert scores["test"]["mse"] < 0.1 * test["y"].var()
    assert f"{scores['synthetic_rows']:,} synthetic rows" in (taught_run.out / "report.html").read_text()
    assert "training.synthetic_share" in taught_run.summary["best"]["params"]


def test_a_resumed_run_keeps_its_teacher_and_needs_it(taught_run, here, monkeypatch):
    shutil.copytree(taught_run.out, "run")
    monkeypatch.setattr(built_in, "fit_teacher", None)
    assert search("run").summary["best"] == taught_run.summary["best"]
    teacher = search("run", trials=2).summary["teacher"]
    assert teacher == taught_run.summary["teacher"] | {"agreement": teacher["agreement"]}
    shutil.rmtree("run/teacher")
    with pytest.raises(ant_nas.InputError, match="cannot be resumed without its teacher"):
        search("run", trials=3)


def test_the_best_model_is_refitted_and_its_validation_score_is_from_before(taught_run):
    best, problem = taught_run.summary["best"], problem_of(waves(), "y")
    validation, test = (waves().iloc[rows.index] for rows in (problem.data.validation, problem.test))
    chosen = ant_nas.load(taught_run.out / best["models"][0])
    assert best["refitted"]
    assert best["validation"]["single"] == pytest.approx(chosen.evaluate(validation)["single"], rel=1e-4)
    assert best["test"]["single"] == pytest.approx(taught_run.model.evaluate(test)["single"], rel=1e-4)
    assert not np.allclose(chosen.predict(test), taught_run.model.predict(test))


def test_validation_rows_that_were_given_apart_are_never_trained_on(here):
    assert not search("run", val_data=waves(50, 1), teacher=Oracle()).summary["best"]["refitted"]


def test_no_held_out_row_reaches_the_teacher_or_its_synthetic_rows(monkeypatch):
    monkeypatch.setattr(teaching, "_loses_to_a_tree", lambda *_: False)

    def pool(frame):
        problem = problem_of(frame, "y", **{"experimental.teacher_effort": 0.015})
        return teaching.teach(
            problem.study.settings, problem.data, None, 0, UNLIMITED, torch.device("cpu")
        ).synthetic

    changed = waves()
    changed.loc[np.setdiff1d(np.arange(400), problem_of(changed, "y").data.train.index), ["a", "y"]] += 1
    first, second = pool(waves()), pool(changed)
    assert torch.equal(first.inputs, second.inputs)
    assert torch.equal(first.y, second.y)


def test_a_deep_tree_that_is_taught_beats_a_chain_under_the_same_cap():
    settings = {
        "growth.min_steps": 100,
        "refinement.min_steps": 400,
        "refinement.epochs": 0,
        "growth.max_leaves": 128,
        "experimental.router_share": 0.6,
    }
    options = {"data": waves(), "target": "y", "max_path_params": 120, "teacher": Oracle()}
    tree = ant_nas.grow(**options, set=settings | {"refinement.refit_steps": 0})
    chain = ant_nas.grow(
        **options, set=settings | {"refinement.refit_steps": 0, "growth.actions": ["deepen"]}
    )
    assert len(tree.trees[0].leaves()) >= 8
    assert tree.costs["n_params"]["max_path"] <= 120
    errors = [model.evaluate(waves(seed=1))["single"]["mse"] for model in (tree, chain)]
    assert errors[0] < 0.8 * errors[1]


def test_a_deep_split_has_shallower_rivals_among_the_trials(here):
    settings = TAUGHT | {"growth.max_leaves": 32, "modules.transformer.width": 64}
    search("run", max_path_params=200, teacher=Oracle(), set=settings)
    splits = [
        t
        for t in studies_of("run")["tabular/growth/0"]
        if t.params == {"step": 1, "leaf": 1, "action": "split"}
    ]
    assert len(splits) > 1


def test_a_teacher_that_is_clearly_worse_than_a_tree_is_dropped(here, caplog):
    useless = DummyRegressor(strategy="constant", constant=9).fit(waves()[["a", "b", "soil"]], waves()["y"])
    assert search("run", teacher=useless).summary["teacher"] is None
    assert "so it is dropped" in caplog.text


def test_a_run_refuses_to_go_on_with_another_teacher(here):
    search("run", teacher=Oracle())
    with pytest.raises(ant_nas.InputError, match="its teacher gives other answers"):
        search("run", teacher=Oracle(shift=0.2), trials=2)


def test_a_users_classifier_gets_its_own_columns_and_keeps_its_labels(monkeypatch):
    monkeypatch.setattr(teaching, "_loses_to_a_tree", lambda *_: False)
    seen, frame = blobs_frame(seed=1), blobs_frame().drop(columns="colour")
    forest = RandomForestClassifier(5, random_state=0).fit(seen[["b", "a"]], seen["kind"])
    only_taught = TAUGHT | {"training.synthetic_share": 1, "refinement.min_steps": 150}
    shuffled = frame.assign(kind=np.roll(frame["kind"], 1))
    model = ant_nas.grow(data=shuffled, val_data=frame, target="kind", teacher=forest, set=only_taught)
    assert model.evaluate(frame)["single"]["error"] < 0.05


def test_a_saved_model_can_teach(taught_run, here):
    result = search("run", data=waves(seed=1), teacher=taught_run.out / "teacher")
    assert result.summary["teacher"]["test"]["mse"] < 0.2
    assert not (here / "run/teacher").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"teacher": 7}, "teacher: got int"),
        ({"teacher": "nowhere"}, "--teacher: .*nowhere does not exist"),
        ({"teacher": RandomForestClassifier()}, "The teacher's predict failed"),
        ({"teacher": Oracle(), "data": stripes(), "target": None}, "The teacher's predict"),
    ],
)
def test_a_teacher_that_cannot_serve_is_refused_before_anything_is_written(here, options, message):
    with pytest.raises(ant_nas.InputError, match=message):
        search("run", **options)
    assert not (here / "run").exists()


def test_a_users_folder_named_teacher_is_not_overwritten(here):
    (here / "run/teacher").mkdir(parents=True)
    (here / "run/teacher/model.json").write_text(json.dumps({"mine": 1}))
    with pytest.raises(ant_nas.InputError, match="would be replaced"):
        search("run")


@pytest.mark.parametrize("settings", [{"recipe": "paper"}, {"teacher": "none"}])
def test_the_papers_recipe_has_no_teacher(settings):
    study = problem_of(waves(), "y", **settings).study
    assert study.settings.teacher == "none"
    assert "training.synthetic_share" not in study.space.start()


@pytest.mark.parametrize("own_weights", [None, "balanced"])
def test_a_users_teacher_follows_the_class_weights_once(own_weights):
    random = np.random.default_rng(0)
    x = random.normal(size=(4000, 1))
    y = random.random(4000) < expit(x[:, 0] - 3)
    data = load_problem(None, {"data": {"class_weight": "balanced"}, "teacher": OBJECT_TEACHER}, (x, y)).data
    model = LogisticRegression(class_weight=own_weights).fit(x, y)
    rare = users_teacher(model, data).label(data.train)[:, 1]
    assert data.train.mean(rare).item() == pytest.approx(0.5, abs=0.07)


def test_synthetic_images_follow_the_weights():
    images = np.zeros((100, 4, 4), np.uint8)
    images[:10] = 200
    train = problem_of((images, np.arange(100) < 10), **{"data.class_weight": "balanced"}).data.train
    torch.manual_seed(0)
    assert Blender(train).draw(1000).inputs.float().mean().item() == pytest.approx(100, abs=10)
