"""Reading which rows belong together: their groups and their times."""

import logging
import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from ant_nas.common.errors import InputError, count, listing
from ant_nas.data.examples import GIVEN_GROUPS, Blocks, Examples
from ant_nas.data.rows import RowNames, Rows
from ant_nas.data.settings import SplitSettings
from ant_nas.data.tables.dates import looks_like_dates, read_dates
from ant_nas.data.tables.numbers import read_numbers
from ant_nas.data.tables.table import Table

log = logging.getLogger(__name__)

_MIN_BLOCKS = 4
"""Two classes need one each for training, and validation and the test need one."""


@dataclass(frozen=True)
class Dependence:
    """The groups and the times of all the rows of one file."""

    names: RowNames
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    group_column: str | None = None
    """It is the file's own spelling of the column's name, or else the pattern for the files' names."""
    time_column: str | None = None
    blocks: Blocks | None = None
    """These are the groups, if the user has named none."""

    @classmethod
    def read(cls, examples: Examples, rows: np.ndarray, split: SplitSettings) -> Self:
        """Only `rows` will be used, so only they need a time."""
        inputs = examples.inputs
        numbers = inputs.frame.index if isinstance(inputs, Table) else pd.RangeIndex(1, len(inputs) + 1)
        dependence = cls(RowNames(examples.origin, numbers, inputs.files, places=examples.places))
        if examples.annotations and examples.annotations.find(GIVEN_GROUPS):
            if split.group:
                raise InputError("Give either group, which names a column, or groups, but not both.")
            dependence = dependence._grouped(examples.annotations, GIVEN_GROUPS)
        elif split.group:
            dependence = dependence._grouped(*_group_column(examples, split.group))
        elif blocks := examples.blocks:
            names = replace(
                dependence.names, groups=[f"block {n + 1}" for n in range(blocks.numbers.max() + 1)]
            )
            dependence = replace(dependence, names=names, groups=blocks.numbers, blocks=blocks)
        if split.time:
            dependence = dependence._timed(*_column(examples, split.time, "split.time"), rows)
        return dependence

    def apart(self, rows: np.ndarray) -> np.ndarray:
        """Return those of the rows that lie within one block."""
        if self.blocks is None:
            return rows
        kept = rows[~self.blocks.straddles[rows]]
        if (n_blocks := len(np.unique(self.blocks.numbers[kept]))) < _MIN_BLOCKS:
            raise InputError(
                f"{self.names.origin} has only {count(n_blocks, 'stretch', 'stretches')} of windows that "
                "share no samples, which is too few to split. Record more, or lower --window."
            )
        return kept

    def applied(self, rows: Rows) -> Rows:
        index = rows.index.numpy()
        groups, times = (None if each is None else each[index] for each in (self.groups, self.times))
        return replace(rows, groups=groups, times=times, names=self.names)

    def _grouped(self, table: Table, name: str) -> Self:
        codes, folded = table.distinct(name)
        group_of_cell = pd.factorize(folded, sort=True)[0]
        _, first_cells = np.unique(group_of_cell, return_index=True)
        spellings = [str(cell) for cell in table.factorize(name)[1][first_cells]]
        names = replace(self.names, groups=spellings)
        return replace(self, names=names, groups=group_of_cell[codes], group_column=name)

    def _timed(self, table: Table, name: str, rows: np.ndarray) -> Self:
        has_dates = looks_like_dates(table, name)
        reader = read_dates if has_dates else read_numbers
        times = reader(table, name).checked(table, name, "a date or a number")
        if (undated := np.isnan(times[rows])).any():
            place = table.place(name, rows[undated.argmax()])
            raise InputError(f"{place}: split.time needs a time in every row.")
        return replace(self, names=replace(self.names, has_dates=has_dates), times=times, time_column=name)


def with_dependence(rows: Rows, examples: Examples, split: SplitSettings) -> Rows:
    """Give the rows of a separate file their groups and times. Those are no features, so it may lack them."""
    index = rows.index.numpy()
    try:
        return Dependence.read(examples, index, split).applied(rows)
    except InputError as error:
        log.warning(f"{error} Its rows count as independent.")
        return Dependence.read(examples, index, SplitSettings()).applied(rows)


def tables_of(examples: Examples) -> list[Table]:
    """Return the tables in which a group or a time may be a column."""
    return [each for each in (examples.inputs, examples.annotations) if isinstance(each, Table)]


def _column(examples: Examples, name: str, key: str) -> tuple[Table, str]:
    if not (tables := tables_of(examples)):
        raise InputError(
            f"{key} names a column, and {examples.origin} has {examples.inputs.kind} without any. List the "
            "files in a table, or put the column beside the arrays in an .npz file. In Python, groups= "
            "takes a group for each row."
        )
    table = next((each for each in tables if each.find(name)), tables[-1])
    return table, table.require(name, key)


def _group_column(examples: Examples, name: str) -> tuple[Table, str]:
    files = examples.inputs.files
    is_column = any(table.find(name) for table in tables_of(examples))
    # Beside a table, a plain word is more likely a misspelt column than a pattern.
    if files is None or is_column or (examples.annotations and "(" not in name):
        return _column(examples, name, "split.group")
    table = Table.of(examples.origin, _matches(name, files, examples.origin), [name])
    return table, table.names[0]


def _matches(pattern: str, files: list[str], origin: str) -> list[str]:
    """Return what the pattern's first group finds in each file's name or, failing that, in its path."""
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise InputError(f"--group {pattern} is not a regular expression: {error}.") from None
    if not compiled.groups:
        raise InputError(
            f"For files, --group is a regular expression with the group's name in parentheses, such as "
            f"'^([^_]+)_'. {pattern!r} has none. The files are named like {files[0]!r}."
        )
    found = [compiled.search(file.rpartition("/")[2]) or compiled.search(file) for file in files]
    if missed := [file for file, match in zip(files, found, strict=True) if not (match and match[1])]:
        raise InputError(f"{origin}: --group {pattern} finds no group in {listing(map(repr, missed), 3)}.")
    return [match[1] for match in found if match]
