"""Adaptive Neural Trees as scikit-learn estimators."""

import inspect
import tempfile
from collections.abc import Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from ant_nas.api.growing import grow
from ant_nas.api.model import Model, load
from ant_nas.api.options import OPTIONS
from ant_nas.api.searching import run_search
from ant_nas.common.errors import InputError, listing
from ant_nas.config.nesting import merge
from ant_nas.config.overrides import collect_overrides
from ant_nas.data.readers.in_memory import as_frame, name_targets
from ant_nas.data.settings import Task
from ant_nas.data.tables.table import Table
from ant_nas.data.targets import from_one_hot
from ant_nas.model.mixture import Inference
from ant_nas.model.quantisation import Precision
from ant_nas.predictor.scoring.evaluation import thresholds_of
from ant_nas.predictor.scoring.predictions import decide


class _Estimator(BaseEstimator):
    model_: Model
    frontier_: list[dict[str, Any]]
    folds_: dict[str, Any]
    # These defaults are for estimators that were pickled before there were such parameters.
    max_bytes: int | str | None = None
    max_ram: int | str | None = None
    max_terms: int | None = None
    frontier: str | None = None
    precision: Precision | None = None
    teacher: Any = None
    max_mean_macs: int | None = None
    backbone: str | None = None
    metric: Any = None
    class_weight: str | Mapping[Any, float] | None = None
    group: str | None = None
    folds: int | None = None
    refit: bool | None = None
    window: int | str | None = None
    hop: int | str | None = None
    rate: float | None = None

    def __init__(
        self,
        *,
        study: str = "tabular",
        trials: int | None = None,
        time: float | str | None = None,
        inference: Inference = "single",
        max_path_params: int | None = None,
        max_path_macs: int | None = None,
        max_mean_macs: int | None = None,
        max_bytes: int | str | None = None,
        max_ram: int | str | None = None,
        max_terms: int | None = None,
        frontier: str | None = None,
        precision: Precision | None = None,
        device: str = "auto",
        teacher: Any = None,
        backbone: str | None = None,
        metric: Any = None,
        group: str | None = None,
        folds: int | None = None,
        refit: bool | None = None,
        window: int | str | None = None,
        hop: int | str | None = None,
        rate: float | None = None,
        set: Mapping[str, Any] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.study = study
        self.trials = trials
        self.time = time
        self.inference = inference
        self.max_path_params = max_path_params
        self.max_path_macs = max_path_macs
        self.max_mean_macs = max_mean_macs
        self.max_bytes = max_bytes
        self.max_ram = max_ram
        self.max_terms = max_terms
        self.frontier = frontier
        self.precision = precision
        self.device = device
        self.teacher = teacher
        self.backbone = backbone
        self.metric = metric
        self.group = group
        self.folds = folds
        self.refit = refit
        self.window = window
        self.hop = hop
        self.rate = rate
        self.set = set
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.non_deterministic = self.time is not None
        return tags

    def _fit(self, x: Any, y: Any, task: Task, sample_weight: Any, groups: Any) -> None:
        check_consistent_length(x, y)
        state = self.random_state
        seed = int(state if isinstance(state, Integral) else check_random_state(state).randint(2**31))
        defaults = {"inference": self.inference, "split": {"test": 0, "seed": seed}}
        # A subclass's `get_params` may list only some of these.
        names = {*inspect.signature(_Estimator).parameters, "class_weight"}
        options = {name: getattr(self, name) for name in names if name in OPTIONS}
        trials = options.pop("trials")
        if self.study == "tabular" and (self.window or self.hop or self.rate):
            options["study"] = "signals"
        elif self.study == "tabular" and getattr(x, "ndim", 2) > 2:
            options["study"] = "images"
        options.update(data=(x, y), task=task, seed=seed, weight=sample_weight, groups=groups)
        if isinstance(self.class_weight, Mapping):
            own = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight)
            options.update(class_weight=None, weight=own * _weights_of_labels(self.class_weight, y))
        options["set"] = merge(defaults, collect_overrides(self.set, {}))
        for name in ("frontier_", "folds_"):
            if hasattr(self, name):  # It is of an earlier fit.
                delattr(self, name)
        if trials is None and self.time is None:
            if options.pop("frontier"):
                raise InputError("frontier compares the trees of a search, so it needs trials or time.")
            if options.pop("folds"):
                raise InputError("folds scores the winner of a search again, so it needs trials or time.")
            self.model_ = grow(**options)
            return
        with tempfile.TemporaryDirectory() as out:
            storage = f"sqlite:///{out}/optuna.db"
            result = run_search(**options, trials=trials, out=out, storage=storage)
            self.model_ = result.model
            if result.summary["folds"]:
                self.folds_ = result.summary["folds"]
            if "frontier" in result.summary:  # The folder is about to go, so the models are loaded.
                points = result.summary["pareto"]
                self.frontier_ = [each | {"model": load(result.out / each["model"])} for each in points]

    def _inputs(self, x: Any, *, reset: bool = False) -> Any:
        """Tables go through as they are, so that text, dates and categories keep their meaning."""
        if not reset:
            check_is_fitted(self)
        frame = None if isinstance(x, pd.Series) and reset else as_frame(x, "X")
        if frame is not None:
            names = [] if reset else list(getattr(self, "feature_names_in_", ()))
            frame = (
                frame[names]
                if sorted(names) == sorted(map(str, frame.columns)) and frame.columns.is_unique
                else frame
            )
            return validate_data(self, frame, reset=reset, skip_check_array=True)
        has_text = getattr(x, "dtype", None) == np.dtype(object) and any(
            isinstance(cell, str) for cell in x.flat
        )
        options = {
            "dtype": None if has_text else "numeric",
            "allow_nd": True,
            "ensure_all_finite": "allow-nan",
        }
        if getattr(x, "ndim", 2) > 2 and not reset:  # images may have another size than in training
            return check_array(x, **options)
        return validate_data(self, x, reset=reset, **options)

    def _require_targets(self, y: Any) -> None:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")


