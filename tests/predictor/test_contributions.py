"""Contributions add up, and are the Shapley values of functions whose values are known."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import logit

import ant_nas
from ant_nas.predictor.explaining.shapley import shapley_values
from tests.support.data import blobs_frame, problem_of, stripes, waves
from tests.support.trees import random_model


def values_of(function, x):
    widths = [1] * x.shape[1]
    return shapley_values(lambda mixed, _: function(mixed.double().numpy()), x, 0 * x[:1], widths)


@pytest.mark.parametrize("n_columns", [4, 8, 9, 30, 400])
def test_a_product_of_two_columns_is_shared_equally_and_an_idle_column_gets_nothing(n_columns):
    x = torch.randn(7, n_columns, generator=torch.Generator().manual_seed(0))
    base, values = values_of(lambda x: 5 + np.sin(x[:, 0]) + x[:, 1] * x[:, 2], x)
    x = x.double().numpy()
    assert base == pytest.approx(5)
    half = x[:, 1] * x[:, 2] / 2
    assert values[:, :3] == pytest.approx(np.stack([np.sin(x[:, 0]), half, half], axis=1))
    assert np.abs(values[:, 3:]).max() < 1e-12


@pytest.mark.parametrize(("n_columns", "tolerance"), [(3, 1e-9), (8, 1e-9), (12, 0.15)])
def test_a_product_of_three_is_shared_exactly_among_few_columns_and_roughly_among_many(n_columns, tolerance):
    _, values = values_of(lambda x: x[:, :3].prod(1), torch.ones(1, n_columns))
    assert values[0, :3] == pytest.approx(1 / 3, abs=tolerance)
    assert values.sum() == pytest.approx(1)


def test_a_trained_network_gives_back_the_known_parts_of_its_target():
    frame = waves(1500).assign(idle=np.random.default_rng(1).normal(size=1500), one=1)
    settings = {"refinement.min_steps": 300, "growth.max_leaves": 1, "growth.max_transformers": 1}
    model = ant_nas.grow(data=frame, target="y", teacher="none", set=settings)
    rows = frame.iloc[::-10]
    pushes = model.contributions(rows)
    assert list(pushes) == ["base", "a", "b", "soil", "idle", "one"]
    assert pushes.index.equals(rows.index)
    parts = {"a": np.sin(3 * rows.a), "b": rows.b.abs(), "soil": 1.0 * (rows.soil == "clay"), "idle": 0}
    assert max((pushes[name] - part).std() for name, part in parts.items()) < 0.12
    assert not pushes["one"].any()


@pytest.mark.parametrize("inference", ["single", "multi"])
@pytest.mark.parametrize("seed", range(2))
def test_a_row_sums_to_the_log_odds_of_the_answer_whatever_the_other_rows(seed, inference):
    extra = pd.DataFrame(np.random.default_rng(seed).normal(size=(300, 9 * seed))).add_prefix("x")
    frame = blobs_frame().join(extra)
    frame.loc[:5, "a"] = np.nan
    model = random_model(problem_of(frame, "kind"), seed)
    rows = frame.head(40)
    pushes = model.contributions(rows, inference=inference)
    chances = model.predict_proba(rows, inference=inference).astype(float)
    assert pushes.sum(axis=1).to_numpy() == pytest.approx(logit(chances.max(1)), abs=1e-3)
    of_bees = model.contributions(rows, output="bee", inference=inference)
    assert of_bees.sum(axis=1).to_numpy() == pytest.approx(logit(chances[:, 1]), abs=1e-3)
    alone = model.contributions(rows.iloc[7].to_dict(), inference=inference)
    assert alone.iloc[0].to_numpy() == pytest.approx(pushes.iloc[7].to_numpy(), abs=1e-4)


def test_an_explanation_lists_the_cells_that_pushed_its_answer(table_run):
    frame = blobs_frame(20)
    listed = table_run.model.explain(frame).pushes([3, 9])
    pushes = table_run.model.contributions(frame)
    for row, column, value, push in listed.itertuples(index=False):
        assert value == str(frame[column][row - 1])
        assert push == pytest.approx(pushes[column][row - 1], abs=1e-4)
    assert listed.groupby("row")["push"].is_monotonic_decreasing.to_dict() == {3: True, 9: True}
    with pytest.raises(ant_nas.InputError, match="no row 21"):
        table_run.model.explain(frame).pushes([21])


def test_what_has_no_contributions_is_refused(table_run, image_run):
    with pytest.raises(ant_nas.InputError, match=r"no 'fly'. It has 'ant'"):
        table_run.model.contributions(blobs_frame(3), output="fly")
    with pytest.raises(ant_nas.InputError, match="a table's columns"):
        image_run.model.contributions(stripes(2))
    assert image_run.model.explain(stripes(2)).pushes().empty
