"""How good a tree's answers are, as the points of the curves that suit its task."""

from typing import Self

import numpy as np
from sklearn.metrics import precision_recall_curve

from ant_nas.common.schema import Schema
from ant_nas.data.targets import Classes

_N_RECALLS = 101
_N_CLASSES_DRAWN = 4
_MAX_BINS = 10
_ROWS_PER_BIN = 20
_MAX_POINTS = 400


class PrecisionRecall(Schema):
    """One class against the rest."""

    label: str
    n_rows: int
    share: float
    """Of the rows, which is the precision of guessing."""
    recalls: tuple[float, ...]
    precisions: tuple[float, ...]
    recall: float
    """Of the model's own decisions."""
    precision: float | None
    """Likewise. None if it never predicts the class."""

    @classmethod
    def of(
        cls, label: str, is_true: np.ndarray, is_said: np.ndarray, scores: np.ndarray, weights: np.ndarray
    ) -> Self:
        precisions, recalls, _ = precision_recall_curve(is_true, scores, sample_weight=weights)
        precisions = precisions[-2::-1]  # by rising recall, less the point that stands for no predictions
        recalls = recalls[-2::-1]
        kept = np.unique(
            np.searchsorted(recalls, np.linspace(0, 1, _N_RECALLS)[1:]).clip(max=len(recalls) - 1)
        )
        caught = weights[is_true & is_said].sum()
        return cls(
            label=label,
            n_rows=is_true.sum(),
            share=weights[is_true].sum() / weights.sum(),
            recalls=recalls[kept].round(4).tolist(),
            precisions=precisions[kept].round(4).tolist(),
            recall=caught / weights[is_true].sum(),
            precision=caught / weights[is_said].sum() if weights[is_said].any() else None,
        )


class Calibration(Schema):
    """Rows in groups of equal size, by the probability that the model gave."""

    label: str | None
    """The class that the probabilities are of. None for each row's predicted class."""
    predicted: tuple[float, ...]
    observed: tuple[float, ...]

    @classmethod
    def of(
        cls, label: str | None, probabilities: np.ndarray, happened: np.ndarray, weights: np.ndarray
    ) -> Self:
        n_bins = np.clip(len(probabilities) // _ROWS_PER_BIN, 1, _MAX_BINS)
        groups = np.array_split(np.argsort(probabilities, kind="stable"), n_bins)
        predicted, observed = (
            [np.average(values[group], weights=weights[group]) for group in groups if weights[group].any()]
            for values in (probabilities, happened)
        )
        return cls(label=label, predicted=predicted, observed=observed)


class ClassCurves(Schema):
    classes: tuple[PrecisionRecall, ...]
    """Of two classes the one that is looked for or, of more, the few with the lowest recall."""
    calibration: Calibration

    @classmethod
    def of(
        cls,
        targets: Classes,
        y: np.ndarray,
        said: np.ndarray,
        probabilities: np.ndarray,
        weights: np.ndarray,
    ) -> Self:
        """`y` and `said` are class numbers [N]: the truth, and the model's decisions."""
        labels = [str(label) for label in targets.labels]
        totals = np.bincount(y, weights, minlength=len(labels))
        present = totals.nonzero()[0].tolist()
        if len(labels) == 2:
            sought = targets.positive if targets.positive in present else present[0]
            drawn = [sought]
            calibration = Calibration.of(labels[sought], probabilities[:, sought], y == sought, weights)
        else:
            caught = np.bincount(y, weights * (said == y), minlength=len(labels))
            drawn = sorted(present, key=lambda n: caught[n] / totals[n])[:_N_CLASSES_DRAWN]
            calibration = Calibration.of(None, probabilities[np.arange(len(y)), said], said == y, weights)
        classes = [
            PrecisionRecall.of(labels[n], y == n, said == n, probabilities[:, n], weights) for n in drawn
        ]
        return cls(classes=classes, calibration=calibration)


class Residuals(Schema):
    """An even sample of the rows, for the first target and in its units."""

    target: str
    predicted: tuple[float, ...]
    actual: tuple[float, ...]

    @classmethod
    def of(cls, target: str, predicted: np.ndarray, actual: np.ndarray) -> Self:
        n_points = min(len(actual), _MAX_POINTS)
        kept = np.arange(n_points) * len(actual) // n_points
        return cls(target=target, predicted=predicted[kept].tolist(), actual=actual[kept].tolist())
