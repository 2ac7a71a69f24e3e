"""A rare class, weights and a skewed target, from the options to the exports."""

import json
import pickle
from dataclasses import replace

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from sklearn import metrics

import ant_nas
from ant_nas.api.options import SearchOptions
from ant_nas.api.runs import joined
from ant_nas.cli import main
from ant_nas.common.budget import Budget
from ant_nas.common.errors import InputError
from ant_nas.growth.methods.leaf_view import LeafView
from ant_nas.model.nodes import Leaf
from ant_nas.predictor.scoring.evaluation import score
from ant_nas.report.figures import verdict
from tests.support import compilers
from tests.support.data import LINEAR_LEAVES, QUICK, QUICK_TEACHER, folded, problem_of

pytestmark = pytest.mark.usefixtures("no_report")

LINEAR = LINEAR_LEAVES | {"growth.max_leaves": 1, "growth.min_steps": 60, "refinement.min_steps": 60}
SKEWED = LINEAR | {"data.compress_skew": True}


def loans(n=1500, seed=0):
    """One in fifteen is bad, and hardly any is more likely bad than good."""
    random = np.random.default_rng(seed)
    x = random.uniform(-1.7, 1.7, (n, 2)).round(3)
    is_bad = random.random(n) < 1 / (1 + np.exp(3.3 - 1.3 * x[:, 0]))
    return pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "loan": np.where(is_bad, "bad", "good")})


def prices(n=1500, seed=0):
    """Log-normal, with three times the noise at one end of `b` as at the other."""
    random = np.random.default_rng(seed)
    x = random.uniform(-1, 1, (n, 2)).round(3)
    noise = 0.3 * np.exp(0.55 * x[:, 1]) * random.normal(size=n)
    return pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "price": 1000 * np.exp(1.5 * x[:, 0] + noise)})


@pytest.fixture(scope="module")
def balanced_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("loans") / "run"
    return ant_nas.run_search(
        data=loans(), target="loan", metric="balanced_error", trials=2, out=out, set=LINEAR
    )


@pytest.fixture(scope="module")
def price_model():
    return ant_nas.grow(data=prices(), target="price", set=SKEWED)


def exported(model, frame, folder):
    """The outputs of the ONNX graph and the torch program, and the classes and answers of the C file."""
    x = np.array(frame[["a", "b"]], np.float32)
    for name in ("model.onnx", "model.pt2", "model.c"):
        model.export(folder / name)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    program = torch.export.load(folder / "model.pt2").module()
    return session.run(None, {"input": x}), program(torch.from_numpy(x)), compilers.run_here(folder, x)


def test_a_model_that_ignores_a_rare_class_is_called_out(here, capsys):
    loans().to_csv("loans.csv", index=False)
    flags = [word for key, value in LINEAR.items() for word in ("--set", f"{key}={json.dumps(value)}")]
    assert main(["search", "--data", "loans.csv", "--target", "loan", "--trials", "1", *flags]) == 0
    result = json.loads((here / "runs/loans/result.json").read_text())
    assert result["baseline"]["test"]["error"] == result["best"]["test"]["single"]["error"]
    assert result["baseline"]["test"]["roc_auc"] == 0.5
    assert "no better than" in result["warnings"][0]
    assert "never predicts 'bad'" in result["warnings"][1]
    printed = capsys.readouterr().out
    assert all(sentence in printed for sentence in [*verdict(result), *result["warnings"]])


def test_a_metric_ranks_the_trials_and_tunes_a_threshold_that_is_stored(balanced_run):
    result, model = balanced_run.summary, balanced_run.model
    low, high = result["best"]["confidence"]["balanced_error"]
    assert low < result["best"]["test"]["single"]["balanced_error"] < high < 0.5
    assert (result["metric"], result["warnings"]) == ("balanced_error", [])
    trials = pd.read_csv(balanced_run.out / "trials.csv")
    assert model.validation == result["best"]["validation"]
    assert model.validation["single"]["balanced_error"] == pytest.approx(trials.val_metric.min())
    assert model.validation["single"]["nll"] == pytest.approx(trials.val_nll[result["best"]["trial"]])

    new = loans(seed=1)
    guesses = pickle.loads(pickle.dumps(model)).predict(new)
    probabilities = model.predict_proba(new)[:, 0]
    assert list(guesses == "bad") == list(probabilities > model.thresholds["bad"])
    assert list(model.predict_frame(new).prediction) == list(guesses)
    scores = model.evaluate(new)["single"]
    assert scores["f1"] == pytest.approx(metrics.f1_score(new.loan, guesses, pos_label="bad"))


