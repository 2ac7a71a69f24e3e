"""Every resampling of rows: the splits, the folds of cross-validation and those of the jackknife."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from ant_nas.common.errors import InputError

Method = Literal["random", "group", "time", "group and time", "blocks"]

_TOO_FEW_GROUPS = "split.group: there are too few groups to fill all the splits."
_TOO_FEW_TIMES = "split.time: there are too few distinct times to fill all the splits."


@dataclass(frozen=True)
class Splitter:
    """Splits at random, keeping the proportions of `classes`; or by `groups`; or in the order of `times`.

    Given both groups and times, it takes whole groups in the order in which they begin.
    """

    seed: int
    classes: np.ndarray | None = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    are_blocks: bool = field(default=False, kw_only=True)
    """Whether the groups are stretches of recordings. Each is mostly of one class, so they are stratified."""

    @property
    def are_independent(self) -> bool:
        return self.groups is None and self.times is None

    @property
    def method(self) -> Method:
        if self.are_blocks:
            return "blocks" if self.times is None else "time"
        if self.times is None:
            return "random" if self.groups is None else "group"
        return "time" if self.groups is None else "group and time"

    def split(self, rows: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
        """The rows kept and the rows held out, each in order. Neither is empty."""
        n_held = min(max(1, int(np.ceil(share * len(rows) - 1e-9))), len(rows) - 1)
        if self._order is not None:
            held = self._latest(rows, n_held, self._order[rows])
        elif self.groups is not None:
            held = self._whole_groups(rows, share, self.groups[rows])
        elif self.classes is not None:
            held = self._stratified(rows, n_held, self.classes[rows])
        else:
            held = self._random().permutation(rows)[:n_held]
        return np.sort(np.setdiff1d(rows, held, assume_unique=True)), np.sort(held)

    def folds(self, shuffled: np.ndarray, n_folds: int) -> list[np.ndarray]:
        """Deal rows, which come in a random order, into folds of about one size.

        A fold is a block of time or some whole groups, so there are fewer folds if those are few.
        """
        if self._order is not None:
            times = self._order[shuffled]
            fold_of = np.searchsorted(np.sort(times), times) * n_folds // len(times)
        elif self.groups is not None:
            _, group_of, sizes = np.unique(self.groups[shuffled], return_inverse=True, return_counts=True)
            fold_of = _even_bins(sizes, n_folds)[group_of]
        else:
            return np.array_split(shuffled, min(n_folds, len(shuffled)))
        return [shuffled[fold_of == fold] for fold in np.unique(fold_of)]

    def cross_validation(self, n_rows: int, n_folds: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the rows to learn from and the rows to score, for each fold.

        Under times the folds roll, as in scikit-learn's TimeSeriesSplit: each learns only from its past.
        """
        rows = np.arange(n_rows)
        shuffled = self._random().permutation(rows)
        if self.times is not None:
            blocks = self.folds(shuffled, n_folds + 1)
            return [(np.sort(np.concatenate(blocks[:n])), np.sort(blocks[n])) for n in range(1, len(blocks))]
        if self.groups is None and self.classes is not None:
            by_class = shuffled[np.argsort(self.classes[shuffled], kind="stable")]
            folds = [by_class[n::n_folds] for n in range(min(n_folds, n_rows))]
        else:
            folds = self.folds(shuffled, n_folds)
        return [(np.delete(rows, fold), np.sort(fold)) for fold in folds]

    def related(self, fold: np.ndarray, n_rows: int) -> np.ndarray:
        """Mark the rows that a model must not learn from if it is to be scored on `fold`."""
        if (order := self._order) is not None:
            return (order >= order[fold].min()) & (order <= order[fold].max())
        keys = np.arange(n_rows) if self.groups is None else self.groups
        return np.isin(keys, keys[fold])

    def can_split(self, rows: np.ndarray) -> bool:
        keys = self.groups if self.groups is not None else self.times
        return len(rows if keys is None else np.unique(keys[rows])) > 1

    @cached_property
    def _order(self) -> np.ndarray | None:
        """Return each row's time or, among groups, the rank of its group by that group's first time."""
        if self.times is None or self.groups is None:
            return self.times
        _, group_of = np.unique(self.groups, return_inverse=True)
        starts = np.full(group_of.max() + 1, np.inf)
        np.minimum.at(starts, group_of, self.times)
        ties = self._random().random_sample(len(starts))
        return np.lexsort((ties, starts)).argsort()[group_of]

    def _random(self) -> np.random.RandomState:
        """NumPy never changes this generator's stream, so a run still resumes after an upgrade."""
        return np.random.RandomState(self.seed)

    def _latest(self, rows: np.ndarray, n_held: int, times: np.ndarray) -> np.ndarray:
        """Rows of the same moment stay together."""
        if not self.can_split(rows):
            raise InputError(_TOO_FEW_TIMES if self.groups is None else _TOO_FEW_GROUPS)
        return rows[(times >= np.sort(times)[-n_held]) & (times > times.min())]

    def _whole_groups(self, rows: np.ndarray, share: float, groups: np.ndarray) -> np.ndarray:
        if not self.can_split(rows):
            raise InputError(_TOO_FEW_GROUPS)
        n_groups = len(np.unique(groups))
        n_held = min(max(1, round(share * n_groups)), n_groups - 1)
        if self.are_blocks and self.classes is not None:
            blocks, firsts = np.unique(groups, return_index=True)
            return rows[np.isin(groups, self._stratified(blocks, n_held, self.classes[rows[firsts]]))]
        return rows[np.isin(groups, self._random().permutation(np.unique(groups))[:n_held])]

    def _stratified(self, rows: np.ndarray, n_held: int, classes: np.ndarray) -> np.ndarray:
        """Unlike scikit-learn's, this takes classes of any size, and keeps a row of each for training."""
        random = self._random()
        order = random.permutation(len(rows))
        order = order[np.argsort(classes[order], kind="stable")]
        _, starts, counts = np.unique(classes[order], return_index=True, return_counts=True)
        rank = np.arange(len(rows)) - np.repeat(starts, counts)
        size = np.repeat(counts, counts)
        turn = np.where(rank == size - 1, 2.0, (rank + 0.5) / size)
        n_held = max(1, min(n_held, len(rows) - len(counts)))
        return rows[order[np.lexsort((random.random_sample(len(rows)), turn))[:n_held]]]


INDEPENDENT = Splitter(0)


def _even_bins(sizes: np.ndarray, n_bins: int) -> np.ndarray:
    """Put each item, the largest first, into the emptiest bin, as scikit-learn's GroupKFold does."""
    bin_of = np.empty(len(sizes), np.int64)
    totals = np.zeros(n_bins)
    for item in np.argsort(-sizes, kind="stable"):
        bin_of[item] = totals.argmin()
        totals[bin_of[item]] += sizes[item]
    return bin_of
