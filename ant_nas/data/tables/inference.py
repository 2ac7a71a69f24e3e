"""Deciding what each column is, and which are of no use."""

import logging
import re

import numpy as np
import pandas as pd

from ant_nas.common.errors import count, listing
from ant_nas.data.tables.columns import CategoryColumn, Column, DateColumn, NumberColumn, TimeColumn
from ant_nas.data.tables.dates import looks_like_dates, read_dates, shown_order
from ant_nas.data.tables.numbers import (
    N_ROWS_TO_JUDGE,
    Reading,
    canonical,
    has_letter_codes,
    read_numbers,
    share_in_per_cent,
)
from ant_nas.data.tables.oddities import sentinels, shared_unit
from ant_nas.data.tables.origins import origin_for, origin_for_days
from ant_nas.data.tables.table import Table, fold
from ant_nas.data.tables.times import DAY, read_seconds, time_kind

log = logging.getLogger(__name__)

MAX_CATEGORIES = 200
"""The commonest categories of a column get a feature each; the rest look like unseen ones."""

ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key|index|row[\W_]?(name|num|number|no|id)s?)$|^unnamed)|[a-z](Id|ID)$"
)
VERSION_NAME = re.compile(r"(?i:(^|[\W_])(version|release|firmware)($|[\W_]))|[a-z]Version$")
_TIME_NAME = re.compile(r"(^|[\W_])(year|month|week|day|hour|time|age)s?($|[\W_])")
_TEXT_NAME = re.compile(r"comment|note|remark|descr|review|message|text")
_MIN_ROWS_TO_JUDGE = 10
_SPELLINGS_A_CATEGORY = 8
_NUMBERS_A_WORD = 5
"""A column with this many distinct numbers for each distinct word holds numbers, however common the words."""


def infer_column(
    table: Table, name: str, rows: np.ndarray, *, keep: bool, categorical: bool, match_case: bool
) -> Column | str:
    """Fit a column's rule on the training `rows`, or give the reason for leaving it out.

    How cells are written is judged from the whole column; all that is learned comes from `rows`.
    """
    dtype = table.frame[name].dtype
    if categorical or match_case or isinstance(dtype, pd.CategoricalDtype):
        return _category_column(table, name, rows, keep or categorical or match_case, match_case)
    if pd.api.types.is_numeric_dtype(dtype):
        return _number_column(table, name, rows, read_numbers(table, name), keep)
    sample = table.select([name]).thinned(N_ROWS_TO_JUDGE)
    if looks_like_dates(sample, name):
        return _date_column(table, name, rows)
    if kind := time_kind(sample, name):
        return _time_column(table, name, rows, is_clock=kind == "clock")
    cells = sample.distinct(name)[1]
    are_versions = VERSION_NAME.search(name) and cells.str.fullmatch(r"v?\d+(\.\d+)+").any()
    if not are_versions and not has_letter_codes(sample, name):
        unit = shared_unit(sample, name)
        reading = read_numbers(sample, name, unit=unit)
        n_numbers = len(np.unique(reading.values[~np.isnan(reading.values)]))
        n_words = sample.frame[name][reading.unreadable].nunique()
        if reading.share_read >= 0.9 or n_numbers >= max(_MIN_ROWS_TO_JUDGE, _NUMBERS_A_WORD * n_words):
            return _number_column(table, name, rows, read_numbers(table, name, unit=unit), keep, unit)
        if n_numbers > n_words:
            place = sample.place(name, int(reading.unreadable.argmax()))
            log.warning(
                f"{place}: not a number. The column has many such cells, so it is read as categories."
            )
    return _category_column(table, name, rows, keep, match_case=False)


def _number_column(
    table: Table, name: str, rows: np.ndarray, reading: Reading, keep: bool, unit: str = ""
) -> Column | str:
    values = reading.values[rows]
    if not keep and (reason := _why_useless(table, name, rows, values)):
        return reason
    if unit:
        log.warning(f"{table.origin}: {name!r} is read as numbers in {unit}.")
    if codes := () if keep and table.named else sentinels(values):
        log.warning(
            f"{table.origin}: in {name!r}, {listing(f'{code:g}' for code in codes)} looks like a code for no "
            "value, so it counts as missing. To use it as it is, name the column in data.keep."
        )
    words: tuple[str, ...] = ()
    if reading.unreadable.any():
        words = tuple(sorted(set(map(fold, table.frame[name][reading.unreadable].unique()))))
        log.warning(
            f"{table.place(name, int(reading.unreadable.argmax()))}: not a number. Treating "
            f"{count(int(reading.unreadable.sum()), 'such cell')} as missing: {listing(map(repr, words))}."
        )
    filled = values[~np.isnan(values) & ~np.isin(values, codes)]
    if (np.abs(filled) > np.finfo(np.float32).max).sum() > len(filled) / 2:
        log.warning(
            f"{table.origin}: most of {name!r} is past 3e38, where all numbers look alike. Rescale it."
        )
    is_boolean = bool(((filled == 0) | (filled == 1)).all())
    return NumberColumn(
        name=name,
        flag_missing=bool(codes) or bool(np.isnan(values).any()),
        missing=words,
        decimal=reading.decimal,
        per_cent=share_in_per_cent(table, name) > 0,
        unit=unit,
        sentinels=codes,
        is_boolean=is_boolean,
        words=_words_of_a_boolean(table, name, reading.values) if is_boolean else (),
        origin=origin_for(filled),
    )


