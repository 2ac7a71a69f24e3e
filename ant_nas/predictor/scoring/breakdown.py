"""A model's error by group and by period, and the warnings that follow from it."""

import math
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from scipy import stats

from ant_nas.common.errors import count, listing
from ant_nas.common.schema import Schema
from ant_nas.data.rows import RowNames, Rows
from ant_nas.data.splits import Splitter
from ant_nas.predictor.scoring.predictions import Predictions

_N_PERIODS = 8
"""So many show a trend, and each keeps enough rows to be read."""
_MAX_GROUPS = 100
"""Of more, those are listed whose error is most clearly above the mean."""
_FAR_WORSE = 2.0
"""A group is far worse if it has this many times the error of all the others."""
_DRIFT = 1.25
"""The error has drifted if the first and the last quarter of the rows differ by this factor."""
_BIAS_DRIFT = 0.5
"""So has the bias, if they differ by this share of the MAE."""
_MIN_ROWS = 10
"""The mean of fewer is too far from normal to be tested."""
_FALSE_ALARMS = 0.01
"""Rows that are all alike get a warning at most this often."""


class _Part(Schema):
    rows: int
    value: float
    bias: float | None
    """For one quantity, this is the mean of the answers less the truth."""


class Group(_Part):
    name: str


class Period(_Part):
    first: str | float
    last: str | float


class Breakdown(Schema):
    """The `best.breakdown` of `result.json`. Its metric is a plain mean, so that any group has one."""

    split: str
    metric: Literal["error", "mae"]
    n_groups: int
    groups: list[Group]
    """The worst comes first."""
    periods: list[Period]
    warnings: list[str]

    @classmethod
    def of(cls, predictions: Predictions, rows: Rows, split: str) -> Self | None:
        """There is none for independent rows, nor for a model that has diverged."""
        if rows.splitter().are_independent or not np.isfinite(predictions.answers).all():
            return None
        assert rows.names, "rows with groups or times were read from a file"
        errors = _Errors.of(predictions)
        groups: list[Group] = []
        periods: list[Period] = []
        warnings: list[str] = []
        if rows.groups is not None:
            members = _most_clearly_worse(errors, rows.groups, rows.names)
            groups = [Group(name=name, **errors.of_part(each)) for name, each in members.items()]
            groups.sort(key=lambda group: -group.value)
            warnings += _about_groups(errors, members, split)
        if rows.times is not None:
            periods = _periods(errors, rows.times, rows.names)
            warnings += _about_drift(errors, rows.times, split)
        return cls(
            split=split,
            metric="error" if predictions.classifies else "mae",
            n_groups=0 if rows.groups is None else len(np.unique(rows.groups)),
            groups=groups,
            periods=periods,
            warnings=warnings,
        )


@dataclass(frozen=True)
class _Errors:
    """Each array has one value for each row."""

    losses: np.ndarray
    residuals: np.ndarray | None
    weights: np.ndarray
    classifies: bool

    @classmethod
    def of(cls, predictions: Predictions) -> Self:
        weights = np.ones(len(predictions)) if predictions.weights is None else predictions.weights
        if predictions.classifies:
            return cls((predictions.decisions != predictions.truth).astype(np.float64), None, weights, True)
        residuals = predictions.answers - predictions.truth
        return cls(
            np.abs(residuals).mean(1), residuals[:, 0] if residuals.shape[1] == 1 else None, weights, False
        )

    @property
    def noun(self) -> str:
        return "error" if self.classifies else "MAE"

    def text(self, value: float) -> str:
        if self.classifies:
            return f"{value:.1%}"
        return f"{value:,.0f}" if 1_000 <= abs(value) < 1e9 else f"{value:.3g}"

    def mean(self, values: np.ndarray, part: np.ndarray) -> float:
        return float(np.average(values[part], weights=self.weights[part]))

    def of_part(self, part: np.ndarray) -> dict[str, Any]:
        bias = None if self.residuals is None else self.mean(self.residuals, part)
        return {"rows": len(part), "value": self.mean(self.losses, part), "bias": bias}

    def differ(self, values: np.ndarray, one: np.ndarray, other: np.ndarray, n_tests: int) -> bool:
        """Tell whether two parts' means differ beyond their rows' noise, with Bonferroni's correction."""
        if min(len(one), len(other)) < _MIN_ROWS:
            return False
        variance = 0.0
        for part in (one, other):
            shares = self.weights[part] / self.weights[part].sum()
            # A part without any error would otherwise seem to have no noise either.
            variance += max(values[part].var(), values.var()) * (shares @ shares)
        gap = abs(self.mean(values, one) - self.mean(values, other))
        return gap > stats.norm.isf(_FALSE_ALARMS / 2 / n_tests) * math.sqrt(variance)


