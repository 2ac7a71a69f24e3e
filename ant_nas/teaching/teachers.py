"""What labels synthetic rows: a model of ant-nas, or any other that the user has fitted."""

import copy
import warnings
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ant_nas.common.errors import InputError
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.rows import Rows
from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.data.tables.table import Table
from ant_nas.data.targets import Classes, Quantities
from ant_nas.model.likelihoods import Categorical, Likelihood
from ant_nas.model.tree import Tree
from ant_nas.predictor.metrics import METRICS, Metric, Scores, measure
from ant_nas.predictor.predictions import Predictions
from ant_nas.predictor.scoring import likelihood_for, predictions_of_targets
from ant_nas.predictor.tuning import tune, tuned_thresholds
from ant_nas.training.failures import describe_failure

_ROWS_AT_ONCE = 512
_LEAST_VARIANCE = 1e-5
_PRIOR_POWERS = (0.0, 0.5, 1.0)


class Teacher(ABC):
    likelihood: Likelihood
    prior_power = 0.0
    """Its probabilities are multiplied by the classes' mean weights, raised to this power."""

    @abstractmethod
    def label(self, rows: Rows) -> Tensor:
        """Soft targets for the rows. It does not look at their own."""

    def predictions(self, rows: Rows) -> Predictions:
        return predictions_of_targets(self.likelihood, rows, self.label(rows))

    def score(self, rows: Rows, metric: Metric | None = None) -> Scores:
        return measure(self.predictions(rows), metric)

    def tune(self, held_out: Rows, metric: Metric | None) -> None:
        """Give its answers what a tree's get, so that their scores can be compared."""
        if isinstance(self.likelihood, Categorical) and metric:
            self.likelihood.thresholds = tuned_thresholds(
                self.predictions(held_out), metric, held_out.splitter()
            )


class OwnTeacher(Teacher):
    """A tree of one leaf that was trained on this data's encoding."""

    def __init__(self, tree: Tree, device: torch.device) -> None:
        self.tree = tree.eval()
        self._device = device
        self.likelihood = tree.likelihood

    def tune(self, held_out: Rows, metric: Metric | None) -> None:
        tune(self.tree, held_out, "single", metric)

    @torch.no_grad()
    def label(self, rows: Rows) -> Tensor:
        tree = self.tree if self._device.type == "cpu" else copy.deepcopy(self.tree).to(self._device)
        chunks = torch.arange(len(rows)).split(_ROWS_AT_ONCE)
        outputs = torch.cat([tree(rows.x(chunk).to(self._device)).outputs[:, 0] for chunk in chunks])
        return self.likelihood.soft_targets(outputs.cpu())


