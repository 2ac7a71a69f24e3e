"""Trees that take data as users have it, and answer in users' terms."""

import copy
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ant_nas.common.errors import InputError, listing, suggest
from ant_nas.data.examples import Examples
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.signals.recordings import Windows
from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.data.targets import Classes, Quantities
from ant_nas.model.mixture import INFERENCE_MODES, Inference, Mixture
from ant_nas.model.packing import packed
from ant_nas.model.torch_state import torch_defaults
from ant_nas.model.tree import Tree
from ant_nas.predictor.calibration.intervals import mixture_quantile
from ant_nas.predictor.explaining.contributions import contributions_of
from ant_nas.predictor.explaining.explanation import Explanation, explain
from ant_nas.predictor.few_rows import FewRows, few_rows_in
from ant_nas.predictor.scoring.evaluation import (
    mean_expectation,
    predictions_of,
    scan,
    score_both,
    thresholds_of,
)
from ant_nas.predictor.scoring.metrics import Scores
from ant_nas.predictor.scoring.predictions import decide
from ant_nas.predictor.storing import pickling, store
from ant_nas.predictor.storing.serialization import Member, assembled

_OWN = ("_members", "_preprocessing", "_packed_trees", "_few_rows")


class Predictor:
    """The part of `ant_nas.Model` that needs no pictures and no exporters."""

    def __init__(self, members: Sequence[Member], preprocessing: Preprocessing) -> None:
        self._members = assembled(members)
        self._preprocessing = preprocessing
        for tree in self.trees:
            tree.cpu().eval()

    def __getstate__(self) -> dict[str, Any]:
        """Attributes that a user has added are kept."""
        added = {name: value for name, value in vars(self).items() if name not in _OWN}
        return pickling.state_of(self._members, self._preprocessing) | {"attributes": added}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state["attributes"])
        self._members, self._preprocessing = pickling.restore(state)

    @classmethod
    def _load(cls, path: str | os.PathLike[str]) -> Self:
        return cls(*store.load(Path(path).expanduser()))

    @property
    def trees(self) -> list[Tree]:
        """The trees, as `nn.Module`s."""
        return [member.tree for member in self._members]

    @property
    def task(self) -> str:
        """Either "classification" or "regression"."""
        return self._preprocessing.targets.task

    @property
    def labels(self) -> list[Any] | None:
        """The classes, in the order of `predict_proba`'s columns; None for regression."""
        targets = self._preprocessing.targets
        return list(targets.labels) if isinstance(targets, Classes) else None

    @property
    def thresholds(self) -> dict[Any, float] | None:
        """By label, if the metric called for them. Of two classes, the answer is the one whose probability
        is above its threshold; of more, the one whose probability is the largest multiple of it."""
        thresholds = thresholds_of(self.trees)
        return dict(zip(self.labels, thresholds, strict=True)) if self.labels and thresholds else None

    @property
    def validation(self) -> dict[str, Scores] | None:
        """The scores on the validation rows, shaped like `evaluate`'s. None if it was stored without them."""
        first, *others = (member.validation for member in self._members)
        return copy.deepcopy(first) if all(each == first for each in others) else None

    @property
    @torch_defaults()
    def costs(self) -> dict[str, dict[str, float]]:
        """`n_params`, `macs` and, if the model is readable, `terms`. Each is of the whole model (`multi`),
        of the mean path (`single`) and of the costliest (`max_path`)."""
        costs = [member.tree.costs(member.shares) for member in self._members]
        return {
            measure: {mode: sum(cost[measure][mode] for cost in costs) for mode in modes}
            for measure, modes in costs[0].items()
        }

    def predict(self, data: Any, *, inference: Inference = "single") -> np.ndarray:
        """Predict each input's targets, or its class: the likeliest, unless the model has `thresholds`.

        Args:
            data: The inputs, in any form that the class's description lists.
            inference: "single" follows one path, and "multi" mixes all the leaves.

        Returns:
            Labels [N], or the targets' means in their own units: [N] for one target, else [N, T].

        Example:
            >>> model.predict(wine).shape
            (178,)
        """
        targets = self._preprocessing.targets
        expectation = self._expectation(data, inference)
        if isinstance(targets, Classes):
            return targets.label(decide(expectation, thresholds_of(self.trees)))
        return targets.decode(expectation)

    def predict_proba(self, data: Any, *, inference: Inference = "single") -> np.ndarray:
        """Predict the probability of each class.

        Args:
            data: The inputs, in any form that the class's description lists.
            inference: "single" follows one path, and "multi" mixes all the leaves.

        Returns:
            Probabilities [N, C], in the order of `labels`.

        Example:
            >>> model.predict_proba(wine).shape
            (178, 3)
        """
        if self.labels is None:
            raise InputError("predict_proba is for classification. This model has predict_interval.")
        return self._expectation(data, inference)

    def predict_interval(
        self, data: Any, *, coverage: float = 0.9, inference: Inference = "single"
    ) -> tuple[np.ndarray, np.ndarray]:
        """For regression, predict the central interval of each target, as calibrated on held-out rows.

        Args:
            data: The inputs, in any form that the class's description lists.
            coverage: The probability that an interval should hold.
            inference: "single" follows one path, and "multi" mixes all the leaves.

        Returns:
            The lower and the upper ends, each shaped like `predict`.

        Example:
            >>> regression = ant_nas.grow(data=wine, target="alcohol")
            >>> lower, upper = regression.predict_interval(wine, coverage=0.8)
            >>> bool((lower < upper).all())
            True
        """
        targets = self._preprocessing.targets
        if not isinstance(targets, Quantities):
            raise InputError("Intervals are for regression. This model has predict_proba.")
        if not isinstance(coverage, Real):
            raise InputError(
                f"coverage must be one number, got {coverage!r}. For several, call once for each."
            )
        if not 0 < coverage < 1:
            raise InputError(f"coverage must be between 0 and 1, got {coverage!r}.")
        levels = (1 - coverage) / 2, (1 + coverage) / 2
        ends = self._run(
            data, inference, lambda x, mixtures: [self._quantile(x, mixtures, q) for q in levels]
        )
        return targets.decode_interval(*ends)

    def predict_frame(
        self,
        data: Any,
        *,
        inference: Inference = "single",
        interval: float | None = None,
        smoothing: float = 1,
    ) -> pd.DataFrame:
        """Predict as `ant-nas predict` does.

        Args:
            data: The inputs, in any form that the class's description lists.
            inference: "single" follows one path, and "multi" mixes all the leaves.
            interval: For regression, a coverage such as 0.9. It adds `<target>_lower` and `<target>_upper`.
            smoothing: For a recording: each answer becomes a running mean over about so many windows.

        Returns:
            A row for each input, with its class and the probabilities, or with the targets' means. A
            recording has a row for each window, with its `start` and its `end`.

        Example:
            >>> list(model.predict_frame(wine))
            ['prediction', 'prob_0', 'prob_1', 'prob_2']
        """
        if interval is not None and smoothing != 1:
            raise InputError("An interval is for one window's own answer, so it cannot go with smoothing.")
        pieces = self._preprocessing.read_pieces(data)
        frame = pd.concat(
            [self._frame(each, inference, interval, smoothing) for each in pieces], ignore_index=True
        )
        has_its_rows = isinstance(data, pd.DataFrame) and len(data) == len(frame)
        return frame.set_axis(data.index) if has_its_rows else frame

    @torch_defaults()
    def evaluate(self, data: Any) -> dict[str, Scores]:
        """Score the model in both inference modes.

        Args:
            data: Inputs with their targets.

        Returns:
            For `multi` and for `single`: `nll`, and either `error` (a fraction), `balanced_error`,
            `roc_auc`, `average_precision` and `f1`, or `mse`, `rmse`, `mae` and `r2`.

        Example:
            >>> list(model.evaluate(wine)["single"])
            ['nll', 'error', 'balanced_error', 'roc_auc', 'average_precision', 'f1']
        """
        return score_both(self.trees, self._preprocessing.labelled(self._preprocessing.read(data)))

    @torch_defaults()
    def explain(self, data: Any, *, tree: int = 0) -> Explanation:
        """Follow each input through a tree and, if `data` has targets, find the cause of each error.

        Args:
            data: The inputs, in any form that the class's description lists.
            tree: Which tree of an ensemble, counted from 0.

        Returns:
            An `Explanation`.

        Example:
            >>> len(model.explain(wine).inputs)
            178
        """
        return explain(self._member(tree).tree, self._preprocessing, self._preprocessing.read(data))

    @torch_defaults()
    def contributions(
        self, data: Any, *, output: Any = None, inference: Inference = "single"
    ) -> pd.DataFrame:
        """Say how far each of a table's columns pushed each answer.

        For a readable tree, they are read off its questions and terms. For any other model they are Shapley
        values against an average row, which are estimated if there are more than eight columns.

        Args:
            data: The inputs, in any form that the class's description lists.
            output: The class or the target to explain. By default it is the second of two `labels`, the
                predicted class of more, or the first target.
            inference: "single" follows one path, and "multi" mixes all the leaves.

        Returns:
            A row for each input, with `base` and then a column for each of yours. A row sums to the answer,
            or to the class's log-odds, log(p / (1 − p)). Columns that the model does not read have zeros.

        Example:
            >>> list(model.contributions(wine))[:2]
            ['base', 'alcohol']
        """
        check_inference(inference)
        preprocessing = self._preprocessing
        encoding = preprocessing.inputs
        if not isinstance(encoding, TableEncoding):
            raise InputError(
                f"contributions are of a table's columns, and this model is for {encoding.noun}."
            )
        rows = preprocessing.unlabelled(preprocessing.read(data))
        number = self._output_number(output)
        if number is None:
            outputs = predictions_of(self.trees, replace(rows, y=rows.y.long()), inference).decisions
        else:
            outputs = np.full(len(rows), number)
        base, pushes = contributions_of(self.trees, preprocessing, rows, outputs, inference)
        frame = pd.DataFrame(pushes, columns=[column.name for column in encoding.columns])
        frame = frame.reindex(columns=list(encoding.order), fill_value=0.0)
        frame.insert(0, "base", base, allow_duplicates=True)
        return frame.set_axis(data.index) if isinstance(data, pd.DataFrame) else frame

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model into a folder, for `ant_nas.load`.

        Args:
            path: The folder. A model that is there is replaced, and nothing else is.

        Example:
            >>> model.save("wine-model")
        """
        store.save(Path(path).expanduser(), self._members, self._preprocessing)

    @cached_property
    def _packed_trees(self) -> list[Tree]:
        return [packed(tree) for tree in self.trees]

    @cached_property
    def _few_rows(self) -> FewRows | None:
        inputs = self._preprocessing.inputs
        return FewRows(self.trees, inputs) if isinstance(inputs, TableEncoding) else None

    def _member(self, tree: int) -> Member:
        if not 0 <= tree < len(self._members):
            raise InputError(f"There is no tree {tree}: the model has {len(self._members)}, counted from 0.")
        return self._members[tree]

    def _output_number(self, output: Any) -> int | None:
        """None stands for each row's predicted class."""
        names = self.labels or list(self._preprocessing.targets.columns)
        if output is None:
            return 0 if self.labels is None else 1 if len(names) == 2 else None
        if output not in names:
            raise InputError(f"output: the model has no {output!r}. It has {listing(map(repr, names))}.")
        return names.index(output)

    def _frame(
        self, examples: Examples, inference: Inference, interval: float | None, smoothing: float
    ) -> pd.DataFrame:
        targets = self._preprocessing.targets
        expectation = _smoothed(self._expectation(examples, inference), examples, smoothing)
        if isinstance(targets, Classes):
            frame = targets.frame(expectation, decide(expectation, thresholds_of(self.trees)))
        else:
            frame = targets.frame(expectation)
        if interval is not None:
            ends = self.predict_interval(examples, coverage=interval, inference=inference)
            for n, name in enumerate(targets.columns):
                for word, values in zip(("lower", "upper"), ends, strict=True):
                    column = values.reshape(len(frame), -1)[:, n]
                    frame.insert(frame.shape[1], f"{name}_{word}", column, allow_duplicates=True)
        for position, (name, values) in enumerate(examples.whereabouts().items()):
            frame.insert(position, name, values, allow_duplicates=True)
        return frame

    def _expectation(self, data: Any, inference: Inference) -> np.ndarray:
        rows = few_rows_in(data) if inference == "single" else None
        if rows and self._few_rows and (answers := self._few_rows.expectation(rows)) is not None:
            return answers
        return self._run(data, inference, lambda _, mixtures: [mean_expectation(self.trees, mixtures)])[0]

    def _quantile(self, x: Tensor, mixtures: list[Mixture], level: float) -> Tensor:
        """An ensemble's is the mean of its trees'."""
        calibrated = [
            member.intervals.quantile(x, mixture, level)
            for member, mixture in zip(self._members, mixtures, strict=True)
            if member.intervals
        ]
        return (
            torch.stack(calibrated).mean(0)
            if calibrated
            else mixture_quantile(Mixture.average(mixtures), level)
        )

    @torch_defaults()
    def _run(
        self, data: Any, inference: Inference, use: Callable[[Tensor, list[Mixture]], list[Tensor]]
    ) -> list[np.ndarray]:
        check_inference(inference)
        trees = self._packed_trees
        pieces = [
            scan(
                trees,
                self._preprocessing.unlabelled(examples),
                lambda x, _: use(x, [tree(x, inference) for tree in trees]),
                inference,
            )
            for examples in self._preprocessing.read_pieces(data)
        ]
        return [torch.cat(tensors).numpy() for tensors in zip(*pieces, strict=True)]


def check_inference(inference: str) -> None:
    if inference not in INFERENCE_MODES:
        raise InputError(f"There is no inference mode {inference!r}. {suggest(inference, INFERENCE_MODES)}")


def _smoothed(answers: np.ndarray, examples: Examples, n_windows: float) -> np.ndarray:
    """Steady the answers for a recording, as a C file's stream does.

    Each moves 1 / `n_windows` of the way from the last answer to its own. Each recording starts afresh.
    """
    if not isinstance(n_windows, Real) or not 1 <= n_windows < np.inf:
        raise InputError(f"smoothing is a number of windows, of at least 1; got {n_windows!r}.")
    if n_windows == 1:
        return answers
    if not isinstance(examples.inputs, Windows):
        raise InputError("smoothing is for the windows of a recording, and this model is not for signals.")
    from scipy.signal import lfilter  # It takes a second to import.

    kept = 1 - 1 / n_windows
    recordings = np.split(answers, np.flatnonzero(np.diff(examples.inputs.recordings)) + 1)
    means = [lfilter([1 - kept], [1, -kept], each, axis=0, zi=kept * each[:1])[0] for each in recordings]
    return np.concatenate(means).astype(answers.dtype)
