"""Searches in which every two of the features that bear on each other meet at least once."""

import itertools
import random

import numpy as np
import pandas as pd
import pytest

import ant_nas
from tests.support.data import QUICK_TAUGHT, Oracle, problem_of, waves

FEATURES = {
    "groups": [False, True],
    "weights": [False, True],
    "teacher": ["kept", "dropped", "built-in"],
    "cap": [None, "max_path_params", "max_bytes"],
    "refit": [False, True, "all"],
    "folds": [None, 2],
    "resumed": [False, True],
}
CAPS = {"max_path_params": 150, "max_bytes": 2200}
TEACHERS = {"kept": Oracle(), "dropped": Oracle(shift=9), "built-in": "auto"}


def pairs_in(case):
    return set(itertools.combinations(case.items(), 2))


def pairwise_cases(seed):
    """Take whichever case has the most new pairs, until none has any."""
    cases = [dict(zip(FEATURES, values, strict=True)) for values in itertools.product(*FEATURES.values())]
    random.Random(seed).shuffle(cases)
    missing = set().union(*map(pairs_in, cases))
    while missing:
        case = max(cases, key=lambda case: len(pairs_in(case) & missing))
        missing -= pairs_in(case)
        yield case


@pytest.mark.usefixtures("here", "no_report")
@pytest.mark.parametrize("case", list(pairwise_cases(0)), ids=lambda case: "-".join(map(str, case.values())))
def test_features_that_meet_each_keep_their_promise(case):
    frame = waves(240)
    data_settings = {}
    if case["groups"]:
        frame["site"] = np.arange(240) % 20
        data_settings["split.group"] = "site"
    if case["weights"]:
        frame["w"] = np.arange(240) % 3 + 1
        data_settings["data.weight"] = "w"
    settings = QUICK_TAUGHT | data_settings | {"refinement.final_factor": 0, "modules.transformer.width": 32}
    settings |= {
        "growth.min_steps": 5,
        "refinement.min_steps": 20,
        "refinement.refit_steps": 10 * bool(case["refit"]),
        "refit": case["refit"] == "all",
        "folds": case["folds"],
    }
    settings |= {case["cap"]: CAPS[case["cap"]]} if case["cap"] else {}

    def search(out, trials):
        teacher = TEACHERS[case["teacher"]]
        return ant_nas.run_search(
            data=frame, target="y", teacher=teacher, trials=trials, out=out, set=settings
        )

    result = search("run", trials=2)
    best = result.summary["best"]
    is_taught = result.summary["teacher"] is not None
    assert result.summary["trials"] == {"complete": 2, "pruned": 0, "failed": 0}
    assert case["teacher"] == "built-in" or is_taught == (case["teacher"] == "kept")
    assert best["refitted"] == (case["refit"] == "all" or (is_taught and case["refit"]))
    assert best["scored_before_refit"] == (case["refit"] == "all")
    if case["folds"]:
        assert result.summary["folds"]["mean"] > 0
        assert case["teacher"] == "built-in" or not any(
            each["taught"] for each in result.summary["folds"]["each"]
        )
    assert set(pd.read_csv("run/trials.csv")["ran.teacher"] == "none") == {not is_taught}
    if case["cap"]:
        used = {"max_path_params": best["n_params"]["max_path"], "max_bytes": best["bytes"]}
        assert used[case["cap"]] <= CAPS[case["cap"]]

    problem = problem_of(frame, "y", **data_settings)
    test = frame.iloc[problem.test.index]
    scored = ant_nas.load(result.out / best["models"][0]) if best["scored_before_refit"] else result.model
    squares = (scored.predict(test) - test.y) ** 2
    assert best["test"]["single"]["mse"] == pytest.approx(
        np.average(squares, weights=test.get("w")), rel=1e-4
    )
    if case["groups"]:
        assert set(test.site).isdisjoint(frame.site.drop(test.index))
    if case["resumed"]:
        search("resumed", trials=1)
        assert search("resumed", trials=2).summary["best"] == best
