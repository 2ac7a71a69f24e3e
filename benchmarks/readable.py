"""Readable trees on the tables of TabArena, beside CART, FIGS and our own search without splits.

--data is as for arena.py. Each search has one core and a minute. A peer's size is chosen by five-fold
cross-validation on the training rows, among those that meet the cap. Each finished run is kept in --out.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from arena import BASELINE, Table, measured, read_tables
from harness import absolute, command_line, kept, print_machine, print_table
from scipy.stats import gmean
from sklearn.base import clone
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeRegressor

import ant_nas

MAX_LEAVES = 16
NO_SPLITS = ("--set", "growth.max_leaves=1", "--trials", 8)
"""A tree of one leaf takes a moment, so its search has tried all that matters long before the minute ends."""
LEAST_PROBABILITY = 0.005


def carts(n_terms: int) -> Iterator[Any]:
    for n_leaves in (4, 8, MAX_LEAVES):
        for n_rows in (5, 20, 60):
            yield DecisionTreeRegressor(
                max_depth=n_terms, max_leaf_nodes=n_leaves, min_samples_leaf=n_rows, random_state=0
            )


def figs(n_terms: int) -> Iterator[Any]:
    """It may have as many conditions as a tree of 16 leaves, and a prediction passes a path of each tree."""
    from imodels import FIGSRegressor

    for n_rules in range(3, MAX_LEAVES, 2):
        yield FIGSRegressor(max_rules=n_rules, random_state=0)


def terms_of(model: Any) -> int:
    def depth(node: Any) -> int:
        return 1 + max(depth(node.left), depth(node.right)) if node.left else 0

    return model.get_depth() if hasattr(model, "get_depth") else sum(map(depth, model.trees_))


def error_of(table: Table, truth: np.ndarray, answers: np.ndarray) -> float:
    answers = answers.reshape(len(truth), -1)
    if table.task == "regression":
        return root_mean_squared_error(truth, answers)
    if table.task == "binary":
        return 1 - roc_auc_score(truth, answers)
    chances = answers.clip(LEAST_PROBABILITY)
    return log_loss(truth, chances / chances.sum(1, keepdims=True))


def peers_ratio(table: Table, family: Callable[[int], Iterator[Any]], n_terms: int) -> float:
    """Classes are fitted as columns of 0 and 1, for which the squared error is the Gini impurity."""
    train, test = (pd.read_csv(table.file(split)) for split in ("train", "test"))
    both = pd.concat([train, test], ignore_index=True)
    inputs = pd.get_dummies(both.drop(columns=table.target), dtype=float)
    inputs = inputs.fillna(inputs[: len(train)].median()).to_numpy()
    y = (
        both[[table.target]]
        if table.task == "regression"
        else pd.get_dummies(both[table.target], dtype=float)
    )
    y = y.to_numpy() if table.task == "multiclass" else y.to_numpy()[:, -1]
    (x, test_x), (y, test_y) = (np.split(each, [len(train)]) for each in (inputs, y))

    def cross_validated(model: Any) -> float:
        folds = KFold(5, shuffle=True, random_state=0).split(x)
        return np.mean([error_of(table, y[b], clone(model).fit(x[a], y[a]).predict(x[b])) for a, b in folds])

    allowed = [model for model in family(n_terms) if terms_of(model.fit(x, y)) <= n_terms]
    best = min(allowed, key=cross_validated)
    return error_of(table, test_y, best.predict(test_x)) / table.errors[BASELINE]


def contributions_against_predict() -> dict[str, float]:
    """Time 1,000 rows of 30 columns, in the fastest of five calls, for three kinds of model."""
    from sklearn.datasets import make_friedman1

    x, y = make_friedman1(3000, n_features=30, noise=1, random_state=0)
    frame = pd.DataFrame(x).add_prefix("x")
    rows = frame.head(1000)

    def seconds(call: Callable[[Any], Any]) -> float:
        laps = []
        for _ in range(5):
            started = time.perf_counter()
            call(rows)
            laps.append(time.perf_counter() - started)
        return min(laps)

    kinds = {
        "Readable": {"max_terms": 10},
        "Capped at 1,200 parameters": {"max_path_params": 1200},
        "No cap": {},
    }
    models = {name: ant_nas.grow(data=(frame, y), time=15, **caps) for name, caps in kinds.items()}
    return {name: seconds(model.contributions) / seconds(model.predict) for name, model in models.items()}


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--data", type=absolute, required=True, help="the folder of the tables")
    parser.add_argument("--tables", nargs="+", help="only these")
    parser.add_argument("--terms", type=int, nargs="+", default=[10, 6], help="the caps")
    options = parser.parse_args()
    tables = read_tables(options.data, options.tables)
    print_machine("scikit-learn", "imodels")

    for n_terms in options.terms:
        out = options.out / f"{n_terms}-terms"
        flags = ["--max-terms", n_terms, "--time", "1m", "--workers", 1]
        ours = [measured(table, flags, out / "ours" / table.name) for table in tables]
        flat = [measured(table, [*flags, *NO_SPLITS], out / "no-splits" / table.name) for table in tables]
        columns = {"Ours": [each["ratio"] for each in ours], "No splits": [each["ratio"] for each in flat]}
        for name, family in {"CART": carts, "FIGS": figs}.items():
            columns[name] = [
                kept(out / name / f"{table.name}.json", partial(peers_ratio, table, family, n_terms))
                for table in tables
            ]
        rows = [
            [
                table.name,
                *(f"{each[n]:.2f}" for each in columns.values()),
                ours[n]["result"]["best"]["leaves"],
            ]
            for n, table in enumerate(tables)
        ]
        rows.append(["Geometric mean", *(f"{gmean(each):.3f}" for each in columns.values()), ""])
        print_table([f"{n_terms} terms: error ÷ {BASELINE}'s", *columns, "Our leaves"], rows)
        print()

    ratios = kept(options.out / "contributions.json", contributions_against_predict)
    print_table(
        ["Model", "`contributions` ÷ `predict`"], [[name, f"{each:.0f}"] for name, each in ratios.items()]
    )


if __name__ == "__main__":
    main()
