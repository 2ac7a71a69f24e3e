"""The ways in which earlier releases prepared data. A run goes on with the one that it began with."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from ant_nas.common.errors import InputError
from ant_nas.config.problem import Problem
from ant_nas.data.preparation import halves
from ant_nas.data.splits import Splitter
from ant_nas.migrations.preprocessing import as_format_2

_UNCOMPRESSED = {"data": {"compress_skew": False}}


def as_read_before(problem: Problem, fingerprint: str, read: Callable[..., Problem]) -> Problem:
    """Return the reading whose data has this fingerprint or, if the data is really another, `problem`.

    `read` reads the same data again, with the arguments of `SearchOptions.problem`.
    """
    with suppress(InputError):
        for reading in _readings(problem, read):
            for each in (reading, _halved_by_row(reading)):
                if each.data.fingerprint() == fingerprint:
                    return each
    return problem


def _readings(problem: Problem, read: Callable[..., Problem]) -> Iterator[Problem]:
    yield from _with_and_without_origins(problem, read)
    # Format 1 compressed no target, and held test rows out even where nothing would score them.
    if problem.data.preprocessing.is_compressed or problem.test is None:
        read = partial(read, changes=_UNCOMPRESSED, hold_out_test=True)
        yield from _with_and_without_origins(read(), read)


def _with_and_without_origins(problem: Problem, read: Callable[..., Problem]) -> Iterator[Problem]:
    yield problem
    if (earlier := as_format_2(problem.data.preprocessing)) != problem.data.preprocessing:
        yield read(begun_with=earlier)


def _halved_by_row(problem: Problem) -> Problem:
    """Formats 1 and 2 halved the rows of --val-data at random, whatever their groups or times."""
    data = problem.data
    if data.is_validation_drawn:
        return problem
    held_out = (
        data.validation if data.selection is data.validation else data.validation.joined(data.selection)
    )
    held_out = held_out.take(held_out.index.argsort())
    splitter = Splitter(problem.study.settings.split.seed)
    validation, selection = halves(held_out, np.arange(len(held_out)), splitter)
    return replace(problem, data=replace(data, validation=validation, selection=selection))
