"""Random tables with every kind of column, as text, beside what a reader of that text takes it to mean."""

import numpy as np
import pandas as pd

DAY = 86_400
TRUTHS = [
    ("no", "yes"),
    ("N", "Y"),
    ("False", "True"),
    ("FALSE", "TRUE"),
    ("f", "t"),
    ("No", "Yes"),
    ("0", "1"),
]
WORDS = [
    ["New York", "McAllen", "san josé"],
    ["Straße", "ΟΔΟΣ", "Weg", "straße"],
    ["yes", "no", "maybe", "YES"],
    ["A", "b ", " C", "a"],
    ["*/", "??/", '"quoted"', "back\\"],
]


def _pick(random, options):
    return options[random.integers(len(options))]


def _numbers(form, draw):
    def column(random, n):
        values = draw(random, n)
        return [form.format(value) for value in values], list(values)

    return column


def _texts(options):
    def column(random, n):
        cells = random.choice(_pick(random, options), n).tolist()
        return cells, list(cells)

    return column


def _with_code(column, code):
    def coded(random, n):
        cells, values = column(random, n)
        for row in range(0, n, 30 if isinstance(code, str) else 9):
            cells[row], values[row] = str(code), code
        return cells, values

    return coded


def _moments(form, draw):
    """`draw` gives milliseconds from the first of March 2024."""

    def column(random, n):
        moments = pd.Timestamp("2024-03-01") + pd.to_timedelta(draw(random, n), "ms")
        return list(moments.strftime(form)), list((moments - pd.Timestamp(0)) / pd.Timedelta(days=1))

    return column


def _seconds(limit):
    def column(random, n):
        seconds = random.integers(limit, size=n).tolist()
        return [f"{s // 3600:02}:{s // 60 % 60:02}:{s % 60:02}" for s in seconds], seconds

    return column


_TIMESTAMP = "%Y-%m-%d %H:%M:%S"
_PLAIN = _numbers("{}", lambda random, n: random.normal(size=n).round(3))
_UNIX_MS = _numbers("{}", lambda random, n: 1_700_000_000_000 + random.integers(100_000, size=n))
COLUMNS = {
    "plain": _PLAIN,
    "money": _numbers("${:,.2f}", lambda random, n: random.uniform(0, 9e4, n).round(2)),
    "share": _numbers("{}%", lambda random, n: random.integers(100, size=n)),
    "mass": _numbers("{} kg", lambda random, n: random.uniform(40, 99, n).round(1)),
    "coded": _with_code(_PLAIN, -999.9),
    "worded": _with_code(_PLAIN, "unknown"),
    "unix ms": _UNIX_MS,
    "coded unix ms": _with_code(_UNIX_MS, -999),
    "booked": _numbers("{}", lambda random, n: 20240300 + random.integers(1, 29, n)),
    "latitude": _numbers("{}", lambda random, n: (51.5 + random.normal(0, 1e-4, n)).round(8)),
    "open": _texts(TRUTHS),
    "lit": _texts(TRUTHS),
    "place": _texts(WORDS),
    "grade */": _texts(WORDS),
    "day": _moments("%d %b %Y", lambda random, n: 1000 * DAY * random.integers(900, size=n)),
    "over a month": _moments(_TIMESTAMP, lambda random, n: 1000 * random.integers(30 * DAY, size=n)),
    "over an hour": _moments(_TIMESTAMP, lambda random, n: 1000 * random.integers(3600, size=n)),
    "over a moment": _moments(f"{_TIMESTAMP}.%f", lambda random, n: random.integers(3000, size=n)),
    "each morning": _moments(
        _TIMESTAMP,
        lambda random, n: 1000 * (DAY * random.integers(9, size=n) + random.integers(3000, size=n)),
    ),
    "opens": _seconds(DAY),
    "lasts": _seconds(3 * DAY),
}
TARGETS = {
    "kind": _texts([["ant", "bee", "wasp"]]),
    "arrival": _numbers("{}", lambda random, n: (1.7e9 + random.normal(0, 20, n)).round(2)),
    "count": _numbers("{}", lambda random, n: random.poisson(0.3, n)),
    "yield": _numbers("{}%", lambda random, n: random.uniform(0, 99, n).round(1)),
    "price": _numbers("{}", lambda random, n: (np.exp(random.normal(0, 2, n))).round(2)),
}


def random_table(seed, targets, n=150):
    """Return the cells as a frame of text, and each column's values: a number in its unit, or a text."""
    random = np.random.default_rng(seed)
    cells, values = {}, {}
    for name in random.permutation(list(COLUMNS)).tolist():
        cells[name], values[name] = COLUMNS[name](random, n)
        for row in random.choice(n, _pick(random, [0, 15]), replace=False):
            cells[name][row] = values[name][row] = _pick(random, ["", "NA", "null", "?"])
    for name in targets:
        cells[name] = TARGETS[name](random, n)[0]
    return pd.DataFrame(cells), values