class UsersTeacher(Teacher):
    """A fitted object with `predict_proba` or `predict`. It gets pixels, or the columns as the user has them.

    Such a regressor gives no variance, so that is taken from its errors on `held_out`.
    """

    def __init__(
        self, model: Any, preprocessing: Preprocessing, held_out: Rows, prior_power: float | None = None
    ) -> None:
        self.likelihood = likelihood_for(preprocessing)
        self._model = model
        self._encoding = preprocessing.inputs
        self._targets = preprocessing.targets
        if isinstance(self._targets, Quantities):
            residuals = self._means(self._targets, held_out) - held_out.y
            squares = residuals.square() * held_out.relative_weights().unsqueeze(1)
            self._variance = squares.mean(0).clamp(min=_LEAST_VARIANCE)
        elif held_out.weights is not None:
            self._class_weights = _mean_class_weights(held_out, self.likelihood.n_outputs)
            self.prior_power = self._fit_prior_power(held_out) if prior_power is None else prior_power

    def label(self, rows: Rows) -> Tensor:
        if isinstance(self._targets, Quantities):
            means = self._means(self._targets, rows)
            return torch.cat([means, self._variance.expand_as(means)], dim=1)
        probabilities = self._probabilities(rows)
        return self._reweighted(probabilities, self.prior_power) if self.prior_power else probabilities

    def _fit_prior_power(self, held_out: Rows) -> float:
        """A teacher that was fitted without the weights would dilute them. One with them needs no help."""
        probabilities = self._probabilities(held_out)

        def nll(power: float) -> float:
            targets = self._reweighted(probabilities, power)
            return METRICS["nll"](predictions_of_targets(self.likelihood, held_out, targets))

        return min(_PRIOR_POWERS, key=nll)

    def _reweighted(self, probabilities: Tensor, power: float) -> Tensor:
        return torch.nn.functional.normalize(probabilities * self._class_weights**power, p=1)

    def _probabilities(self, rows: Rows) -> Tensor:
        assert isinstance(self._targets, Classes)
        if not hasattr(self._model, "predict_proba"):
            return self.likelihood.soften(self._class_numbers(self._ask("predict", rows).ravel()))
        known = getattr(self._model, "classes_", getattr(self._model, "labels", self._targets.labels))
        probabilities = _numbers(self._ask("predict_proba", rows), len(rows), len(known))
        targets = torch.zeros(len(rows), self.likelihood.n_outputs)
        return targets.index_add_(1, self._class_numbers(known), torch.from_numpy(probabilities).float())

    def _means(self, targets: Quantities, rows: Rows) -> Tensor:
        values = _numbers(self._ask("predict", rows), len(rows), len(targets.columns))
        return torch.from_numpy(targets.standardised(values))

    def _class_numbers(self, labels: Any) -> Tensor:
        return torch.from_numpy(self._targets.encode(Table.of("The teacher's classes", list(labels))))

    def _ask(self, method: str, rows: Rows) -> np.ndarray:
        inputs = self._inputs(rows)
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "X (has|does not have valid) feature names")
                return np.asarray(getattr(self._model, method)(inputs))
        except Exception as error:
            raise InputError(
                f"The teacher's {method} failed on the data's columns: {describe_failure(error)}"
            ) from error

    def _inputs(self, rows: Rows) -> pd.DataFrame | np.ndarray:
        if not isinstance(self._encoding, TableEncoding):
            return rows.raw(torch.arange(len(rows))).numpy()
        table = rows.table
        assert table is not None
        names = (
            [name for name in map(table.find, self._encoding.order) if name] if table.named else table.names
        )
        frame = table.frame[names].iloc[rows.index.numpy()].reset_index(drop=True)
        encoded = rows.raw(torch.arange(len(rows))).numpy()
        features = self._encoding.features
        for column in self._encoding.columns:
            if column.kind == "number" and (name := table.find(column.name)):
                frame[name] = _like(frame[name], encoded[:, features.index(column.name)])
        if not table.named:
            return frame.to_numpy()
        wanted = list(getattr(self._model, "feature_names_in_", ()))
        found = [table.find(name) for name in wanted]
        return frame[found].set_axis(wanted, axis=1) if wanted and set(found) <= set(frame) else frame


def _mean_class_weights(rows: Rows, n_classes: int) -> Tensor:
    """A class without rows counts as an average one."""
    counts = torch.bincount(rows.y, minlength=n_classes)
    totals = torch.bincount(rows.y, rows.relative_weights(), n_classes)
    return torch.where(counts > 0, totals / counts, 1.0).float()


def _like(cells: pd.Series, values: np.ndarray) -> pd.Series:
    """`values` in the type of a column, if that is a type for numbers."""
    numbers = pd.Series(values, dtype=np.float64)
    return numbers.astype(cells.dtype) if pd.api.types.is_numeric_dtype(cells) else numbers


def _numbers(answers: np.ndarray, n_rows: int, width: int) -> np.ndarray:
    if answers.size != n_rows * width or answers.dtype.kind not in "biuf" or not np.isfinite(answers).all():
        raise InputError(
            f"The teacher must give {width} finite numbers a row, but for {n_rows:,} rows it gave "
            f"{answers.dtype} of shape {answers.shape}. Is it fitted for this task and these targets?"
        )
    return answers.reshape(n_rows, width).astype(np.float64)
