"""A user's teacher gets the user's own cells, and its answers are understood."""

from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

import ant_nas
from ant_nas.api.options import SearchOptions
from ant_nas.api.runs import opened
from ant_nas.data.examples import Examples
from ant_nas.data.tables.table import Table
from ant_nas.teaching.labelling import synthetic_rows
from ant_nas.teaching.users import users_teacher
from tests.support.data import QUICK_TAUGHT, Oracle, waves
from tests.support.services import need

CODED = ["member", "store", "dose", "zip code", "plan"]


def customers(n=500, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "member": random.choice(["Yes", "No"], n),
            "store": random.choice([20240001, 20240002, 20240003], n),
            "dose": random.choice([0.1, 0.3, 0.7], n),
            "zip code": 7 * (np.arange(n) % 150) + 10_000,
            "plan": random.choice(["basic", "plus"], n),
            "days": np.where(random.random(n) < 0.1, -999, random.integers(0, 50, n)),
            "spent": random.normal(size=n).round(3),
            "is new": random.random(n) < 0.5,
        }
    )
    leaves = frame.spent + 2 * (frame.member == "Yes") + 2 * (frame.store == 20240002) > 1.5
    return frame, pd.Series(np.where(leaves, "leaves", "stays"), name="outcome")


class Spy:
    def __init__(self):
        self.frames = []

    def predict(self, frame):
        self.frames.append(frame)
        return np.where(frame["member"] == "Yes", "leaves", "stays")


def taught(model, data, **options):
    """Return the problem, its teacher and the rows that this has labelled."""
    problem = SearchOptions(data=data, teacher=model, **options).problem()
    teacher = users_teacher(model, problem.data)
    return problem, teacher, synthetic_rows(problem.data, teacher, 600)


@pytest.mark.parametrize("form", ["frame", "csv", "xlsx"])
def test_real_rows_arrive_unchanged_and_synthetic_ones_hold_only_cells_of_their_columns(form, tmp_path):
    x, y = customers(300)
    x["price"] = [f"${n % 200:,}.50" for n in range(300)]
    x.loc[::7, "plan"] = np.nan
    data = whole = x.assign(outcome=y)
    if form == "frame":
        x = x.astype({"days": "Int16", "spent": "float32", "plan": "category"})
        data = x.assign(outcome=y)
    else:
        data = tmp_path / f"customers.{form}"
        whole.to_csv(data, index=False) if form == "csv" else whole.to_excel(data, index=False)
    spy = Spy()
    problem, _, synthetic = taught(spy, data, target="outcome")
    real, new = spy.frames
    pd.testing.assert_frame_equal(real, x.iloc[problem.data.validation.index].reset_index(drop=True))
    assert list(new.dtypes) == list(x.dtypes)
    assert all(new[name].isin(x[name]).all() for name in x)
    assert len(new.merge(x)) < len(new) / 10

    encoding = problem.data.preprocessing.inputs
    as_the_tree_sees_them = encoding.encode(Examples("new rows", Table.of("new rows", new)))
    np.testing.assert_array_equal(synthetic.inputs, as_the_tree_sees_them)


class Recorder:
    def predict(self, x):
        self.first = getattr(self, "first", x)
        return np.zeros(len(x))


@pytest.mark.parametrize("training", ["frame", "csv"])
@pytest.mark.parametrize("validation", ["array", "csv"])
def test_validation_rows_without_types_of_their_own_get_those_of_the_training_rows(
    training, validation, here
):
    x = pd.DataFrame({"kids": ["1", "2", "3+"] * 20, "age": np.arange(60) % 7, "cost": np.arange(60) / 2})
    y = pd.Series(np.arange(60) / 7, name="y")
    held = x[x.kids != "3+"].iloc[::2].reset_index(drop=True)
    x.assign(y=y).to_csv("train.csv", index=False)
    held.assign(y=y).to_csv("val.csv", index=False)
    recorder = Recorder()
    data = (x, y) if training == "frame" else "train.csv"
    val_data = "val.csv" if validation == "csv" else (held.to_numpy(), y[: len(held)])
    taught(recorder, data, target="y", val_data=val_data)
    pd.testing.assert_frame_equal(recorder.first, held)


def test_a_teacher_gets_the_container_and_the_labels_of_the_training_data():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=[" a", "b  c ", 7])
    y = frame.sum(axis=1)
    taught(of_frames := Recorder(), (frame, y), val_data=(frame.to_numpy(), y))
    pd.testing.assert_frame_equal(of_frames.first, frame)
    taught(of_arrays := Recorder(), (frame.to_numpy(), y), val_data=(frame, y))
    assert isinstance(of_arrays.first, np.ndarray)
    np.testing.assert_array_equal(of_arrays.first, frame)


