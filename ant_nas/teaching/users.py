"""A model that the user has fitted, as a teacher. It gets the user's own values, in their own types."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from ant_nas.common.errors import InputError
from ant_nas.data.dataset import Dataset
from ant_nas.data.rows import Rows
from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.data.tables.table import Table
from ant_nas.data.targets import Classes, Quantities
from ant_nas.predictor.predictor import Predictor
from ant_nas.predictor.scoring.evaluation import likelihood_for, predictions_of_targets
from ant_nas.predictor.scoring.metrics import METRICS
from ant_nas.teaching.cells import TrainingForm
from ant_nas.teaching.teachers import Teacher
from ant_nas.training.failures import describe_failure

_LEAST_VARIANCE = 1e-5
"""A teacher that is never wrong must still have a finite NLL."""
_CLEAR_Z_SCORE = 3
"""It is above the usual 2, because the order is the best of many."""


def users_teacher(model: Any, data: Dataset, prior_power: float | None = None) -> Teacher:
    """Wrap an object that has `predict_proba` or `predict`.

    The validation rows tell what its answers leave open.
    """
    targets = data.preprocessing.targets
    if isinstance(targets, Quantities):
        return _Regressor(model, data, targets)
    return _Classifier(model, data, targets, prior_power)


class _Fitted(Teacher):
    def __init__(self, model: Any, data: Dataset) -> None:
        self.likelihood = likelihood_for(data.preprocessing)
        self._model = model
        self._form: TrainingForm | None = None
        encoding = data.preprocessing.inputs
        if isinstance(encoding, TableEncoding) and data.train.table is not None:
            self._form = TrainingForm(data.train.table, encoding)

    def view(self, rows: Rows) -> Rows:
        """A file holds only text. Our models read that, and any other will have had it through pandas."""
        if rows.table is None or self._form is None or isinstance(self._model, Predictor):
            return rows
        return replace(rows, table=self._form.typed(rows.table))

    def _ask(self, method: str, rows: Rows) -> np.ndarray:
        inputs = self._inputs(self.view(rows))
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "X (has|does not have valid) feature names")
                return np.asarray(getattr(self._model, method)(inputs))
        except Exception as error:
            raise InputError(
                f"The teacher's {method} failed on the data's columns: {describe_failure(error)}"
            ) from error

    def _inputs(self, rows: Rows) -> pd.DataFrame | np.ndarray:
        if rows.table is None or self._form is None:
            return rows.raw(torch.arange(len(rows))).numpy()
        return self._form.inputs(rows.table, rows.index.numpy(), self._model)


class _Regressor(_Fitted):
    """It gives no variance, so that is taken from its errors on held-out rows."""

    def __init__(self, model: Any, data: Dataset, targets: Quantities) -> None:
        super().__init__(model, data)
        held_out = data.validation
        self._targets = targets
        squares = (self._means(held_out) - held_out.y).square() * held_out.relative_weights().unsqueeze(1)
        self._variance = squares.mean(0).clamp(min=_LEAST_VARIANCE)

    def label(self, rows: Rows) -> Tensor:
        means = self._means(rows)
        return torch.cat([means, self._variance.expand_as(means)], dim=1)

    def _means(self, rows: Rows) -> Tensor:
        values = _numbers(self._ask("predict", rows), len(rows), len(self._targets.columns))
        return torch.from_numpy(self._targets.standardised(values))


class _Classifier(_Fitted):
    """A booster's `predict` gives probabilities, and that of other classifiers gives labels."""

    PRIOR_POWERS = (0.0, 0.5, 1.0)

    def __init__(self, model: Any, data: Dataset, classes: Classes, prior_power: float | None) -> None:
        super().__init__(model, data)
        held_out = data.validation
        self._classes = classes
        self._method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
        answers = self._ask(self._method, held_out)
        self._columns: Tensor | None = None
        if self._method == "predict_proba" or _are_probabilities(answers, classes):
            self._columns = self._classes_of_columns(answers, held_out)
        self._class_weights = _mean_class_weights(held_out, len(classes.labels))
        if held_out.weights is not None:
            self.prior_power = self._fit_prior_power(held_out) if prior_power is None else prior_power

    def label(self, rows: Rows) -> Tensor:
        probabilities = self._probabilities(rows)
        return self._reweighted(probabilities, self.prior_power) if self.prior_power else probabilities

    def _probabilities(self, rows: Rows) -> Tensor:
        answers = self._ask(self._method, rows)
        if self._columns is None:
            return self.likelihood.soften(self._class_numbers(answers.ravel()))
        probabilities = torch.from_numpy(_as_matrix(answers, len(rows), len(self._columns))).float()
        return torch.zeros(len(rows), self.likelihood.n_outputs).index_add_(1, self._columns, probabilities)

    def _classes_of_columns(self, answers: np.ndarray, held_out: Rows) -> Tensor:
        """A booster knows its classes only as 0, 1 and so on. The rows show which label each stands for."""
        known = getattr(self._model, "classes_", getattr(self._model, "labels", None))
        if known is not None:
            return self._class_numbers(known)
        n_classes = len(self._classes.labels)
        if self._classes.labels == tuple(range(n_classes)):
            return torch.arange(n_classes)
        order = _order_of_columns(_as_matrix(answers, len(held_out), n_classes), held_out.y.numpy())
        return torch.from_numpy(order)

    def _class_numbers(self, labels: Any) -> Tensor:
        return torch.from_numpy(self._classes.encode(Table.of("The teacher's classes", list(labels))))

    def _fit_prior_power(self, held_out: Rows) -> float:
        """A teacher that was fitted without the weights would dilute them. One with them needs no help."""
        probabilities = self._probabilities(held_out)

        def nll(power: float) -> float:
            targets = self._reweighted(probabilities, power)
            return METRICS["nll"](predictions_of_targets(self.likelihood, held_out, targets))

        return min(self.PRIOR_POWERS, key=nll)

    def _reweighted(self, probabilities: Tensor, power: float) -> Tensor:
        return torch.nn.functional.normalize(probabilities * self._class_weights**power, p=1)


