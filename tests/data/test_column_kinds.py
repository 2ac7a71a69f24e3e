"""What each column becomes, and what the user is told about it."""

import numpy as np
import pandas as pd
import pytest

from ant_nas.common.errors import InputError
from tests.support.data import blobs_frame, problem_of

AGES = [str(age) for age in range(20, 100, 2)]


def fitted(folder, cells, name="c", **settings):
    """The rule for a column of these cells in a file, and the first feature that it gives each of them."""
    blobs_frame().assign(**{name: np.resize(np.array(cells, object), 300)}).to_csv(
        folder / "t.csv", index=False
    )
    data = problem_of(folder / "t.csv", "kind", **settings).data
    encoding = data.preprocessing.inputs
    column = encoding.columns[-1]
    assert column.name == name
    return column, data.train.inputs[: len(cells), encoding.features.index(column.features[0])].tolist()


@pytest.mark.parametrize(
    ("cells", "kind", "values", "notice"),
    [
        (["unknown"] * 30 + AGES, "number", [np.nan] * 30 + AGES, "'unknown'"),
        (["-999", "-999", *AGES], "number", [np.nan, np.nan, *AGES], "-999 looks like a code"),
        (["99999", *AGES], "number", [np.nan, *AGES], "99999 looks like a code"),
        (["-999", "-700", "5", "980"], "number", [-999, -700, 5, 980], None),
        (["12 kg", "3.5kg", "7 KG"], "number", [12, 3.5, 7], "numbers in kg"),
        (["90 min", "5 min"], "number", [90, 5], "numbers in min"),
        (["T", "F"], "number", [1, 0], None),
        (["18.00.00", "06.30.15"], "time", [64_800, 23_415], "times of day"),
        (["6:30 PM", "12:05 am", "09:15"], "time", [66_600, 300, 33_300], "times of day"),
        (["59:30", "1:02:03", "3:45.5"], "time", [3570, 3723, 225.5], "durations"),
        (["1h 30m", "45 mins", "2 days", "PT1M5S"], "time", [5400, 2700, 172_800, 65], "durations"),
        (["0 days 01:00:00", "1 day, 0:00:30"], "time", [3600, 86_430], "durations"),
        (["02.01.70", "01.02.70", "03.01.70"], "date", None, None),
    ],
    ids=lambda value: value[0] if isinstance(value, list) and isinstance(value[0], str) else "",
)
def test_numbers_and_times(tmp_path, caplog, cells, kind, values, notice):
    column, found = fitted(tmp_path, cells)
    assert column.kind == kind
    if values:
        np.testing.assert_allclose(found, np.array(values, float))
    assert notice in caplog.text if notice else not caplog.text


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("c", ["f", "n", "t", "y"]),
        ("c", ["f", "n"]),
        ("c", ["1.2.10", "1.3.11", "2.0.14"]),
        ("c", ["1.2.10", "1.3.11"]),
        ("os_version", ["3.1", "3.10", "3.9"]),
        ("c", ["12a", "12b", "14c"]),
    ],
)
def test_codes_are_categories(tmp_path, name, cells):
    assert list(fitted(tmp_path, cells, name)[0].categories) == cells


def test_few_numbers_among_words_are_categories_with_a_notice(tmp_path, caplog):
    assert fitted(tmp_path, ["1", "2", "3", "many"])[0].kind == "category"
    assert "row 5, column 'c': not a number" in caplog.text


def test_units_that_differ_are_refused_by_row(tmp_path):
    cells = [*(f"{age} kg" for age in AGES), "300 g"]
    with pytest.raises(InputError, match="row 42, column 'c': '300 g' is not in kg"):
        fitted(tmp_path, cells)


def test_a_code_that_is_kept_is_a_number(tmp_path):
    assert fitted(tmp_path, ["-999", *AGES], **{"data.keep": "c"})[1][0] == -999


@pytest.mark.parametrize(
    ("name", "notice"), [("rownames", "'rownames' (an ID)"), ("c", "looks like a row number")]
)
def test_shuffled_row_numbers(caplog, name, notice):
    problem_of(blobs_frame().assign(**{name: np.random.default_rng(0).permutation(300)}), "kind")
    assert notice in caplog.text


@pytest.mark.parametrize(
    ("target", "leak"),
    [
        ("kind", lambda f: f.kind.str.upper() + "!"),
        ("kind", lambda f: f.kind.factorize()[0]),
        ("a", lambda f: 3 - f.a * 9),
    ],
)
def test_a_feature_that_gives_the_target_away_gets_a_warning(caplog, target, leak):
    problem_of(blobs_frame(), target)
    assert not caplog.text
    problem_of(blobs_frame().assign(outcome=leak), target)
    assert "'outcome' gives the target away" in caplog.text


def test_a_second_column_with_the_targets_name_and_cells_is_left_out():
    frame = pd.concat([blobs_frame(), blobs_frame()["kind"]], axis=1)
    assert [c.name for c in problem_of(frame, "kind").data.preprocessing.inputs.columns] == [
        "a",
        "b",
        "colour",
    ]


@pytest.mark.parametrize(
    ("rows", "value", "notice"),
    [([7], 999_999, "999999 is far outside"), ([7, 9, 30], -999, "-999 looks like a code")],
)
def test_a_wild_target_is_named_by_its_row(caplog, rows, value, notice):
    frame = blobs_frame()
    frame.loc[rows, "a"] = value
    problem_of(frame, "a")
    assert f"row 8, column 'a': {notice}" in caplog.text
    frame.loc[11, "a"] = 1e300
    with pytest.raises(InputError, match=r"row 12, column 'a': 1e\+300 is too large"):
        problem_of(frame, "a")


@pytest.mark.parametrize(("name", "cell"), [("a", np.nan), ("a", np.inf), ("colour", "")])
def test_a_column_that_is_empty_only_at_prediction_gets_a_warning(caplog, name, cell):
    preprocessing = problem_of(blobs_frame(), "kind").data.preprocessing
    preprocessing.unlabelled(preprocessing.read(blobs_frame().assign(**{name: cell})))
    assert f"{name!r} is empty" in caplog.text


def test_a_warning_about_held_out_rows_comes_once(caplog):
    problem_of(blobs_frame().assign(plot=[f"p{n}" if n < 60 else "common" for n in range(300)]), "kind")
    assert caplog.text.count("unseen in training") == 1
