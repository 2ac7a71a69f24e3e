"""Numbers that are too far from 0 for float32."""

import numpy as np
import pandas as pd
import pytest

from ant_nas.predictor.explaining.cells import cell_text
from tests.support.data import problem_of

START = pd.Timestamp("2024-03-01 09:00")
STEPS = np.random.default_rng(0).permutation(np.arange(200) % 28)


def preprocessing_of(cells):
    return problem_of(pd.DataFrame({"x": cells, "y": np.sin(STEPS)}), "y").data.preprocessing


def encoded(preprocessing, cells):
    return preprocessing.inputs.encode(preprocessing.read(pd.DataFrame({"x": cells})))


@pytest.mark.parametrize(
    ("cells", "third"),
    [
        (20240301 + STEPS, "20240304"),
        (20240301 + STEPS + 10_000 * (STEPS % 3), "20240304"),
        (-1_700_000_000_000 - STEPS, "-1700000000003"),
        (51.5 + STEPS / 1e6, "51.500003"),
        (START + pd.to_timedelta(STEPS, "s"), "about 2024-03-01 09:00:03"),
        (START + pd.to_timedelta(100 * STEPS, "ms"), "about 2024-03-01 09:00:00.300"),
        ((START + pd.to_timedelta(STEPS, "s")).strftime("%d %b %Y %H:%M:%S"), "about 2024-03-01 09:00:03"),
    ],
)
def test_neighbours_stay_apart_and_are_explained_as_the_user_wrote_them(cells, third):
    preprocessing = preprocessing_of(cells)
    features = encoded(preprocessing, cells)
    assert len(np.unique(features[:, 0])) == 28
    (column,) = preprocessing.inputs.columns
    assert cell_text(column, features[list(STEPS).index(3)]) == f"x is {third}"
    if row := preprocessing.inputs.encode_row({"x": cells[0]}):
        assert np.array_equal(np.float32(row), features[0])


def test_one_wild_cell_does_not_hide_the_need_for_an_origin():
    cells = np.where(np.arange(200) == 7, 0, 1_700_000_000 + STEPS)
    assert len(np.unique(encoded(preprocessing_of(cells), cells))) == 29


@pytest.mark.parametrize(
    "cells",
    [
        STEPS / 7,
        2000 + STEPS,
        1013.25 + STEPS / 10,
        1_000_000 + STEPS,
        123_456_789 * STEPS,
        47.6 + STEPS / 100,
    ],
)
def test_ordinary_numbers_are_encoded_as_they_are(cells):
    assert np.array_equal(encoded(preprocessing_of(cells), cells)[:, 0], cells.astype(np.float32))


def test_numbers_past_the_range_of_float32_are_named(caplog):
    preprocessing_of(1e40 * (1 + STEPS))
    assert "most of 'x' is past 3e38" in caplog.text


def test_a_code_for_no_value_is_known_in_float32_too():
    cells = np.where(STEPS < 3, -999.9, STEPS)
    preprocessing = preprocessing_of(cells)
    features = encoded(preprocessing, cells.astype(np.float32))
    assert np.array_equal(features[:, 1], STEPS < 3)
    assert preprocessing.inputs.encode_row({"x": float(np.float32(-999.9))}) is None