def _most_clearly_worse(errors: _Errors, groups: np.ndarray, names: RowNames) -> dict[str, np.ndarray]:
    """Return the positions of the rows of each group that is to be listed, by its name."""
    codes, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    excess = np.bincount(group_of, errors.losses - errors.losses.mean()) / np.sqrt(sizes)
    listed = np.argsort(-excess, kind="stable")[:_MAX_GROUPS]
    return {names.groups[codes[n]]: np.flatnonzero(group_of == n) for n in listed}


def _about_groups(errors: _Errors, members: dict[str, np.ndarray], split: str) -> list[str]:
    everyone = np.arange(len(errors.losses))
    far_worse = {}
    for name, part in members.items():
        others = np.delete(everyone, part)
        if errors.differ(errors.losses, part, others, len(members)):
            own, usual = (errors.mean(errors.losses, each) for each in (part, others))
            if own > _FAR_WORSE * usual:
                far_worse[name] = own, usual
    if not far_worse:
        return []
    worst, *rest = sorted(far_worse, key=far_worse.__getitem__, reverse=True)
    own, usual = far_worse[worst]
    sentence = (
        f"The model is far worse on the group {worst!r}: its {split} {errors.noun} is {errors.text(own)}, "
        f"against {errors.text(usual)} on the others."
    )
    if rest:
        sentence += f" So it is on {count(len(rest), 'more group')}: {listing(map(repr, rest), 3)}."
    return [sentence]


def _blocks(times: np.ndarray, n_blocks: int) -> list[np.ndarray]:
    return Splitter(0, times=times).folds(np.arange(len(times)), n_blocks)


def _periods(errors: _Errors, times: np.ndarray, names: RowNames) -> list[Period]:
    periods = []
    for block in _blocks(times, _N_PERIODS):
        first, last = names.of_times(np.array([times[block].min(), times[block].max()])).tolist()
        periods.append(Period(first=first, last=last, **errors.of_part(block)))
    return periods


def _about_drift(errors: _Errors, times: np.ndarray, split: str) -> list[str]:
    if len(quarters := _blocks(times, 4)) < 2:
        return []
    ends = quarters[0], quarters[-1]
    changes = []
    early, late = (errors.mean(errors.losses, each) for each in ends)
    if max(early, late) > _DRIFT * min(early, late) and errors.differ(errors.losses, *ends, n_tests=2):
        changes.append(f"the {errors.noun} goes from {errors.text(early)} to {errors.text(late)}")
    if errors.residuals is not None:
        early, late = (errors.mean(errors.residuals, each) for each in ends)
        is_large = abs(late - early) > _BIAS_DRIFT * errors.losses.mean()
        if is_large and errors.differ(errors.residuals, *ends, n_tests=2):
            changes.append(
                f"the mean of answer less truth goes from {errors.text(early)} to {errors.text(late)}"
            )
    if not changes:
        return []
    return [
        f"The errors drift. From the earliest {split} rows to the latest, {', and '.join(changes)}. "
        "Later days may be further off than the score says."
    ]
