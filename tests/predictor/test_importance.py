import numpy as np
import pytest
import torch

import ant_nas
from ant_nas.common.errors import InputError
from tests.support.data import blobs_frame, problem_of, stripes
from tests.support.trees import random_model


def test_importance_is_the_rise_in_nll_when_the_users_column_is_shuffled():
    frame = blobs_frame().assign(constant=1)
    frame.loc[::7, "b"] = np.nan
    model = random_model(problem_of(frame, "kind"), n_trees=2)
    shuffle = torch.randperm(len(frame), generator=torch.Generator().manual_seed(0)).numpy()
    table = model.importance(frame, inference="multi", repeats=1)
    assert sorted(table.index) == ["a", "b", "colour", "constant"]
    assert table.importance.is_monotonic_decreasing
    before = model.evaluate(frame)["multi"]
    for name, row in table.iterrows():
        after = model.evaluate(frame.assign(**{name: frame[name].to_numpy()[shuffle]}))["multi"]
        assert row.importance == pytest.approx(after["nll"] - before["nll"], abs=1e-6)
        assert row.error_increase == pytest.approx(after["error"] - before["error"], abs=1e-6)


def test_a_trained_model_relies_on_the_columns_that_carry_the_target(table_run):
    table = ant_nas.load(table_run.out).importance(blobs_frame(seed=1))
    assert min(table.importance["a"], table.importance["b"]) > 10 * abs(table.importance["colour"])


def test_what_cannot_be_ranked_is_refused():
    model = random_model(problem_of(blobs_frame(), "kind"))
    for data, options, message in [
        (blobs_frame().drop(columns="kind"), {}, "no targets to compare with"),
        (blobs_frame(1), {}, "at least two"),
        (blobs_frame(), {"repeats": 0}, "repeats must be"),
    ]:
        with pytest.raises(InputError, match=message):
            model.importance(data, **options)
    with pytest.raises(InputError, match="this model is for images"):
        random_model(problem_of(stripes())).importance(stripes())
