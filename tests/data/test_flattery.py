"""The warnings before a random split flatters, and their silence on ordinary data."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from tests.support.data import problem_of

N = 600


def warnings_for(data, **settings):
    problem = problem_of(data, "y" if isinstance(data, pd.DataFrame) else None, **settings)
    return problem.data.preprocessing.split.warnings


def plain(n=N, seed=0):
    frame = pd.DataFrame(np.random.default_rng(seed).normal(size=(n, 5)), columns=list("abcde"))
    return frame.assign(y=frame.a + frame.b * frame.c)


def images(n):
    return np.random.default_rng(0).integers(20, 230, (n, 24, 24, 3)), np.arange(n) % 2


def days():
    return pd.Timestamp("2024-01-01") + pd.to_timedelta(np.random.default_rng(1).integers(365, size=N), "D")


def copied_rows():
    return (pd.concat([plain(N // 2)] * 2) + plain(seed=1).to_numpy() / 100).sample(frac=1, random_state=0)


def copied_images():
    x, y = images(150)
    noise = np.random.default_rng(1).integers(-5, 6, x.shape)
    return np.concatenate([x, x + noise]).astype(np.uint8), np.tile(y, 2)


def seasonal():
    frame = plain().assign(when=days())
    return frame.assign(y=frame.y + 2 * np.sin(frame.when.dt.day_of_year / 58))


FLATTERING = {
    "copied rows": (copied_rows, "near-duplicate .* --group COLUMN"),
    "copied images": (copied_images, "near-duplicate .* groups="),
    "people": (lambda: plain().assign(**{"Patient ID": np.arange(N) % 30}), "--group 'Patient ID'"),
    "devices": (lambda: plain().assign(device=[f"d{n % 9}" for n in range(N)]), "--group device"),
    "a season": (seasonal, "--set split.time=when"),
    "a recording": (lambda: plain().apply(lambda each: lfilter([1], [1, -0.7], each)), "the one before it"),
}
ORDINARY = {
    "independent rows": plain,
    "sorted by the target": lambda: plain().sort_values("y"),
    "sorted by class": lambda: plain().assign(y=lambda frame: frame.a > 0).sort_values("y"),
    "sorted by a column": lambda: plain().sort_values("a"),
    "coarse columns, which repeat by chance": lambda: plain().drop(columns="e").round(),
    "one column": lambda: plain()[["a", "y"]],
    "a date that says nothing": lambda: plain().assign(when=days()).sort_values("y"),
    "a row for each customer": lambda: plain().assign(customer_id=np.arange(N)),
    "kinds of device, and a sensor's reading": lambda: plain().assign(
        device=["phone", "tablet"] * (N // 2), sensor=plain(seed=2).a.round(1)
    ),
    "images": lambda: (images(300)[0].astype(np.uint8), images(300)[1]),
}


@pytest.mark.parametrize("name", FLATTERING)
def test_a_random_split_that_flatters_gets_one_warning_with_the_flag(name, caplog):
    make, pattern = FLATTERING[name]
    (warning,) = warnings_for(make())
    assert re.search(pattern, warning)
    assert warning in caplog.text


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_data_gets_none(name):
    assert warnings_for(ORDINARY[name]()) == ()


@pytest.mark.parametrize(
    ("name", "key", "column"), [("devices", "group", "device"), ("a season", "time", "when")]
)
def test_the_flag_that_a_warning_names_ends_it(name, key, column):
    assert warnings_for(FLATTERING[name][0](), **{f"split.{key}": column}) == ()
