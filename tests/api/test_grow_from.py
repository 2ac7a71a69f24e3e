import numpy as np
import pandas as pd
import pytest
import torch

import ant_nas
from ant_nas.cli import main
from ant_nas.common.errors import InputError
from ant_nas.growth.fitting import fit_tree
from ant_nas.growth.origin import load_origin
from ant_nas.growth.plan import Plan
from ant_nas.model.architecture import Architecture
from ant_nas.report.tree.growth import replay
from ant_nas.search.run.folder import RunFolder
from tests.support.data import (
    LINEAR_LEAVES,
    QUICK,
    QUICK_FLAGS,
    blobs_frame,
    folded,
    problem_of,
    stripes,
    write_class_folders,
)
from tests.support.trees import random_model

pytestmark = pytest.mark.usefixtures("no_report")

FRAME = blobs_frame()
WITHOUT_BEES = FRAME[FRAME["kind"] != "bee"]


@pytest.fixture
def saved(here):
    random_model(problem_of(WITHOUT_BEES, "kind")).save("saved")
    return {"grow_from": here / "saved"}


@pytest.mark.parametrize("seed", range(5))
def test_old_classes_keep_their_logits_when_a_new_one_comes_between_them(here, seed):
    before = problem_of(WITHOUT_BEES, "kind")
    (model := random_model(before, seed)).save("saved")
    problem = problem_of(FRAME, grow_from="saved")
    assert problem.data.preprocessing.inputs == before.data.preprocessing.inputs
    assert problem.data.preprocessing.targets.labels == ("ant", "bee", "wasp")
    x = problem.data.train.x(torch.arange(20))
    old, new = model.trees[0].root(x), load_origin(problem.study.settings, problem.data.preprocessing).root(x)
    torch.testing.assert_close((new.log_reach, new.outputs[..., [0, 2]]), tuple(old))


def test_a_search_goes_on_from_a_run_and_learns_a_new_class(here, capsys):
    WITHOUT_BEES.to_csv("first.csv", index=False)
    FRAME.iloc[:, ::-1].to_csv("more.csv", index=False)
    assert main(["search", "--data", "first.csv", "--target", "kind", "--trials", "1", *QUICK_FLAGS]) == 0
    before = (here / "runs/first/best/model.json").read_bytes()
    flags = ["--data", "more.csv", "--trials", "2", "--set", "grow_from=runs/first", *QUICK_FLAGS]
    assert main(["search", *flags]) == 0
    assert "give --test-data" in " ".join("".join(capsys.readouterr()).split())
    assert ant_nas.load("runs/more").evaluate(blobs_frame(seed=1))["single"]["error"] < 0.05
    assert (here / "runs/first/best/model.json").read_bytes() == before
    origin = RunFolder(here / "runs/more").read_history("trial-0").origin
    assert origin == Architecture.of(ant_nas.load("runs/first").trees[0].root)


def test_every_saved_leaf_may_grow_and_the_start_is_the_saved_weights(here):
    settings = LINEAR_LEAVES | {"growth.max_leaves": 2}
    ant_nas.grow(data=folded(), set=settings).save("saved")
    frozen = {"grow_from": "saved", "growth.max_leaves": 4, "training.learning_rate": 1e-9}
    problem = problem_of(folded(seed=1), **settings | frozen)
    grown = fit_tree(Plan.of(problem.study.settings, problem.data), problem.data, seed=0)
    assert [decision.path for decision in grown.history.decisions[:3]] == ["", "L", "R"]
    assert grown.history.decisions[0].winner.nll < 0  # a line has 0.9
    assert next(replay(grown.history)).n_transformers == {"": 0, "L": 0, "R": 0}


def test_new_pictures_are_read_at_the_saved_size(here):
    ant_nas.grow(data=write_class_folders(here / "small"), set=QUICK).save("saved")
    larger = write_class_folders(here / "large", ("across", "fresh"), shape=(20, 28, 3))
    model = ant_nas.grow(data=larger, set=QUICK | {"grow_from": "saved"})
    assert (model.trees[0].in_shape, model.labels) == ((3, 10, 14), ["across", "down", "fresh"])


def test_classes_that_the_data_lacks_are_announced_and_other_spellings_are_not_new(saved, caplog):
    frame = FRAME[FRAME["kind"] != "wasp"].replace({"kind": {"ant": " ANT"}})
    assert problem_of(frame, **saved).data.preprocessing.targets.labels == ("ant", "bee", "wasp")
    assert "no rows of 'wasp'" in caplog.text


@pytest.mark.parametrize(
    ("data", "changes", "message"),
    [
        (FRAME, {"grow_from": "nowhere"}, "grow_from: nowhere does not exist"),
        (FRAME, {"max_path_params": 10}, "over the cap of 10"),
        (FRAME, {"data.task": "regression"}, "the model is for classification"),
        (FRAME, {"modules.transformer": "conv"}, "it needs images"),
        (FRAME.drop(columns="a"), {}, "lacks 1 column that the model needs: 'a'"),
        (stripes(), {}, "another kind of data"),
    ],
)
def test_what_cannot_go_on_is_refused(saved, data, changes, message):
    with pytest.raises(InputError, match=message):
        problem_of(data, **saved | changes)


def test_an_ensemble_is_refused(here):
    random_model(problem_of(FRAME, "kind"), n_trees=2).save("saved")
    with pytest.raises(InputError, match="is an ensemble"):
        problem_of(FRAME, grow_from="saved")


def test_targets_in_another_order_are_refused(here):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)), columns=list("xuv"))
    random_model(problem_of(frame, ["u", "v"])).save("saved")
    with pytest.raises(InputError, match="predicts 'u', 'v'"):
        problem_of(frame, ["v", "u"], grow_from="saved")


def test_a_run_resumes_only_from_the_same_saved_model_wherever_that_lies(saved, here):
    def search(origin):
        settings = QUICK | {"grow_from": origin, "refinement.final_factor": 0}
        return ant_nas.run_search(data=FRAME, trials=1, out="run", set=settings)

    first = search("saved").summary["best"]
    (here / "saved").rename("moved")
    assert search("moved").summary["best"] == first
    random_model(problem_of(WITHOUT_BEES, "kind"), seed=1).save("saved")
    with pytest.raises(InputError, match=r"differ: the model in .*saved, which grow_from names"):
        search("saved")


def test_the_limits_of_a_compressed_target_follow_the_new_rows(here):
    x = np.random.default_rng(0).normal(size=(300, 2))
    y = np.exp(1.5 * x[:, 0])
    ant_nas.grow(data=(x, y), set=QUICK).save("first")
    compression = problem_of((x, 10 * y), grow_from="first").data.preprocessing.targets.compression
    assert compression.limits[1] > 2 * y.max()
