"""--folds: which rows each fold has, and what the folds' scores add up to."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ant_nas.common.budget import Budget
from ant_nas.common.errors import InputError
from ant_nas.config.settings import StudySettings
from ant_nas.data.dataset import Dataset
from ant_nas.data.preparation import halves, validation_share
from ant_nas.data.rows import Rows
from ant_nas.data.splits import Splitter
from ant_nas.predictor.scoring.confidence import skewed_ends
from ant_nas.predictor.scoring.jackknife import Uncertainty
from ant_nas.predictor.scoring.metrics import Metric
from ant_nas.search.validation.fold_queue import FoldQueue, FoldScores

_TIME_SHARE = 0.35
"""The folds get this share of a search's time. With less, their trees would be far weaker than its winner."""


def seconds_for_folds(settings: StudySettings, budget: Budget) -> float:
    return _TIME_SHARE * max(0, budget.left) if settings.folds and budget.is_limited else 0.0


@dataclass(frozen=True)
class Folds:
    """The training and the validation rows, cut into folds. The test rows take no part."""

    data: Dataset
    rows: Rows
    splitter: Splitter
    parts: list[tuple[np.ndarray, np.ndarray]]
    """Each fold learns from the first of these positions, and is scored on the second."""
    validation: float | None
    """The share of its rows that a fold holds out to steer its growth, if the user has set one."""

    @classmethod
    def of(cls, data: Dataset, settings: StudySettings) -> Self:
        """Raise if the rows cannot fill the folds."""
        assert settings.folds
        rows = data.real_rows if data.is_validation_drawn else data.train
        classes = None if rows.y.is_floating_point() else rows.y.numpy()
        splitter = replace(rows.splitter(settings.split.seed), classes=classes)
        parts = splitter.cross_validation(len(rows), settings.folds)
        if len(parts) < settings.folds or not all(splitter.can_split(learned) for learned, _ in parts):
            units = {"random": "rows", "time": "distinct times"}.get(splitter.method, "groups")
            raise InputError(
                f"--folds {settings.folds}: outside the test split, there are too few {units} for so many "
                "folds, each of which needs some for training and some for validation. Give fewer."
            )
        return cls(data, rows, splitter, parts, settings.split.validation)

    def dataset(self, fold: int) -> Dataset:
        """Return what a fold may learn from. The run's teacher has seen the fold, and has no part."""
        learned = self.parts[fold][0]
        train, held = self.splitter.split(learned, self.validation or validation_share(len(learned)))
        validation, selection = halves(
            self.rows, held, self.splitter, self.data.preprocessing.inputs.groups_to_halve
        )
        return Dataset(
            self.data.preprocessing, self.rows.take(train), validation, selection, scorer=self.data.scorer
        )

    def scored_rows(self, fold: int) -> Rows:
        return self.rows.take(self.parts[fold][1])

    def describe(self, queue: FoldQueue, metric: Metric) -> dict[str, Any]:
        """Return the `folds` of `result.json`."""
        finished = queue.finished()
        each = [self._describe_fold(fold, finished.get(fold)) for fold in range(len(self.parts))]
        values = [fold["scores"][metric.name] for fold in each if metric.name in (fold["scores"] or ())]
        # Those that the clock or a failure has left out may be the hard ones.
        is_whole = len(values) == len(each)
        return {
            "method": self.splitter.method,
            "trial": queue.winner.tree.trial,
            "metric": metric.name,
            "mean": float(np.mean(values)) if is_whole else None,
            "confidence": _interval(values, metric) if is_whole else None,
            "each": each,
        }

    def _describe_fold(self, fold: int, outcome: FoldScores | None) -> dict[str, Any]:
        rows = self.scored_rows(fold)
        first = last = None
        if rows.times is not None and rows.names:
            first, last = rows.names.of_times(np.array([rows.times.min(), rows.times.max()])).tolist()
        return {
            "rows": len(rows),
            "n_groups": 0 if rows.groups is None else len(np.unique(rows.groups)),
            "first": first,
            "last": last,
            **(outcome or FoldScores()).model_dump(),
        }


def _interval(values: list[float], metric: Metric) -> list[float] | None:
    """Folds share training rows, so their variance has the correction of Nadeau and Bengio (2003)."""
    n_folds = len(values)
    variance = np.var(values, ddof=1) * (1 / n_folds + 1 / (n_folds - 1))
    uncertainty = Uncertainty(math.sqrt(variance), n_folds)
    if not uncertainty.is_reportable or not variance:
        return None
    return skewed_ends(float(np.mean(values)), uncertainty.margin, metric.bounds)
