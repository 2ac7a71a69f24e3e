import datetime

import numpy as np
import pandas as pd
import pytest

from ant_nas.data.tables.table import Table
from tests.support import zoo
from tests.support.data import problem_of
from tests.support.trees import random_model


@pytest.fixture(scope="module")
def frame():
    return zoo.mixed_frame().drop(columns="opens")


@pytest.fixture(scope="module")
def model(frame):
    return random_model(problem_of(frame.drop(columns=["y", "z"]), "kind"), n_trees=2)


@pytest.mark.parametrize("precision", ["float32", "int8"])
@pytest.mark.parametrize("target", ["kind", ["y", "z"]])
def test_plain_rows_get_a_frames_answers_without_a_table_being_built(frame, target, precision, monkeypatch):
    frame = frame[frame.coded > 0]
    model = random_model(problem_of(frame, target), n_trees=2)
    for tree in model.trees:
        tree.root.set_precision(precision)
    predict = model.predict_proba if model.labels else model.predict
    expected = predict(frame.head(12))
    records = frame.head(12).to_dict("records")
    monkeypatch.delattr(Table, "of")
    for given, wanted in [(records, expected), (records[3], expected[3:4]), (frame.iloc[5], expected[5:6])]:
        np.testing.assert_allclose(predict(given), wanted, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        *(("gappy", cell) for cell in (None, np.nan, pd.NA, np.inf, "NA", "1.5", True, np.float32(2), 1e300)),
        *(("coded", cell) for cell in (-999, -999.0, np.int64(3))),
        *(("a", cell) for cell in (None, 1e9)),
        *(("town", cell) for cell in (None, np.nan, " new  YORK", "Paris", 7, "STRASSE")),
        *(("day", cell) for cell in ("2021-03-04", "2021-03-04 05:06", "2021-03-04T05:06:07+02:00", None)),
        *(("day", cell) for cell in (datetime.date(2021, 3, 4), pd.Timestamp("2021-03-04", tz="Asia/Tokyo"))),
    ],
)
def test_any_cell_gets_the_answer_and_the_warnings_that_it_gets_in_a_frame(model, frame, name, cell, caplog):
    row = frame[frame.coded > 0].iloc[0].to_dict() | {name: cell}
    expected = model.predict_proba(pd.DataFrame([row]))
    warnings = list(caplog.messages)
    caplog.clear()
    np.testing.assert_allclose(model.predict_proba(row), expected, atol=1e-5)
    assert caplog.messages == warnings


def test_a_dict_of_columns_is_still_a_table(model, frame):
    assert list(model.predict(frame.head(3).to_dict("list"))) == list(model.predict(frame.head(3)))
