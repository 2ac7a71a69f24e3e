"""New rows that resemble a table's, for a teacher to label."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ant_nas.data.rows import Rows
from ant_nas.data.tables.columns import Column
from ant_nas.data.tables.neighbours import near_neighbours
from ant_nas.data.tables.table import Table

_MAX_VALUES = 2**26
"""The synthetic rows take at most 256 MB."""
_MAX_REAL_ROWS = 100_000
"""More rows than this would take too long to search for neighbours."""
_N_NEIGHBOURS = 20
"""Fewer would repeat the same lines between rows, and more would reach into other clusters."""
_LOCAL_NOISE = 0.5
"""As a share of the difference between the row and a neighbour, in each column."""
_NOISE = 0.05
"""In the column's standard deviations."""
_MAX_LEVELS = 128
"""A column with no more distinct values than this, such as a rating, gets no new ones."""


class Interpolator:
    """Each new row is a real one that has been moved up to half-way to a neighbour, plus noise.

    The noise follows the distances among neighbours, so it is small where a skewed column is dense and
    large in its tail. Numbers stay in their column's range, and whole numbers stay whole. A category, a date
    or a missing cell is copied from the row or from the neighbour.
    """

    block_rows = 10_000

    def __init__(self, rows: Rows, columns: Sequence[Column], scales: Tensor) -> None:
        self._rows = rows = rows.thinned(_MAX_REAL_ROWS)
        self._columns = columns
        self._real = rows.raw(torch.arange(len(rows)))
        self._neighbours = near_neighbours(rows.front_end(self._real), min(_N_NEIGHBOURS, len(rows) - 1))
        self._widths = torch.tensor([len(column.features) for column in columns])
        is_number = torch.tensor([column.kind == "number" for column in columns])
        self._numbers = (self._widths.cumsum(0) - self._widths)[is_number]
        self._scales = scales[self._numbers]
        self._domains = [_Domain(self._real[:, feature]) for feature in self._numbers]

    def capacity(self, n_outputs: int) -> int:
        return _MAX_VALUES // (self._real.shape[1] + 2 * n_outputs)

    def draw(self, n_rows: int) -> Rows:
        """New rows without targets. They have a table if the real ones have."""
        anchors = self._rows.sample(n_rows)
        partners = self._neighbour_of(anchors)
        step = torch.rand(n_rows, 1) / 2
        is_swapped = torch.rand(n_rows, len(self._widths)) < step
        donors = torch.where(is_swapped, partners.unsqueeze(1), anchors.unsqueeze(1))
        inputs = self._gathered(donors)

        copied = inputs[:, self._numbers]
        own = self._numbers_of(anchors)
        between = torch.lerp(own, self._numbers_of(partners), step)
        spread = (self._numbers_of(self._neighbour_of(anchors)) - own).abs().nan_to_num()
        noise = torch.randn_like(own) * (_LOCAL_NOISE * spread + _NOISE * self._scales)
        moved = torch.where(between.isnan(), copied, between) + noise
        table = self._rows.table
        if table is not None:
            return self._of_real_cells(table, anchors, donors, moved)
        for feature, domain, values in zip(self._numbers, self._domains, moved.T.contiguous(), strict=True):
            inputs[:, feature] = domain.nearest(values)
        return Rows.of(inputs.numpy(), None, self._rows.front_end)

    def _of_real_cells(self, table: Table, anchors: Tensor, donors: Tensor, moved: Tensor) -> Rows:
        """Give each number that has moved the nearest cell of its column.

        The user's own teacher may know nothing else: it may take numbers for categories, or parse their text.
        """
        columns = [n for n, column in enumerate(self._columns) if column.kind == "number"]
        for n, domain, values in zip(columns, self._domains, moved.T.contiguous(), strict=True):
            is_present = ~values.isnan()
            donors[is_present, n] = domain.nearest_rows(values[is_present])
        index = self._rows.index
        frame = table.frame.iloc[index[anchors].numpy()].reset_index(drop=True)
        for column, positions in zip(self._columns, index[donors].T.numpy(), strict=True):
            name = table.require(column.name, "a feature")
            frame[name] = table.frame[name].iloc[positions].reset_index(drop=True)
        rows = Rows.of(self._gathered(donors).numpy(), None, self._rows.front_end)
        return replace(rows, table=replace(table, frame=frame))

    def _gathered(self, donors: Tensor) -> Tensor:
        """Take each column's features from the real row that `donors` [N, columns] names."""
        return self._real.gather(0, donors.repeat_interleave(self._widths, dim=1))

    def _neighbour_of(self, positions: Tensor) -> Tensor:
        return self._neighbours[positions, torch.randint(self._neighbours.shape[1], positions.shape)]

    def _numbers_of(self, positions: Tensor) -> Tensor:
        return self._real[positions][:, self._numbers]


class _Domain:
    """The values that a column of numbers can take."""

    def __init__(self, column: Tensor) -> None:
        present = (~column.isnan()).nonzero().flatten()
        self._levels, level_of = column[present].unique(return_inverse=True)
        self._row_of = torch.zeros(len(self._levels), dtype=torch.long)
        self._row_of.scatter_reduce_(0, level_of, present, "amax")
        self._is_whole = bool((self._levels == self._levels.round()).all())

    def nearest(self, values: Tensor) -> Tensor:
        """A missing value stays missing."""
        levels = self._levels
        if len(levels) > _MAX_LEVELS:
            return (values.round() if self._is_whole else values).clamp(levels[0], levels[-1])
        if not len(levels):
            return values
        return torch.where(values.isnan(), values, levels[self._nearest_levels(values)])

    def nearest_rows(self, values: Tensor) -> Tensor:
        """Return, for each value, the position of a real row that has the nearest one."""
        return self._row_of[self._nearest_levels(values)]

    def _nearest_levels(self, values: Tensor) -> Tensor:
        return torch.bucketize(values, torch.lerp(self._levels[:-1], self._levels[1:], 0.5))
