"""Seeded tables with every kind of column, and awkward names for some."""

import numpy as np
import pandas as pd

ODD = 'cost ("net") is <b>high</b>'
HOMES = ["Rent", "Own", "Other", "if", "With parents, or friends"]


def loans(n=700, seed=0):
    """Return the cells, and a score that each kind of column moves."""
    random = np.random.default_rng(seed)
    age = random.integers(18, 80, n)
    income = (random.lognormal(10.5, 0.5, n) / 100).round() * 100
    rate = random.integers(20, 200, n) / 10
    weight = random.normal(70, 9, n).round(1)
    days = random.integers(0, 900, n)
    minutes = random.integers(0, 1440, n)
    serial = random.integers(0, 500, n)
    frame = pd.DataFrame(
        {
            "age": np.where(random.random(n) < 0.15, np.nan, age),
            "income": income,
            "home": random.choice([*HOMES, None], n),
            "smokes": random.choice(["Yes", "No"], n),
            "rate": [f"{each}%" for each in rate],
            "weight": [f"{each} kg" for each in weight],
            "signed": pd.Timestamp("2021-01-01") + pd.to_timedelta(days, "D"),
            "called": [f"{each // 60}:{each % 60:02}:00" for each in minutes],
            "stamp": 1_700_000_000.0 + serial,
            ODD: random.normal(-3, 1, n).round(2),
        }
    )
    rents = frame.home.isin(["Rent", "if", HOMES[-1]])
    score = np.where(rents, np.maximum(0, 50 - age) / 8 + rate / 5, income / 20_000 - weight / 9 + 7)
    score += 1.5 * (frame.smokes == "Yes") + 2 * frame.age.isna() + frame[ODD].abs() + serial / 200
    score += np.abs(days - 400) / 150 + 1.5 * (minutes > 600) + random.normal(0, 0.3, n)
    return frame, score - score.median()


def with_target(task, n=700, seed=0):
    frame, score = loans(n, seed)
    targets = {
        "quantity": {"y": (1000 * score + 30_000).round()},
        "two quantities": {"y": score / 1000, "z": np.maximum(0, score)},
        "two classes": {"y": np.where(score > 0, "bad", "good")},
        "three classes": {"y": pd.cut(score, [-99, -1, 1, 99], labels=["low", "is mid", "high"]).astype(str)},
    }[task]
    return frame.assign(**targets), list(targets)
