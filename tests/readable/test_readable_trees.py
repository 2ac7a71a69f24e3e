"""A readable tree is its text, keeps its caps, and exports like any other."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import ant_nas
from ant_nas.model.terms import Form
from tests.readable.by_hand import Reader, number
from tests.readable.tables import ODD, loans, with_target
from tests.support.compilers import SANITIZERS, run_here
from tests.support.data import QUICK, stripes

TASKS = ["quantity", "two quantities", "two classes", "three classes"]
UNTAUGHT = {"teacher": "none", "set": {"training.term_penalty": 0.3, "growth.max_leaves": 4}}


@pytest.fixture(scope="module")
def models():
    def grown(task):
        frame, targets = with_target(task)
        return ant_nas.grow(data=frame, target=targets, max_terms=12, **UNTAUGHT)

    return {task: grown(task) for task in TASKS}


@pytest.fixture(scope="module")
def new_rows():
    """These have gaps where training had none, a new category, and cells far outside their range."""
    frame, _ = loans(300, seed=1)
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.05)
    frame.loc[:4, "home"] = "Boat"
    frame.loc[5:7, "income"] = [0, 2e5, 4e5]
    return frame


def answers_of(model, rows):
    return model.predict_proba(rows) if model.labels else model.predict(rows).reshape(len(rows), -1)


@pytest.mark.parametrize("task", TASKS)
def test_the_printed_tree_gives_the_models_answers(task, models, new_rows):
    model = models[task]
    reader = Reader(repr(model))
    rows = new_rows.to_dict("records")
    expected = answers_of(model, new_rows)
    by_hand = np.array([reader.answer(row) for row in rows])
    assert (np.abs(by_hand - expected) < 1e-4 * expected.std(0)).all()
    n_read = [reader.outputs(row)[1] for row in rows]
    assert n_read == model.explain(new_rows).inputs["terms"].tolist()
    assert max(n_read) == model.costs["terms"]["max_path"] <= 12


def test_it_speaks_of_every_kind_of_column_in_the_users_words(models):
    text = "\n".join(map(repr, models.values()))
    for words in [
        "smokes is Yes",
        "age is missing",
        " kg",
        "%",
        "2022-0",
        ":00:00",
        "1700000",
        '"if"',
    ]:
        assert words in text
    assert '"cost (\\"net\\") is <b>high</b>"' in text
    assert all(len(model.trees[0].leaves()) > 1 for model in list(models.values())[:2])


def test_its_numbers_are_round(models):
    body = Reader(repr(models["quantity"])).body
    sizes = [line.split()[1] for line in body if line.split()[0] in "+−"]
    assert len(sizes) > 10
    assert max(len(f"{number(size):f}".replace(".", "").strip("0")) for size in sizes) <= 3


def test_it_finds_a_tree_that_the_data_came_from():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(0, 100, (2000, 5)), columns=list("abcde"))
    frame["soil"] = random.choice(["clay", "loam", "peat", "sand", "silt"], len(frame))
    is_heavy = frame.soil.isin(["clay", "silt"])
    frame["y"] = np.where(is_heavy, 2 * (frame.a - 60).clip(0), 100 - frame.b / 2 + 30 * (frame.c > 20))
    frame["y"] += random.normal(0, 2, len(frame))
    model = ant_nas.grow(
        data=frame, target="y", max_terms=3, teacher="none", set={"training.term_penalty": 4}
    )
    lines = [line.strip() for line in Reader(repr(model)).body]
    assert [re.sub(r"\d+\.\d\d+", lambda slope: f"{float(slope[0]):.1g}", line) for line in lines] == [
        "if soil is clay or silt:",
        "0",
        "+ 2 × max(0, a − 60)",
        "else:",
        "75",
        "− 0.5 × (b − 50)",
        "+ 30 if c > 20",
    ]


def test_noise_gets_no_leaves_and_no_terms():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(400, 3)), random.integers(2, size=400)
    model = ant_nas.grow(data=(x, y), max_terms=5, teacher="none", set={"training.term_penalty": 8})
    assert model.costs["terms"]["multi"] == 0
    assert np.ptp(model.predict_proba(x), axis=0).max() == 0
    assert not model.contributions(x).drop(columns="base").to_numpy().any()


@pytest.mark.parametrize("task", TASKS)
def test_its_contributions_add_up_and_name_only_what_is_on_the_path(task, models, new_rows):
    model = models[task]
    answers = answers_of(model, new_rows).astype(float)
    for n, output in enumerate(model.labels or ["y", "z"][: answers.shape[1]]):
        pushes = model.contributions(new_rows, output=output)
        is_resolved = (answers[:, n] > 1e-3) & (answers[:, n] < 1 - 1e-3) if model.labels else slice(None)
        expected = logit(answers[:, n]) if model.labels else answers[:, n]
        assert pushes.sum(axis=1).to_numpy()[is_resolved] == pytest.approx(
            expected[is_resolved], abs=1e-3 * expected[is_resolved].std()
        )
        assert pushes["base"].nunique() == 1
    alone = model.contributions(new_rows.iloc[[9]], output=output)  # Most leaves then have no row.
    assert alone.to_numpy()[0] == pytest.approx(pushes.to_numpy()[9])
    n_named = (pushes.drop(columns="base") != 0).sum(axis=1)
    assert (n_named <= model.explain(new_rows).inputs["terms"]).all()


def test_a_term_pushes_by_its_coefficient_times_its_distance_from_the_mean():
    x = np.random.default_rng(0).integers(0, 21, (1000, 3)).astype(float)
    model = ant_nas.grow(data=(x, 3 * x[:, 0] - x[:, 1] / 2 + 0.25), max_terms=2, teacher="none")
    pushes = model.contributions(np.array([[15, 4, 9], [5, 4, 0]]))
    assert pushes.iloc[:, 1:].to_numpy() == pytest.approx(np.array([[15, 3, 0], [-15, 3, 0]]), abs=0.9)
    assert pushes["0"][0] - pushes["0"][1] == pytest.approx(30, abs=1e-4)


@pytest.mark.parametrize("task", ["quantity", "three classes"])
def test_c_and_a_pickle_give_its_answers(task, here):
    frame, targets = with_target(task)
    frame = frame[["age", "income", "home", "smokes", ODD, *targets]]
    model = ant_nas.grow(
        data=frame, target=targets, max_terms=5, max_bytes=3300, precision="int8", **UNTAUGHT
    )
    rows = frame.drop(columns=targets).dropna(subset="home").head(100)
    rows.iloc[0, 1] = 3e38
    model.export("model.c")
    _, outputs = run_here(here, rows.to_numpy().tolist(), "-O2", *SANITIZERS)
    assert outputs == pytest.approx(answers_of(model, rows), rel=1e-5, abs=1e-6)
    assert repr(pickle.loads(pickle.dumps(model))) == repr(model)
    assert answers_of(model, rows.iloc[1:4].to_dict("records")) == pytest.approx(outputs[1:4], rel=1e-5)


@pytest.mark.parametrize("n_leaves", [1, 2])
def test_onnx_gives_its_answers(n_leaves, here):
    pytest.importorskip("onnxscript")
    from tests.support.runtimes import in_onnxruntime

    x = np.random.default_rng(0).integers(0, 9, (600, 4)).astype(np.float32)
    y = np.where(x[:, 0] > 4, x[:, 1] + 3 * (x[:, 3] > 2), 2 * np.maximum(x[:, 2], 5) - x[:, 1]) + 0.5
    model = ant_nas.grow(data=(x, y), max_terms=4, teacher="none", set={"growth.max_leaves": n_leaves})
    leaves = model.trees[0].leaves().values()
    assert len(leaves) == n_leaves
    assert len({term.form for leaf in leaves for term in leaf.solver.module.terms} - {Form.LINE}) > 0
    x[:20, 1] = np.nan
    model.export("model.onnx")
    assert in_onnxruntime("model.onnx", {"input": x})[:, 0] == pytest.approx(model.predict(x), abs=1e-4)


def test_it_grows_on_from_a_saved_one_but_not_from_a_network(here, models):
    frame, _ = with_target("quantity", seed=2)
    models["quantity"].save("readable")
    again = ant_nas.grow(data=frame, max_terms=12, teacher="none", set={"grow_from": "readable"})
    assert repr(again).split("\n")[1] == repr(models["quantity"]).split("\n")[1]
    with pytest.raises(ant_nas.InputError, match="Give --max-terms too"):
        ant_nas.grow(data=frame, set={"grow_from": "readable"})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": stripes(40), "max_terms": 5}, "for a table"),
        ({"max_terms": 5, "set": {"modules.router": "linear"}}, "no other modules"),
        ({"set": QUICK | {"modules.solver": "terms"}}, "Give --max-terms"),
        ({"max_terms": 500}, "at most 100 terms"),
        ({"max_terms": 5, "max_bytes": 100}, "Raise --max-bytes"),
        (
            {
                "data": (np.arange(600.0)[:, None] % 7, np.arange(600) % 60),
                "task": "classification",
                "max_terms": 5,
            },
            "has 60",
        ),
    ],
)
def test_what_cannot_be_readable_is_refused(options, message):
    x = np.random.default_rng(0).normal(size=(50, 2))
    with pytest.raises(ant_nas.InputError, match=message):
        ant_nas.grow(**{"data": (x, x.sum(1))} | options)
