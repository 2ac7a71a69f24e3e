"""Deciding what each column is, and which are of no use."""

import logging
import re

import numpy as np
import pandas as pd

from ant_nas.common.errors import count, listing
from ant_nas.data.tables.columns import CategoryColumn, Column, DateColumn, NumberColumn
from ant_nas.data.tables.dates import looks_like_dates, read_dates, shown_order
from ant_nas.data.tables.numbers import Reading, canonical, read_numbers, share_in_per_cent
from ant_nas.data.tables.table import Table, fold

log = logging.getLogger(__name__)

MAX_CATEGORIES = 200
"""The commonest categories of a column get a feature each; the rest look like unseen ones."""

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|key|index)$|^unnamed)|[a-z](Id|ID)$")
_TIME_NAME = re.compile(r"(^|[\W_])(year|month|week|day|hour|time|age)s?($|[\W_])")
_TEXT_NAME = re.compile(r"comment|note|remark|descr|review|message|text")
_MIN_ROWS_TO_JUDGE = 10


def infer_column(
    table: Table, name: str, rows: np.ndarray, *, keep: bool, categorical: bool, match_case: bool
) -> Column | str:
    """TrainingState a column's rule on the training `rows`, or give the reason for leaving it out.

    How cells are written is judged from the whole column; all that is learned comes from `rows`.
    """
    categorical = categorical or match_case
    if not categorical and not isinstance(table.frame[name].dtype, pd.CategoricalDtype):
        if looks_like_dates(table, name):
            return _date_column(table, name, rows)
        reading = read_numbers(table, name)
        if reading.share_read >= 0.9:
            return _number_column(table, name, rows, reading, keep)
    return _category_column(table, name, rows, keep or categorical, match_case)


def _number_column(table: Table, name: str, rows: np.ndarray, reading: Reading, keep: bool) -> Column | str:
    values = reading.values[rows]
    filled = values[~np.isnan(values)]
    n_distinct = len(np.unique(filled))
    if not keep:
        if n_distinct + (len(filled) < len(values)) < 2:
            return "constant"
        if len(filled) >= _MIN_ROWS_TO_JUDGE and (filled == filled.round()).all():
            if _ID_NAME.search(name) and n_distinct > len(filled) / 2:
                return "an ID"
            if np.mean(np.diff(values) == np.diff(rows)) > 0.9 and not _TIME_NAME.search(fold(name)):
                return "it counts the rows, like an ID"
    words: tuple[str, ...] = ()
    if reading.unreadable.any():
        words = tuple(sorted({fold(cell) for cell in table.frame[name][reading.unreadable]}))
        log.warning(
            f"{table.place(name, int(reading.unreadable.argmax()))}: not a number. Treating "
            f"{count(int(reading.unreadable.sum()), 'such cell')} as missing: {listing(map(repr, words))}."
        )
    return NumberColumn(
        name=name,
        flag_missing=len(filled) < len(values),
        missing=words,
        decimal=reading.decimal,
        per_cent=share_in_per_cent(table, name) > 0,
    )


def _date_column(table: Table, name: str, rows: np.ndarray) -> Column | str:
    days = read_dates(table, name).values[rows]
    days = days[~np.isnan(days)]
    if len(np.unique(days)) < 2:
        return "constant"
    cycles = {"year": 365.2425, "week": 7.0} | ({"day": 1.0} if (days % 1).any() else {})
    order = shown_order(table, name)
    return DateColumn(name=name, cycles=cycles, day_first=table.day_first if order is None else order)


def _category_column(table: Table, name: str, rows: np.ndarray, keep: bool, match_case: bool) -> Column | str:
    codes, cells = table.distinct(name, match_case=match_case)
    counts = pd.Series(cells.map(canonical).to_numpy()[codes[rows]], dtype=object).value_counts().sort_index()
    filled = counts.drop("", errors="ignore")
    if len(counts) < 2:
        if filled.empty:
            return "empty"
        has_cases = not match_case and table.distinct(name, match_case=True)[1][codes[rows]].nunique() > 1
        return "constant but for letter case; see data.match_case" if has_cases else "constant"
    if not keep and filled.sum() >= _MIN_ROWS_TO_JUDGE:
        variety = len(filled) / filled.sum()
        is_prose = np.mean([len(cell.split()) for cell in filled.index]) >= 4
        if is_prose and (variety > 0.5 or _TEXT_NAME.search(fold(name))):
            return "free text"
        if variety > 0.3 and _ID_NAME.search(name):
            return "an ID"
        if variety > 0.9:
            return "nearly all different, like an ID"
    common = counts.sort_values(ascending=False, kind="stable").head(MAX_CATEGORIES)
    if len(common) < len(counts):
        log.info(f"Column {name!r} has {len(counts):,} categories; using the {MAX_CATEGORIES} commonest.")
    return CategoryColumn(
        name=name,
        categories=tuple(sorted(common.index)),
        complete=len(common) == len(counts),
        match_case=match_case,
    )