def _words_of_a_boolean(table: Table, name: str, values: np.ndarray) -> tuple[str, ...]:
    """Take the first cell of each truth value. A number is written plainly, whatever its type."""
    cells = table.frame[name]
    found = (str(cells.iloc[(values == n).argmax()]).strip() if n in values else "" for n in (0, 1))
    return tuple(word if word.isalpha() else str(n) for n, word in enumerate(found))


def _why_useless(table: Table, name: str, rows: np.ndarray, values: np.ndarray) -> str | None:
    filled = values[~np.isnan(values)]
    if not len(filled) or (len(filled) == len(values) and filled.min() == filled.max()):
        return "constant"
    span = np.ptp(filled)
    if len(filled) < _MIN_ROWS_TO_JUDGE or span < len(filled) / 2 - 1 or (filled != filled.round()).any():
        return None
    n_distinct = len(np.unique(filled))
    if ID_NAME.search(name) and n_distinct > len(filled) / 2:
        return "an ID"
    if _TIME_NAME.search(fold(name)):
        return None
    if np.mean(np.diff(values) == np.diff(rows)) > 0.9:
        return "it counts the rows, like an ID"
    if n_distinct == len(values) > 2 * _MIN_ROWS_TO_JUDGE and span < 1.1 * len(table):
        log.warning(
            f"{table.origin}: {name!r} looks like a row number. If it is one, name it in data.ignore."
        )
    return None


def _time_column(table: Table, name: str, rows: np.ndarray, *, is_clock: bool) -> Column | str:
    seconds = read_seconds(table, name, is_clock=is_clock).values[rows]
    if len(np.unique(seconds)) < 2:
        return "constant"
    if not pd.api.types.is_timedelta64_dtype(table.frame[name]):
        log.warning(f"{table.origin}: {name!r} is read as {'times of day' if is_clock else 'durations'}.")
    return TimeColumn(name=name, is_clock=is_clock, origin=origin_for(seconds))


def _date_column(table: Table, name: str, rows: np.ndarray) -> Column | str:
    days = read_dates(table, name, unit="us").values[rows]
    days = days[~np.isnan(days)]
    seconds = np.floor(np.round(days * DAY, 5))  # the rounding undoes the error of dividing by a day
    if len(np.unique(seconds)) < 2:
        return "constant"
    cycles = {"year": 365.2425, "week": 7.0} | ({"day": 1.0} if (seconds % DAY).any() else {})
    order = shown_order(table, name)
    return DateColumn(
        name=name,
        cycles=cycles,
        day_first=table.day_first if order is None else order,
        origin=origin_for_days(days),
        rounded=True,
    )


def _category_column(table: Table, name: str, rows: np.ndarray, keep: bool, match_case: bool) -> Column | str:
    codes, raw = table.factorize(name)
    if not keep and len(raw) > max(N_ROWS_TO_JUDGE, 0.95 * len(table)):
        return "nearly all different, like an ID"
    cells = table.distinct(name, match_case=match_case)[1]
    n_rows = pd.Series(
        np.bincount(codes[rows], minlength=len(cells)), pd.Index(cells.map(canonical), dtype=object)
    )
    counts = n_rows[n_rows > 0].groupby(level=0).sum()
    filled = counts.drop("", errors="ignore")
    if len(counts) < 2:
        if filled.empty:
            return "empty"
        has_cases = (
            not match_case and table.distinct(name, match_case=True)[1][np.unique(codes[rows])].nunique() > 1
        )
        return "constant but for letter case; see data.match_case" if has_cases else "constant"
    if not keep and filled.sum() >= _MIN_ROWS_TO_JUDGE:
        variety = len(filled) / filled.sum()
        is_prose = np.mean([len(cell.split()) for cell in filled.index]) >= 4
        if is_prose and (variety > 0.5 or _TEXT_NAME.search(fold(name))):
            return "free text"
        if variety > 0.3 and ID_NAME.search(name):
            return "an ID"
        if variety > 0.9:
            return "nearly all different, like an ID"
    common = counts.sort_values(ascending=False, kind="stable").head(MAX_CATEGORIES)
    if len(common) < len(counts):
        log.info(f"Column {name!r} has {len(counts):,} categories; using the {MAX_CATEGORIES} commonest.")
    is_known = (n_rows > 0).to_numpy() & n_rows.index.isin(common.index)
    spellings = pd.Series(raw[is_known], n_rows.index[is_known]).map(str)
    spellings = spellings[spellings != spellings.index].groupby(level=0).head(_SPELLINGS_A_CATEGORY)
    return CategoryColumn(
        name=name,
        categories=tuple(sorted(common.index)),
        complete=len(common) == len(counts),
        match_case=match_case,
        spellings=tuple(sorted(set(spellings))),
    )
