"""The fingerprints here are those that the release of format 2 computed."""

import pandas as pd
import pytest

import ant_nas
from ant_nas.config.overrides import collect_overrides
from ant_nas.config.problem import load_problem
from ant_nas.migrations.preprocessing import as_format_2
from tests.support.data import FIXTURES, problem_of, stripes

STORED = FIXTURES / "format-3"


def data_of(ignored=(), begun_with=None):
    overrides = collect_overrides({"data.ignore": list(ignored)}, {"data.target": "sold"})
    return load_problem(None, overrides, STORED / "rows.csv", begun_with=begun_with).data


def test_large_numbers_and_timestamps_are_encoded_as_they_were():
    today = data_of()
    earlier = data_of(begun_with=as_format_2(today.preprocessing))
    assert earlier.fingerprint() == "05cf1cf3afe29d8e" != today.fingerprint()
    assert earlier.preprocessing.inputs.center[0] == pytest.approx(20240315, abs=3)


def test_ordinary_columns_need_no_migration():
    assert data_of(ignored=["booked", "seen", "paid"]).fingerprint() == "6e3ccd483644e08a"
    images = problem_of(stripes(20)).data.preprocessing
    assert as_format_2(images) == images


def test_a_model_of_format_3_predicts_what_it_did():
    found = ant_nas.load(STORED / "model").predict_frame(STORED / "rows.csv", interval=0.9)
    pd.testing.assert_frame_equal(found, pd.read_csv(STORED / "model.csv"), atol=1e-4, rtol=1e-4)