def _weights_of_labels(class_weight: Mapping[Any, float], y: pd.Series) -> np.ndarray:
    """scikit-learn's `compute_sample_weight` would look the label "1" up as the number 1."""
    labels = y.unique().tolist()
    # As in scikit-learn, the key 1 still stands for the label "1".
    class_weight = {str(key) if str(key) in labels else key: value for key, value in class_weight.items()}
    # A fold may lack a label, so a spare one is an error only beside one that has no weight.
    if (spare := [label for label in class_weight if label not in labels]) and set(labels) - set(
        class_weight
    ):
        raise InputError(
            f"class_weight: y has no label {spare[0]!r}. Its labels are {listing(map(repr, labels))}."
        )
    return np.array([class_weight.get(label, 1.0) for label in y.tolist()])


def _from_one_hot(y: Any) -> Any:
    if len(getattr(y, "shape", ())) != 2 or y.shape[1] < 2:
        return y
    labels = from_one_hot(name_targets(y, "y"))
    return labels.frame.iloc[:, 0].to_numpy() if len(labels.names) == 1 else y


class ANTClassifier(ClassifierMixin, _Estimator):
    """A classifier that grows one tree or, given `trials` or `time`, searches for the best.

    After `fit`, `model_` is the `ant_nas.Model`. A search runs in a temporary folder. With `frontier`,
    `frontier_` has the entries of the search's `pareto`, each with an `ant_nas.Model` as its `model`.

    Args:
        study: A bundled study's name, or a study file.
        trials: How many trees to try.
        time: A limit for `fit`, in seconds or as text such as "10m".
        inference: The mode to train for and to predict in: "single" or "multi".
        max_path_params: A cap on the parameters of every path.
        max_path_macs: A cap on the multiply-accumulates of every path.
        max_mean_macs: A cap on the mean multiply-accumulates of the validation inputs' paths.
        max_bytes: A cap on all the constants of the model as C, in bytes or as text such as "64KB".
        max_ram: A cap on all the working memory of one prediction in C, given in the same way.
        max_terms: For a table: grow a readable tree, with at most so many conditions and terms on a path.
        frontier: "macs", "n_params", "bytes" or "terms", to search that cap too, up to the one given. The
            estimator is the most accurate tree, and `frontier_` has them all. It needs `trials` or `time`.
        precision: What the model is trained, scored and sized for: "float32", the default, or "int8".
        device: "auto", "cpu", "cuda", "cuda:0,1" or "mps".
        teacher: For tables: "auto" trains one, "none" does without, and a saved model's folder or a fitted
            object with `predict_proba` or `predict` is your own. By default "auto", as the study has it.
            `clone` unfits an estimator, so wrap yours in `sklearn.frozen.FrozenEstimator`.
        backbone: For images: a pretrained timm model to start from, by its name or its folder.
        metric: What ranks trees and tunes their answers: a name, or a scikit-learn scorer.
        class_weight: "balanced" makes every class count the same in all. A mapping gives each label's weight.
        group: The column of X whose rows stay in one split. It is then no feature. `fit` also takes `groups`.
        folds: Into how many folds to cut the rows, to score the chosen configuration again. `folds_` has the
            scores. It needs `trials` or `time`.
        refit: Whether to train the model on the validation rows too, once they have scored it.
        window: For signals: what one answer is for, as a number of samples or as text such as "2.56s".
        hop: How far apart the windows of a recording begin, in the same form.
        rate: The samples a second. Audio, and a table that has times, are resampled to it.
        set: Dotted keys of the study and their values, as a mapping or as "KEY=VALUE" strings.
        random_state: Seeds both the growth and the split that holds validation rows out.

    Example:
        >>> x, y = wine.drop(columns="target"), wine["target"]
        >>> ant_nas.ANTClassifier(max_path_params=500).fit(x, y).predict_proba(x).shape
        (178, 3)
    """

    __module__ = "ant_nas"  # so that pickles name no private module

    def __init__(
        self,
        *,
        study: str = "tabular",
        trials: int | None = None,
        time: float | str | None = None,
        inference: Inference = "single",
        max_path_params: int | None = None,
        max_path_macs: int | None = None,
        max_mean_macs: int | None = None,
        max_bytes: int | str | None = None,
        max_ram: int | str | None = None,
        max_terms: int | None = None,
        frontier: str | None = None,
        precision: Precision | None = None,
        device: str = "auto",
        teacher: Any = None,
        backbone: str | None = None,
        metric: Any = None,
        class_weight: str | Mapping[Any, float] | None = None,
        group: str | None = None,
        folds: int | None = None,
        refit: bool | None = None,
        window: int | str | None = None,
        hop: int | str | None = None,
        rate: float | None = None,
        set: Mapping[str, Any] | None = None,
        random_state: Any = 0,
    ) -> None:
        given = locals()
        super().__init__(**{name: given[name] for name in inspect.signature(_Estimator).parameters})
        self.class_weight = class_weight

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Grow the model.

        Args:
            X: An array, or a DataFrame, which keeps its text, dates and missing cells.
            y: A label for each row.
            sample_weight: How much each row counts, 0 or more.
            groups: A group for each row, such as its person. Validation then holds out whole groups.

        Returns:
            This estimator.
        """
        self._require_targets(y)
        x = self._inputs(X, reset=True)
        name = getattr(y, "name", None)
        y = _from_one_hot(y)
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_classification_targets(y)
        self._fit(x, pd.Series(y, name=name), "classification", sample_weight, groups)
        self.classes_ = np.unique(y)
        self._columns = self.model_._preprocessing.targets.encode(Table.of("y", self.classes_))
        if sorted(self._columns) != list(range(len(self.classes_))):
            raise InputError("y has labels that are empty, or that differ only in the spaces around them.")
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the probability of each class.

        Args:
            X: An array, or a DataFrame, which keeps its text, dates and missing cells.

        Returns:
            Probabilities [N, C], in the order of `classes_`.
        """
        x = self._inputs(X)
        return self.model_.predict_proba(x, inference=self.inference)[:, self._columns]

    def predict(self, X: Any) -> np.ndarray:
        """Predict each row's class: the likeliest, unless `metric` has called for thresholds.

        Args:
            X: An array, or a DataFrame, which keeps its text, dates and missing cells.

        Returns:
            Labels [N].
        """
        probabilities = self.predict_proba(X)
        thresholds = thresholds_of(self.model_.trees)
        return self.classes_[
            decide(probabilities, thresholds and tuple(thresholds[n] for n in self._columns))
        ]


