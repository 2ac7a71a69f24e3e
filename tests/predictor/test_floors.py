"""A target that is never negative, and the values that metrics get."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import make_scorer, mean_poisson_deviance

import ant_nas
from tests.support.data import FIXTURES, TINY, problem_of

ONE_LEAF = TINY | {"growth.max_leaves": 1}


def sales(n=300):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"footfall": random.normal(size=n)})
    trend = 30 + 40 * frame.footfall + random.normal(0, 8, n)
    return frame.assign(sold=trend.clip(0).round(), profit=trend)


def test_only_a_target_that_was_never_negative_has_a_floor():
    model = ant_nas.grow(data=sales(), target=["sold", "profit"], set=ONE_LEAF)
    quiet = pd.DataFrame({"footfall": [-3.0, -2.0]})
    for answers in [
        model.predict(quiet),
        model.predict(quiet, inference="multi"),
        model.predict({"footfall": -3.0}),
        model.explain(quiet).inputs[["predicted_sold", "predicted_profit"]].to_numpy(),
    ]:
        assert (answers[:, 0] > 0).all()
        assert (answers[:, 1] < 0).all()
    lower, upper = model.predict_interval(quiet)
    assert (lower[:, 0] == 0).all(), "an interval must be able to cover a target of 0"
    assert (upper >= model.predict(quiet)).all()
    assert (lower[:, 1] < 0).all()
    with pytest.raises(ant_nas.InputError, match="coverage must be one number"):
        model.predict_interval(quiet, coverage=[0.8, 0.95])


@pytest.mark.parametrize("metric", ["neg_root_mean_squared_log_error", "neg_mean_poisson_deviance"])
def test_metrics_that_take_logarithms_work(metric):
    frame = sales().drop(columns="profit")
    model = ant_nas.grow(data=frame, target="sold", metric=metric, set=ONE_LEAF)
    assert -np.inf < model.validation["single"][metric] < 0
    assert mean_poisson_deviance(frame.sold, model.predict(frame)) < frame.sold.mean()
    mse = np.mean(np.square(model.predict(frame) - frame.sold))
    assert model.evaluate(frame)["single"]["mse"] == pytest.approx(mse, rel=1e-9)


@pytest.mark.parametrize("given_apart", [False, True])
def test_a_scorer_gets_the_users_own_targets(given_apart):
    frame = sales().drop(columns="sold")
    seen = set()
    scorer = make_scorer(lambda truth, answers: seen.update(truth) or 0.0)
    val_data = frame[:50] if given_apart else None
    ant_nas.grow(data=frame, val_data=val_data, target="profit", metric=scorer, set=ONE_LEAF)
    assert len(seen) >= 50
    assert seen <= set(frame.profit)


def test_growing_on_with_negative_targets_lifts_the_floor():
    saved = str(FIXTURES / "format-3/model")
    frame = pd.read_csv(FIXTURES / "format-3/rows.csv")
    for shift, has_floor in [(0, True), (-5, False)]:
        problem = problem_of(frame.assign(sold=frame.sold + shift), grow_from=saved)
        assert [floor is not None for floor in problem.data.preprocessing.targets.floors] == [has_floor]
