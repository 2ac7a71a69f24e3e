"""The metrics that models are judged by. scikit-learn computes all but the plain means."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from sklearn import metrics

from ant_nas.data.settings import Task
from ant_nas.predictor.scoring.predictions import Predictions

Scores = dict[str, float]
"""By the name of the metric. One that the rows leave undefined, such as the AUC of one class, is absent."""


@dataclass(frozen=True)
class Metric:
    name: str
    noun: str
    """What a sentence calls it."""
    task: Task | None
    """None if it suits both."""
    compute: Callable[[Predictions], float]
    greater_is_better: bool = False
    bounds: tuple[float, float] = (0, 1)

    def __call__(self, predictions: Predictions) -> float:
        """NaN where the metric is undefined."""
        if not np.isfinite(predictions.answers).all():
            return math.nan
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"sklearn\.metrics")  # of classes that are absent
            return float(self.compute(predictions))

    def loss(self, value: float) -> float:
        """The value as something to minimise."""
        return -value if self.greater_is_better else value


def _nll(each: Predictions) -> float:
    return -each.mean(each.log_probs)


def _error(each: Predictions) -> float:
    return each.mean(each.decisions != each.truth)


def _balanced_error(each: Predictions) -> float:
    return 1 - metrics.balanced_accuracy_score(each.truth, each.decisions, sample_weight=each.weights)


def _f1(each: Predictions) -> float:
    labels = None if each.positive is None else [each.positive]
    return metrics.f1_score(
        each.truth,
        each.decisions,
        labels=labels,
        average="macro",
        sample_weight=each.weights,
        zero_division=0,
    )


def _ranking(function: Callable[..., float], each: Predictions) -> float:
    """Of the positive class or, with more than two, the mean of each class against the rest."""
    present = np.unique(each.truth)
    if len(present) < 2:
        return math.nan
    classes = present if each.positive is None else [each.positive]
    values = [function(each.truth == n, each.answers[:, n], sample_weight=each.weights) for n in classes]
    return float(np.mean(values))


def _mse(each: Predictions) -> float:
    return each.mean(np.square(each.answers - each.truth).mean(1))


def _of_quantities(function: Callable[..., float], each: Predictions) -> float:
    return function(each.truth, each.answers, sample_weight=each.weights)


_MAX_RANKED_CLASSES = 200
_POSITIVE = (0, math.inf)
_ALL = (
    Metric("nll", "NLL", None, _nll, bounds=(-math.inf, math.inf)),
    Metric("error", "error", "classification", _error),
    Metric("balanced_error", "balanced error", "classification", _balanced_error),
    Metric("roc_auc", "ROC AUC", "classification", partial(_ranking, metrics.roc_auc_score), True),
    Metric(
        "average_precision",
        "average precision",
        "classification",
        partial(_ranking, metrics.average_precision_score),
        True,
    ),
    Metric("f1", "F1", "classification", _f1, True),
    Metric("mse", "MSE", "regression", _mse, bounds=_POSITIVE),
    Metric(
        "rmse",
        "RMSE",
        "regression",
        partial(_of_quantities, metrics.root_mean_squared_error),
        bounds=_POSITIVE,
    ),
    Metric(
        "mae", "MAE", "regression", partial(_of_quantities, metrics.mean_absolute_error), bounds=_POSITIVE
    ),
    Metric("r2", "R²", "regression", partial(_of_quantities, metrics.r2_score), True, (-math.inf, 1)),
)
METRICS = {metric.name: metric for metric in _ALL}


def metrics_for(task: Task) -> list[Metric]:
    return [metric for metric in _ALL if metric.task in (None, task)]


def plain_metric(task: str) -> Metric:
    """What a model is described by, unless the user names a metric."""
    return METRICS["error" if task == "classification" else "mse"]


def shown_metric(chosen: Metric | None, task: str) -> Metric:
    """Return the metric that models are compared by for a reader: the user's, or one in plain units."""
    return chosen or METRICS["error" if task == "classification" else "rmse"]


def usual_metrics(predictions: Predictions, chosen: Metric | None, max_ranked_classes: int) -> list[Metric]:
    """Those of the task, and the `chosen` one. AUC and average precision take a pass for each class."""
    usual = metrics_for("classification" if predictions.classifies else "regression")
    if predictions.answers.shape[1] > max_ranked_classes:
        usual = [metric for metric in usual if metric.name not in ("roc_auc", "average_precision")]
    return usual if chosen is None or chosen in usual else [*usual, chosen]


def measure(predictions: Predictions, chosen: Metric | None = None) -> Scores:
    """The NLL is there even if it is not finite, since that shows that training has diverged."""
    wanted = usual_metrics(predictions, chosen, _MAX_RANKED_CLASSES)
    values = {metric.name: metric(predictions) for metric in wanted}
    return {name: value for name, value in values.items() if name == "nll" or math.isfinite(value)}


def agreement(own: Predictions, teachers: Predictions) -> float | None:
    """Score a model against its teacher's answers: by the share of equal decisions, or else by R²."""
    if own.classifies:
        return own.mean(own.decisions == teachers.decisions)
    r2 = METRICS["r2"](replace(own, truth=teachers.answers))
    return r2 if math.isfinite(r2) else None
