"""The metric that a user names: one of ant-nas's own, or a scorer of scikit-learn."""

import inspect
import logging
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from ant_nas.common.errors import InputError, listing, suggest
from ant_nas.data.dataset import Dataset
from ant_nas.data.targets import Classes, Quantities
from ant_nas.predictor.scoring.baseline import baseline_predictions
from ant_nas.predictor.scoring.metrics import METRICS, Metric, metrics_for
from ant_nas.predictor.scoring.predictions import Predictions

log = logging.getLogger(__name__)

Scorer = Callable[..., float]
"""Called with an estimator, inputs and targets. Greater is better."""


_N_PROBES = 3
"""Two scorers may agree on one model by chance, but hardly on three."""


def metric_name(option: Any) -> str | None:
    """What a run records for the `metric` option. It is the same in every process."""
    if option is None or isinstance(option, str):
        return option
    if not callable(option):
        raise InputError(f"metric: got {type(option).__name__}. Give a name or a scikit-learn scorer.")
    if _is_plain_metric(option):
        name = getattr(option, "__name__", "function")
        raise InputError(
            f"metric: {name} is not a scorer, and does not say which way is better. "
            f"Give make_scorer({name}), with greater_is_better=False if it is a loss."
        )
    text = repr(option)
    return text if " at 0x" not in text else f"{getattr(option, '__name__', type(option).__name__)}()"


def _is_plain_metric(function: Callable[..., float]) -> bool:
    """Such a function takes the truth and the answers, where a scorer takes an estimator, X and y."""
    parameters = inspect.signature(function).parameters.values()
    positional = [each for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    required = [each for each in positional if each.default is each.empty]
    # A scorer may have a default for y, as scikit-learn's scorers of clusterings do.
    return len(required) == 2 and not any(each.name in ("y", "y_true") for each in positional[2:])


def chosen_metric(name: str | None, data: Dataset) -> Metric | None:
    """The metric of a study's `metric` key. A scorer that is a Python object comes with the data."""
    if name is None:
        return None
    targets = data.preprocessing.targets
    suitable = [metric.name for metric in metrics_for(targets.task)]
    if name in suitable:
        return METRICS[name]
    if name in METRICS:
        raise InputError(f"--metric {name} is not for {targets.task}. Choose from: {listing(suitable)}.")
    if data.scorer is None and name not in get_scorer_names():
        raise InputError(f"There is no metric {name!r}. {suggest(name, [*suitable, *get_scorer_names()])}")
    compute = partial(_ask, data.scorer or get_scorer(name), targets)
    return Metric(name, name, targets.task, compute, greater_is_better=True, bounds=(-np.inf, np.inf))


def scorer_fingerprint(name: str | None, data: Dataset) -> tuple[float, ...] | None:
    """Tell a Python scorer from another of its name by what it makes of a few made-up models.

    Its code could not: that changes with Python's version, and leaves out what a closure holds.
    """
    if data.scorer is None or (metric := chosen_metric(name, data)) is None:
        return None
    constant = baseline_predictions(data, data.selection)

    def values() -> tuple[float, ...]:
        random = np.random.RandomState(0)
        found = []
        for _ in range(_N_PROBES):
            if constant.classifies:
                answers = random.dirichlet(np.ones(constant.answers.shape[1]), len(constant))
            else:
                answers = (constant.answers + random.permutation(constant.truth)) / 2
            found.append(metric(replace(constant, answers=answers)))
        return tuple(np.nan_to_num(found).tolist())

    # A scorer that draws at random cannot be recognised.
    return first if (first := values()) == values() else None


def _ask(scorer: Scorer, targets: Classes | Quantities, predictions: Predictions) -> float:
    """The scorer's inputs are row numbers, from which a stand-in estimator gives the model's answers."""
    estimator: BaseEstimator
    if isinstance(targets, Classes):
        estimator = _Classifier(predictions, targets)
        truth = targets.label(predictions.truth)
    else:
        columns = 0 if len(targets.columns) == 1 else slice(None)
        estimator = _Regressor(predictions.answers[:, columns])
        truth = predictions.truth[:, columns]
    score = partial(scorer, estimator, np.arange(len(predictions)), truth)
    if predictions.weights is None:
        return score()
    try:
        return score(sample_weight=predictions.weights)
    except TypeError as error:  # scikit-learn has no public way to ask a scorer what it takes.
        if "sample_weight" not in str(error):
            raise
    _announce_unweighted(repr(scorer))
    return score()


@cache
def _announce_unweighted(_: str) -> None:
    log.warning(
        "The metric takes no sample_weight, so it counts every row the same. Training keeps the weights."
    )


class _Classifier(ClassifierMixin, BaseEstimator):
    def __init__(self, predictions: Predictions, classes: Classes) -> None:
        self.predictions = predictions
        self.classes = classes
        labels = classes.label(np.arange(len(classes.labels)))
        self._order = np.argsort(labels.astype(str) if labels.dtype == object else labels)
        self.classes_ = labels[self._order]

    def predict(self, rows: np.ndarray) -> np.ndarray:
        return self.classes.label(self.predictions.decisions[rows])

    def predict_proba(self, rows: np.ndarray) -> np.ndarray:
        probabilities = self.predictions.answers[rows][:, self._order]
        return probabilities / probabilities.sum(1, keepdims=True)


class _Regressor(RegressorMixin, BaseEstimator):
    def __init__(self, answers: np.ndarray) -> None:
        self.answers = answers

    def predict(self, rows: np.ndarray) -> np.ndarray:
        return self.answers[rows]