def test_a_run_cannot_change_its_metric(balanced_run):
    with pytest.raises(InputError, match=r"metric \(balanced_error before, f1 now\)"):
        ant_nas.run_search(
            data=loans(), target="loan", metric="f1", trials=2, out=balanced_run.out, set=LINEAR
        )


def test_every_export_decides_by_the_threshold(balanced_run, tmp_path):
    model, new = balanced_run.model, loans(40, seed=2)
    expected = (model.predict(new) == "good").astype(int).tolist()
    assert expected != model.predict_proba(new).argmax(1).tolist()
    for probabilities, classes in exported(model, new, tmp_path)[:2]:
        assert classes.tolist() == expected
        np.testing.assert_allclose(probabilities, model.predict_proba(new), atol=1e-5)
    assert compilers.run_here(tmp_path, new[["a", "b"]].to_numpy(np.float32))[0].tolist() == expected


def test_a_scorer_of_scikit_learn_tunes_an_estimator():
    frame, new = loans(), loans(seed=1)
    scorer = metrics.make_scorer(metrics.fbeta_score, beta=3, pos_label="bad")
    fitted = ant_nas.ANTClassifier(metric=scorer, set=LINEAR).fit(frame[["a", "b"]], frame.loan)
    assert scorer(fitted, new[["a", "b"]], new.loan) > 0.5
    assert list(fitted.predict(new[["a", "b"]])) == list(fitted.model_.predict(new))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "balanced_eror"}, "Did you mean 'balanced_error'"),
        ({"metric": "mae"}, "not for classification"),
        ({"metric": metrics.f1_score}, r"Give make_scorer\(f1_score\)"),
        ({"metric": "precision"}, "failed on this data.*pos_label"),
        ({"weight": [1, 2]}, "each of the 1,500 rows"),
        ({"weight": np.zeros(1500)}, "every row's weight is zero"),
        ({"weight": "c"}, "--weight"),
        ({"target": "a", "class_weight": "balanced"}, "is for classification"),
    ],
)
def test_bad_options_are_refused_before_training(options, message):
    with pytest.raises(InputError, match=message):
        ant_nas.grow(**{"data": loans(), "target": "loan"} | options)


@pytest.mark.parametrize("teacher", ["none", "auto"])
def test_weights_say_which_rows_to_believe(teacher):
    x, y = folded(300)
    weights = np.where(np.arange(300) % 2, 19, 1)
    y = np.where(weights == 1, 10, x[:, 0])
    settings = LINEAR | QUICK_TEACHER | {"teacher": teacher}
    fitted = ant_nas.ANTRegressor(set=settings).fit(x, y, sample_weight=weights)
    assert fitted.predict(x).mean() == pytest.approx(np.average(y, weights=weights), abs=0.3)


def test_growth_and_evaluation_score_by_the_weights():
    frame = loans(400).assign(w=np.arange(400) % 5 + 0.5)
    model = ant_nas.grow(data=frame, target="loan", weight="w", class_weight="balanced", set=QUICK)
    rows = model._preprocessing.labelled(model._preprocessing.read(frame))
    (tree,) = model.trees
    tree.likelihood.spread.fill_(1)
    path, leaf = next(iter(tree.leaves().items()))
    view = LeafView(tree, path, rows, "single")
    bare = Leaf([], leaf.solver, leaf.head)
    assert view.nll(view.log_probs(bare)) == pytest.approx(score([tree], rows, "single")["nll"], rel=1e-4)
    error = metrics.zero_one_loss(frame.loan, model.predict(frame), sample_weight=rows.weights)
    assert model.evaluate(frame)["single"]["error"] == pytest.approx(error)
    assert 0.2 < np.mean(model.predict(frame) == "bad") < 0.6


