"""The warnings about a split, each with the flag that would mend it."""

import shlex

import numpy as np

from ant_nas.common.errors import count, listing
from ant_nas.data.dependence import tables_of
from ant_nas.data.encoding import Encoding
from ant_nas.data.examples import Examples
from ant_nas.data.flattery.duplicates import share_with_twins
from ant_nas.data.flattery.identities import identity_columns
from ant_nas.data.flattery.sequence import follow_each_other, predictive_dates
from ant_nas.data.rows import Rows
from ant_nas.data.splits import Splitter
from ant_nas.data.tables.table import Table

_MIN_ROWS = 100
"""With fewer training rows, these signs cannot be told from chance."""
_MIN_TWINNED = 0.1
"""Twins that are learned by heart take their share off the error. A designed experiment's grid shows 6%."""
_LATE = 0.9
"""Held-out groups count as later if their median row is after this share of the training rows."""


def split_warnings(
    examples: Examples,
    encoding: Encoding,
    splitter: Splitter,
    train: Rows,
    validation: Rows,
    test: Rows | None,
) -> tuple[str, ...]:
    """Say why scores on the held-out rows may not hold for new groups or later times."""
    parts = {"test": test, "validation": validation}
    drawn = [rows for rows in parts.values() if rows and rows.inputs is train.inputs]
    if splitter.are_blocks:
        return tuple(_about_owners(examples, train, drawn[0])) if drawn and train.times is None else ()
    if train.groups is not None:
        given = {name: rows for name, rows in parts.items() if rows and rows.inputs is not train.inputs}
        found = [_about_given_groups(train, rows, name) for name, rows in given.items()]
        found += [_about_overlapping_times(train, rows) for rows in drawn[:1]]
        return tuple(filter(None, found))
    if train.times is not None or not drawn or len(train) < _MIN_ROWS:
        return ()
    return tuple(_about_a_random_split(examples, encoding, train, drawn[0]))


def _about_owners(examples: Examples, train: Rows, held: Rows) -> list[str]:
    return [
        f"{name!r} looks like a person or a device, and the random split puts the rows of one on both sides. "
        f"For scores that hold for new ones, give --group {shlex.quote(name)}."
        for table in tables_of(examples)
        for name in identity_columns(table, train, held)
    ]


def _about_a_random_split(examples: Examples, encoding: Encoding, train: Rows, held: Rows) -> list[str]:
    grouping = _how_to_group(examples)
    found = _about_owners(examples, train, held)
    if (share := share_with_twins(train, held, encoding)) >= _MIN_TWINNED:
        found.append(
            f"About {share:.0%} of the held-out rows have a near-duplicate among the training rows, so the "
            f"scores may flatter. Remove the copies, or keep them together with {grouping}."
        )
    if dates := predictive_dates(train, encoding):
        setting = shlex.quote(f"split.time={dates[0]}")
        found.append(
            f"Rows that are close in {dates[0]!r} have similar targets, so a random split flatters a model "
            f"for later days. To hold out the latest rows, give --set {setting}."
        )
    elif follow_each_other(train):
        found.append(
            "Each row resembles the one before it, as in a recording, so a random split flatters. Keep each "
            f"recording or person together with {grouping}, or give --set split.time=COLUMN."
        )
    return found


def _how_to_group(examples: Examples) -> str:
    if examples.annotations and examples.annotations.names:
        return "--group COLUMN"
    if isinstance(examples.inputs, Table) and examples.inputs.named:
        return "--group COLUMN"
    if examples.inputs.files:
        return "--group PATTERN, a regular expression for the files' names"
    return "groups= in Python, or --group and an array's name in an .npz file"


def _about_given_groups(train: Rows, given: Rows, split: str) -> str | None:
    if given.groups is None:
        return f"The {split} data has no groups, so its intervals take its rows for independent."
    if shared := sorted(_group_names(train) & _group_names(given)):
        return (
            f"The {split} data shares {count(len(shared), 'group')} with the training rows "
            f"({listing(map(repr, shared), 3)}), so its scores are not those of new groups."
        )
    return None


def _group_names(rows: Rows) -> set[str]:
    assert rows.names
    assert rows.groups is not None
    return {rows.names.groups[group] for group in np.unique(rows.groups)}


def _about_overlapping_times(train: Rows, held: Rows) -> str | None:
    if train.times is None or held.times is None or np.median(held.times) > np.quantile(train.times, _LATE):
        return None
    return (
        "The held-out groups overlap in time with the training rows, so the scores hold for new groups, but "
        "not for later days. To score later days of the same groups, leave out --group."
    )