class ANTRegressor(RegressorMixin, _Estimator):
    """A regressor for one or more quantities, with a Gaussian at each leaf. Otherwise as `ANTClassifier`.

    Args:
        study: A bundled study's name, or a study file.
        trials: How many trees to try.
        time: A limit for `fit`, in seconds or as text such as "10m".
        inference: The mode to train for and to predict in: "single" or "multi".
        max_path_params: A cap on the parameters of every path.
        max_path_macs: A cap on the multiply-accumulates of every path.
        max_mean_macs: A cap on the mean multiply-accumulates of the validation inputs' paths.
        max_bytes: A cap on all the constants of the model as C, in bytes or as text such as "64KB".
        max_ram: A cap on all the working memory of one prediction in C, given in the same way.
        max_terms: For a table: grow a readable tree, with at most so many conditions and terms on a path.
        frontier: "macs", "n_params", "bytes" or "terms", to search that cap too, up to the one given. The
            estimator is the most accurate tree, and `frontier_` has them all. It needs `trials` or `time`.
        precision: What the model is trained, scored and sized for: "float32", the default, or "int8".
        device: "auto", "cpu", "cuda", "cuda:0,1" or "mps".
        teacher: For tables: "auto" trains one, "none" does without, and a saved model's folder or a fitted
            object with `predict_proba` or `predict` is your own. By default "auto", as the study has it.
            `clone` unfits an estimator, so wrap yours in `sklearn.frozen.FrozenEstimator`.
        backbone: For images: a pretrained timm model to start from, by its name or its folder.
        metric: What ranks trees and tunes their answers: a name, or a scikit-learn scorer.
        group: The column of X whose rows stay in one split. It is then no feature. `fit` also takes `groups`.
        folds: Into how many folds to cut the rows, to score the chosen configuration again. `folds_` has the
            scores. It needs `trials` or `time`.
        refit: Whether to train the model on the validation rows too, once they have scored it.
        window: For signals: what one answer is for, as a number of samples or as text such as "2.56s".
        hop: How far apart the windows of a recording begin, in the same form.
        rate: The samples a second. Audio, and a table that has times, are resampled to it.
        set: Dotted keys of the study and their values, as a mapping or as "KEY=VALUE" strings.
        random_state: Seeds both the growth and the split that holds validation rows out.

    Example:
        >>> x, y = wine.drop(columns="alcohol"), wine["alcohol"]
        >>> lower, upper = ant_nas.ANTRegressor().fit(x, y).predict_interval(x, coverage=0.8)
    """

    __module__ = "ant_nas"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Grow the model.

        Args:
            X: An array, or a DataFrame, which keeps its text, dates and missing cells.
            y: The targets, [N] or [N, T].
            sample_weight: How much each row counts, 0 or more.
            groups: A group for each row, such as its person. Validation then holds out whole groups.

        Returns:
            This estimator.
        """
        self._require_targets(y)
        x = self._inputs(X, reset=True)
        values = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        self._fit(
            x, y if isinstance(y, pd.Series | pd.DataFrame) else values, "regression", sample_weight, groups
        )
        self._target_shape = values.shape[1:]
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict the targets' means.

        Args:
            X: An array, or a DataFrame, which keeps its text, dates and missing cells.

        Returns:
            An array with the shape of the targets that `fit` got.
        """
        x = self._inputs(X)
        return self.model_.predict(x, inference=self.inference).reshape(-1, *self._target_shape)

    def predict_interval(self, X: Any, *, coverage: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """Predict the central interval of each target.

        Args:
            X: An array, or a DataFrame, which keeps its text, dates and missing cells.
            coverage: The probability that an interval should hold.

        Returns:
            The lower and the upper ends, each shaped like `predict`.
        """
        x = self._inputs(X)
        lower, upper = self.model_.predict_interval(x, coverage=coverage, inference=self.inference)
        return lower.reshape(-1, *self._target_shape), upper.reshape(-1, *self._target_shape)
