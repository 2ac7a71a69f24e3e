"""The models that a search is compared with. Each learns from the whole training file, as a search does."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.tree import DecisionTreeRegressor

from benchmarks.tables.table import Table

N_FOLDS = 5
MAX_TERMS = 10
MAX_LEAVES = 16
"""As many as a readable tree of ours may have."""
LEAST_PROBABILITY = 0.005
"""A pure leaf of CART would otherwise make the log loss infinite."""


def inputs_of(table: Table) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the training and the test inputs, with text as categories."""
    train, test = (table.read(split)[0] for split in ("train", "test"))
    both = pd.concat([train, test], ignore_index=True)
    texts = both.columns.difference(both.select_dtypes("number").columns)
    both[texts] = both[texts].astype(str).astype("category")
    return both[: len(train)], both[len(train) :]


def folds_of(table: Table, y: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    splitter = KFold if table.is_regression else StratifiedKFold
    return splitter(N_FOLDS, shuffle=True, random_state=0).split(y, y)


def answers_of(table: Table, model: Any, x: pd.DataFrame) -> np.ndarray:
    return model.predict(x) if table.is_regression else model.predict_proba(x)


def bagged(fit: Callable[..., Any], table: Table) -> np.ndarray:
    """Average a model for each fold, each stopped early on the rows that it left out."""
    x, test_x = inputs_of(table)
    y = table.read("train")[1]
    models = (fit(table, (x.iloc[a], y[a]), (x.iloc[b], y[b])) for a, b in folds_of(table, y))
    return np.mean([answers_of(table, model, test_x) for model in models], axis=0)


def fit_lightgbm(table: Table, train: tuple[Any, Any], held: tuple[Any, Any]) -> Any:
    """Its defaults, but with half the rate and up to 2,000 rounds."""
    import lightgbm

    kind = lightgbm.LGBMRegressor if table.is_regression else lightgbm.LGBMClassifier
    model = kind(n_estimators=2000, learning_rate=0.05, n_jobs=1, verbose=-1)
    stopping = lightgbm.early_stopping(50, verbose=False)
    return model.fit(*train, eval_X=held[0], eval_y=held[1], callbacks=[stopping])


def fit_catboost(table: Table, train: tuple[Any, Any], held: tuple[Any, Any]) -> Any:
    """Its defaults, but one-hot for up to 10 categories. Without that, splice alone takes over 8 minutes."""
    import catboost

    kind = catboost.CatBoostRegressor if table.is_regression else catboost.CatBoostClassifier
    model = kind(one_hot_max_size=10, thread_count=1, verbose=False, allow_writing_files=False)
    categories = list(train[0].select_dtypes("category"))
    return model.fit(*train, cat_features=categories, eval_set=held, early_stopping_rounds=100)


def fit_realmlp(table: Table) -> Any:
    """RealMLP-TD finds its best epoch on a fifth of the rows, and then trains again on all of them."""
    import pytabkit

    x = inputs_of(table)[0]
    kind = pytabkit.RealMLP_TD_Regressor if table.is_regression else pytabkit.RealMLP_TD_Classifier
    # Its documentation advises these for a metric of probabilities.
    options = {} if table.is_regression else {"val_metric_name": "cross_entropy", "use_ls": False}
    model = kind(device="cpu", random_state=0, n_threads=1, verbosity=0, n_refit=1, **options)
    return model.fit(x, table.read("train")[1], cat_col_names=list(x.select_dtypes("category")))


def realmlp(table: Table) -> np.ndarray:
    return answers_of(table, fit_realmlp(table), inputs_of(table)[1])


def carts() -> Iterator[Any]:
    for n_leaves in (4, 8, MAX_LEAVES):
        for n_rows in (5, 20, 60):
            yield DecisionTreeRegressor(
                max_depth=MAX_TERMS, max_leaf_nodes=n_leaves, min_samples_leaf=n_rows, random_state=0
            )


def figs() -> Iterator[Any]:
    """It may have as many conditions as a tree of 16 leaves, and a prediction passes a path of each tree."""
    from imodels import FIGSRegressor

    for n_rules in range(3, MAX_LEAVES, 2):
        yield FIGSRegressor(max_rules=n_rules, random_state=0)


def terms_of(model: Any) -> int:
    def depth(node: Any) -> int:
        return 1 + max(depth(node.left), depth(node.right)) if node.left else 0

    return model.get_depth() if hasattr(model, "get_depth") else sum(map(depth, model.trees_))


def readable(family: Callable[[], Iterator[Any]], table: Table) -> np.ndarray:
    """Choose by cross-validation among the models of a family that have few enough terms.

    Classes are fitted as columns of 0 and 1, for which the squared error is the Gini impurity.
    """
    x, test_x = (pd.get_dummies(each, dtype=float).to_numpy(float) for each in inputs_of(table))
    y = table.read("train")[1]
    columns = y if table.is_regression else np.eye(y.max() + 1)[y]

    def answers(model: Any, x: np.ndarray) -> np.ndarray:
        if table.is_regression:
            return model.predict(x)
        chances = model.predict(x).clip(LEAST_PROBABILITY)
        return chances / chances.sum(1, keepdims=True)

    def cross_validated(model: Any) -> float:
        fitted = ((clone(model).fit(x[a], columns[a]), b) for a, b in folds_of(table, y))
        return np.mean([table.error(y[b], answers(each, x[b])) for each, b in fitted])

    allowed = [model for model in family() if terms_of(model.fit(x, columns)) <= MAX_TERMS]
    return answers(min(allowed, key=cross_validated), test_x)


PEERS: dict[str, Callable[[Table], np.ndarray]] = {
    "CatBoost": partial(bagged, fit_catboost),
    "LightGBM": partial(bagged, fit_lightgbm),
    "RealMLP": realmlp,
    "FIGS": partial(readable, figs),
    "CART": partial(readable, carts),
}


def peer_error(peer: str, table: Table) -> float:
    return table.error(table.read("test")[1], PEERS[peer](table))