def _order_of_columns(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Give each column the class whose rows it favours, if that fits clearly better than the sorted order."""
    n_rows, n_classes = probabilities.shape
    lifts = (probabilities - probabilities.mean(0)).T @ np.eye(n_classes)[truth]
    order = linear_sum_assignment(lifts, maximize=True)[1]
    rows = np.arange(n_rows)
    gains = probabilities[rows, order.argsort()[truth]] - probabilities[rows, truth]
    return order if gains.mean() > _CLEAR_Z_SCORE * gains.std() / np.sqrt(n_rows) else np.arange(n_classes)


def _are_probabilities(answers: np.ndarray, classes: Classes) -> bool:
    if answers.dtype.kind != "f":
        return False
    are_labels = set(answers.ravel().tolist()) <= set(classes.labels)
    return answers.size > len(answers) or (len(classes.labels) == 2 and not are_labels)


def _as_matrix(answers: np.ndarray, n_rows: int, n_classes: int) -> np.ndarray:
    """Of two classes, one number a row is the probability of the second."""
    if n_classes == 2 and answers.size == n_rows and answers.dtype.kind == "f":
        answers = np.stack([1 - answers.ravel(), answers.ravel()], axis=1)
    probabilities = _numbers(answers, n_rows, n_classes)
    if probabilities.min() < 0:
        raise InputError("The teacher must give labels or probabilities, but gave numbers outside 0 to 1.")
    return probabilities


def _mean_class_weights(rows: Rows, n_classes: int) -> Tensor:
    """A class without rows counts as an average one."""
    counts = torch.bincount(rows.y, minlength=n_classes)
    totals = torch.bincount(rows.y, rows.relative_weights(), n_classes)
    return torch.where(counts > 0, totals / counts, 1.0).float()


def _numbers(answers: np.ndarray, n_rows: int, width: int) -> np.ndarray:
    if answers.size != n_rows * width or answers.dtype.kind not in "biuf" or not np.isfinite(answers).all():
        raise InputError(
            f"The teacher must give {width} finite numbers a row, but for {n_rows:,} rows it gave "
            f"{answers.dtype} of shape {answers.shape}. Is it fitted for this task and these targets?"
        )
    return answers.reshape(n_rows, width).astype(np.float64)
