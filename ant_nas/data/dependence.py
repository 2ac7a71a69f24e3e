"""Reading which rows belong together: their groups or their times."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from ant_nas.common.errors import InputError
from ant_nas.data.examples import Examples, Inputs
from ant_nas.data.rows import Rows
from ant_nas.data.settings import SplitSettings
from ant_nas.data.splits import Splitter
from ant_nas.data.tables.dates import looks_like_dates, read_dates
from ant_nas.data.tables.numbers import read_numbers
from ant_nas.data.tables.table import Table

log = logging.getLogger(__name__)


def read_splitter(inputs: Inputs, rows: np.ndarray, split: SplitSettings) -> tuple[Splitter, list[str]]:
    """Return the rule for splitting these rows, and the column that it uses up."""
    column = split.group or split.time
    if column is None:
        return Splitter(split.seed), []
    key = "split.group" if split.group else "split.time"
    if not isinstance(inputs, Table):
        raise InputError(
            f"{key} names a column, so it needs a table. For {inputs.kind}, give --val-data and --test-data."
        )
    name = inputs.require(column, key)
    if split.group:
        codes, cells = inputs.distinct(name)
        return Splitter(split.seed, groups=pd.factorize(cells, sort=True)[0][codes]), [name]
    reader = read_dates if looks_like_dates(inputs, name) else read_numbers
    times = reader(inputs, name).checked(inputs, name, "a date or a number")
    if (undated := np.isnan(times[rows])).any():
        raise InputError(f"{inputs.place(name, rows[undated.argmax()])}: {key} needs a time in every row.")
    return Splitter(split.seed, times=times), [name]


def with_dependence(rows: Rows, examples: Examples, split: SplitSettings) -> Rows:
    """Give the rows of a separate file their groups or times. That column is no feature, so it may lack."""
    index = rows.index.numpy()
    try:
        splitter, _ = read_splitter(examples.inputs, index, split)
    except InputError as error:
        log.warning(f"{error} Its rows count as independent.")
        return rows
    groups, times = (None if each is None else each[index] for each in (splitter.groups, splitter.times))
    return replace(rows, groups=groups, times=times)