@pytest.mark.parametrize("seed", range(10))
def test_noise_does_not_reorder_the_classes_of_a_teacher_that_names_none(seed):
    class Truth:
        def predict_proba(self, x):
            return softmax(np.c_[x[:, 0], -x[:, 0], 0.3 * x[:, 1] - 2, -0.3 * x[:, 1] - 2], axis=1)

    random = np.random.default_rng(seed)
    x = random.normal(size=(300, 2))
    y = [random.choice(list("abcd"), p=row) for row in Truth().predict_proba(x)]
    problem, teacher, _ = taught(Truth(), (x, y))
    train = problem.data.train
    np.testing.assert_allclose(teacher.label(train), Truth().predict_proba(x[train.index]), atol=1e-6)


def pipeline(encoder, model):
    return lambda x, y: make_pipeline(
        make_column_transformer((encoder, CODED), ("passthrough", ["spent"])), model
    ).fit(x, y)


def lightgbm_teacher(kind):
    def fit(x, y):
        need(find_spec("lightgbm"), "LightGBM")
        import lightgbm

        options = {"verbose": -1, "n_jobs": 1, "min_child_samples": 5}
        if kind == "estimator":
            return lightgbm.LGBMClassifier(n_estimators=20, **options).fit(x, y)
        # The user's numbers for the classes are the other way round from their sorted order.
        labels = lightgbm.Dataset(x, (y == "leaves").astype(int))
        several = {"objective": "multiclass", "num_class": 2}
        return lightgbm.train(
            options | ({"objective": "binary"} if kind == "binary" else several), labels, 20
        )

    return fit


TEACHERS = {
    "one-hot": pipeline(OneHotEncoder(), LogisticRegression(C=10)),
    "ordinal": pipeline(OrdinalEncoder(), HistGradientBoostingClassifier(max_iter=20)),
    "histograms": lambda x, y: HistGradientBoostingClassifier(max_iter=20).fit(x, y),
    **{f"lightgbm {kind}": lightgbm_teacher(kind) for kind in ("estimator", "binary", "multiclass")},
}


@pytest.mark.parametrize("name", TEACHERS)
def test_the_usual_libraries_teach_what_they_know(name):
    x, y = customers()
    x = x.astype({"member": "category", "plan": "category"})
    model = TEACHERS[name](x, y)
    problem, teacher, synthetic = taught(model, (x.assign(w=1.0), y), weight="w")
    assert teacher.score(problem.test)["error"] < 0.06
    assert 0.3 < (synthetic.y.argmax(1) == 0).float().mean() < 0.7


def test_numbers_that_are_no_probabilities_are_refused():
    class Margins:
        def predict(self, frame):
            return frame["spent"].to_numpy()

    with pytest.raises(ant_nas.InputError, match="labels or probabilities"):
        taught(Margins(), customers())


@pytest.mark.usefixtures("here")
def test_the_result_says_how_often_the_tree_agrees_with_its_teacher():
    x, y = customers()
    model = TEACHERS["one-hot"](x, y)
    test_x, test_y = customers(150, seed=1)
    result = ant_nas.run_search(
        data=(x, y), test_data=(test_x, test_y), teacher=model, trials=1, set=QUICK_TAUGHT
    )
    share = np.mean(result.model.predict(test_x) == model.predict(test_x))
    assert result.summary["teacher"]["agreement"] == pytest.approx(share)
    assert f"its answer for {share:.1%} of the test rows" in (result.out / "report.html").read_text()


@pytest.mark.usefixtures("here", "no_report")
def test_without_test_rows_a_regression_agrees_by_r2_on_the_validation_rows():
    given = waves(60, seed=1)
    settings = QUICK_TAUGHT | {"split.test": 0}
    result = ant_nas.run_search(
        data=waves(), val_data=given, target="y", teacher=Oracle(), trials=1, set=settings
    )
    r2 = r2_score(Oracle().predict(given), result.model.predict(given))
    assert result.summary["teacher"]["agreement"] == pytest.approx(r2, abs=1e-4)


def as_begun_in_format_2(data):
    options = {"data": data, "target": "y", "set": QUICK_TAUGHT, "trials": 1, "out": "run"}
    ant_nas.run_search(**options, teacher=Oracle(shift=0.1))
    with opened("run", None) as run:
        run.outer.set("run", run.outer.get("run") | {"format": 2})
    return options


@pytest.mark.usefixtures("here", "no_report")
def test_a_run_of_format_2_whose_cells_were_not_altered_still_knows_its_teacher():
    options = as_begun_in_format_2(waves())
    with pytest.raises(ant_nas.InputError, match="gives other answers"):
        ant_nas.run_search(**options, teacher=Oracle())
    assert ant_nas.run_search(**options, teacher=Oracle(shift=0.1)).summary["teacher"]


@pytest.mark.usefixtures("here", "no_report")
def test_a_run_of_format_2_takes_its_teachers_scores_anew_once(caplog):
    """That release gave a teacher other cells, so it recorded other scores."""
    options = as_begun_in_format_2(waves().assign(member=["yes", "no"] * 200))
    assert ant_nas.run_search(**options, teacher=Oracle()).summary["teacher"]["validation"]["rmse"] < 0.07
    assert "began under an earlier release" in caplog.text
    with pytest.raises(ant_nas.InputError, match="gives other answers"):
        ant_nas.run_search(**options, teacher=Oracle(shift=0.1))
