import numpy as np
import pandas as pd
import pytest
import torch

from tests.support.data import problem_of


@pytest.fixture(scope="module")
def real_and_new():
    random = np.random.default_rng(0)
    size = random.lognormal(0, 1.5, 1500)
    frame = pd.DataFrame(
        {
            "size": size,
            "weight": size * random.uniform(0.9, 1.1, 1500),
            "count": random.integers(0, 900, 1500),
            "rating": random.choice([0.5, 2.0, 7.0], 1500),
            "gappy": np.where(random.random(1500) < 0.3, np.nan, random.normal(size=1500)),
            "soil": random.choice(["clay", "loam", "sand"], 1500, p=[0.7, 0.2, 0.1]),
            "y": random.normal(size=1500),
        }
    )
    data = problem_of(frame, "y").data
    encoding = data.preprocessing.inputs
    torch.manual_seed(0)
    splits = data.train, encoding.synthesizer(data.train).draw(5000)
    return [
        pd.DataFrame(rows.raw(torch.arange(len(rows))).numpy(), columns=encoding.features) for rows in splits
    ]


def test_new_rows_have_only_values_that_their_columns_can_take(real_and_new):
    real, new = real_and_new
    assert set(new["rating"]) == {0.5, 2, 7}
    assert (new["count"] % 1 == 0).all()
    assert (new.min() >= real.min()).all()
    assert (new.max() <= real.max()).all()
    assert (new.filter(like="soil").sum(axis=1) == 1).all()
    assert (new["gappy"].isna() == new["gappy is missing"]).all()


def test_new_rows_are_new_but_keep_the_tables_shares_skew_and_correlations(real_and_new):
    real, new = real_and_new
    assert new["size"].isin(real["size"]).mean() < 0.2
    for feature in ("soil = clay", "soil = sand", "gappy is missing"):
        assert new[feature].mean() == pytest.approx(real[feature].mean(), abs=0.03)
    assert new["size"].median() == pytest.approx(real["size"].median(), rel=0.2)
    assert new["size"].corr(new["weight"]) > 0.9
