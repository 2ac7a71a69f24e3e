"""The target of a window, where each sample has its own."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ant_nas.data.tables.table import Table
from ant_nas.data.targets import Quantities, labels_in

_MOST_OF_AN_EVENT = 0.75
"""A window has the label of an event that is too short to fill it, if it holds this share of the event."""
_LEAST_OF_A_WINDOW = 0.2
"""A label that covers less of a window is a slip in the labelling, or a pause between two events."""
_LEAST_DENSITY = 0.5
"""A window's mean needs this share of as many labelled samples as windows usually have."""


def classes_of(targets: Table, rows: list[np.ndarray], starts: list[np.ndarray], window: int) -> Table:
    """Label the windows that begin at `starts` in each recording, whose samples come from `rows`.

    A window that has several labels, or only a part of one, gets none.
    """
    codes, labels = labels_in(targets)
    chosen = np.concatenate([_class_of_each(codes[r], s, window) for r, s in zip(rows, starts, strict=True)])
    cells = np.array([*labels, None], dtype=object)[chosen]
    return Table.of(targets.origin, pd.Series(cells, dtype=object), targets.names)


def means_of(targets: Table, rows: list[np.ndarray], starts: list[np.ndarray], window: int) -> Table:
    """Return the mean of each quantity over each window's labelled samples."""
    values = Quantities.values(targets)
    sums, counts = (
        np.concatenate([_sums(each[r], s, window) for r, s in zip(rows, starts, strict=True)])
        for each in (np.nan_to_num(values), ~np.isnan(values))
    )
    usual = np.median(counts[counts > 0]) if counts.any() else 1
    means = np.where(counts >= _LEAST_DENSITY * usual, sums / counts.clip(min=1), np.nan)
    return replace(Table.of(targets.origin, means, targets.names), labels=targets.labels)


def _class_of_each(codes: np.ndarray, starts: np.ndarray, window: int) -> np.ndarray:
    edges = np.concatenate([[0], np.flatnonzero(np.diff(codes)) + 1, [len(codes)]])
    span = min(window, len(codes))
    firsts = np.searchsorted(edges, starts, "right").clip(min=1) - 1
    lasts = np.searchsorted(edges, starts + window, "left").clip(max=len(edges) - 1)
    chosen = codes[edges[firsts]]
    for n in np.flatnonzero(lasts - firsts > 1):
        own = edges[firsts[n] : lasts[n] + 1]
        covered = np.diff(own.clip(starts[n], starts[n] + window))
        is_event = (covered >= _MOST_OF_AN_EVENT * np.diff(own)) & (covered >= _LEAST_OF_A_WINDOW * span)
        scores = covered * (is_event & (codes[own[:-1]] >= 0))
        chosen[n] = codes[own[scores.argmax()]] if scores.any() else -1
    return chosen


def _sums(values: np.ndarray, starts: np.ndarray, window: int) -> np.ndarray:
    # Differences of running totals would blur a steady target, such as a whole number, by their rounding.
    sums = [values[max(0, start) : start + window].sum(0) for start in starts]
    return np.reshape(sums, (len(starts), values.shape[1]))