def test_an_ensemble_has_its_own_validation_scores(tmp_path):
    options = {"data": prices(300), "target": "price", "set": SKEWED | {"ensemble.size": 2, "split.test": 0}}
    validation = prices(300).iloc[problem_of(prices(300), "price", **{"split.test": 0}).data.selection.index]
    for model in (ant_nas.grow(**options), ant_nas.run_search(**options, trials=2, out=tmp_path).model):
        assert model.validation["single"] == pytest.approx(model.evaluate(validation)["single"])


def test_a_skewed_target_is_learned_and_scored_in_its_own_units(price_model):
    new = prices(4000, seed=1)
    guesses = price_model.predict(new)
    scores = price_model.evaluate(new)["single"]
    assert scores["rmse"] == pytest.approx(metrics.root_mean_squared_error(new.price, guesses), rel=1e-4)
    assert scores["mae"] == pytest.approx(metrics.mean_absolute_error(new.price, guesses), rel=1e-4)
    assert scores["r2"] == pytest.approx(metrics.r2_score(new.price, guesses), rel=1e-4)
    assert guesses.mean() == pytest.approx(new.price.mean(), rel=0.04)
    plain = ant_nas.grow(data=prices(), target="price", set=LINEAR | {"data.compress_skew": False})
    assert scores["mae"] < 0.85 * plain.evaluate(new)["single"]["mae"]
    assert price_model.predict({"a": 1e6, "b": 0})[0] == pytest.approx(2 * prices().price.max(), rel=0.3)


def test_the_density_of_a_compressed_target_sums_to_one(price_model):
    grid = pd.DataFrame({"a": 0.0, "b": 0.0, "price": np.arange(0, 6000, 5.0)})
    rows = price_model._preprocessing.labelled(price_model._preprocessing.read(grid))
    (tree,) = price_model.trees
    density = tree(rows.x(torch.arange(len(rows)))).log_prob(tree.likelihood, rows.y).exp()
    assert 5 * density.sum().item() == pytest.approx(1, abs=0.01)


def test_every_export_undoes_the_compression(price_model, tmp_path):
    new = prices(20, seed=2).assign(a=lambda frame: 3 * frame.a)
    (graph,), program, (_, in_c) = exported(price_model, new, tmp_path)
    for answers in (graph, program, in_c):
        np.testing.assert_allclose(answers[:, 0], price_model.predict(new), rtol=1e-4, atol=0.01)


def test_intervals_cover_and_follow_the_noise(price_model, here):
    new = prices(4000, seed=1)
    new.to_csv("new.csv", index=False)
    price_model.save("model")
    assert main(["predict", "model", "--data", "new.csv", "--interval", "0.9", "--output", "out.csv"]) == 0
    out = pd.read_csv("out.csv")
    assert list(out) == ["price", "price_lower", "price_upper"]
    is_covered = new.price.between(out.price_lower, out.price_upper)
    for rows in (new.b < -0.5, new.b > 0.5):
        assert is_covered[rows].mean() == pytest.approx(0.9, abs=0.06)
    widths = (out.price_upper - out.price_lower) / out.price
    assert widths[new.b > 0.5].mean() > 1.5 * widths[new.b < -0.5].mean()


def test_a_target_that_is_skewed_as_its_column_is_stays_as_it_is():
    frame = prices().assign(cost=lambda frame: 0.8 * frame.price + 50 * np.sin(np.arange(1500)))
    for columns, is_compressed in ((["a", "b"], True), (["cost", "b"], False)):
        problem = problem_of(frame[[*columns, "price"]], "price", **{"data.compress_skew": True})
        assert problem.data.preprocessing.is_compressed == is_compressed


def test_a_run_that_began_before_compression_resumes_without_it(tmp_path):
    options = SearchOptions(data=prices(300), target="price", trials=1, out=tmp_path, set=SKEWED)
    assert options.problem().data.preprocessing.is_compressed
    with joined(replace(options, set=LINEAR | {"data.compress_skew": False}), Budget.begin(), 1):
        pass  # it ends before it has a model
    with joined(options, Budget.begin(), 1) as (problem, _, _):
        assert not problem.data.preprocessing.is_compressed
