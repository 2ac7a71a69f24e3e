"""What the commands that apply a model to data have in common."""

import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import pandas as pd
from xopen import xopen

from ant_nas.api.model import Model, load
from ant_nas.common.errors import InputError, listing
from ant_nas.common.files import replacing
from ant_nas.common.spreadsheet import to_csv
from ant_nas.config.nesting import flatten
from ant_nas.config.overrides import collect_overrides
from ant_nas.data.examples import Examples
from ant_nas.data.settings import DataSettings

_CONVENTIONS = ("data.encoding", "data.header", "data.decimal", "data.day_first")


def model_and_data(arguments: Namespace) -> tuple[Model, Examples]:
    model, settings = model_and_settings(arguments)
    return model, model._preprocessing.read(arguments.data, settings=settings)


def model_and_settings(arguments: Namespace) -> tuple[Model, DataSettings]:
    overrides = collect_overrides(arguments.set, {})
    if others := flatten(overrides).keys() - _CONVENTIONS:
        raise InputError(f"--set {min(others)}: this command takes only {listing(_CONVENTIONS)}.")
    if output := getattr(arguments, "output", None):
        if Path(output).resolve() == Path(arguments.data).resolve():
            raise InputError(f"--output {output} would overwrite the data. Choose another file.")
        if Path(output).is_dir() or Path(output).suffix.lower() in (".xlsx", ".xls", ".parquet", ".json"):
            raise InputError(f"--output {output}: the output is CSV, so name a file such as predictions.csv.")
    return load(arguments.model), DataSettings.parse(overrides.get("data", {}), "--set data")


def write_csv(frames: Iterable[pd.DataFrame], output: str | None) -> None:
    """The frames are the pieces of one table. A name that ends in .gz, .bz2 or .xz is compressed."""
    if output is None:
        _write_pieces(frames, sys.stdout)
        return
    with replacing(Path(output)) as draft, xopen(draft, "wt", newline="", threads=0) as file:
        n_rows = _write_pieces(frames, file)
    if Path(output).is_file():
        print(f"Wrote {n_rows:,} rows to {output}")


def _write_pieces(frames: Iterable[pd.DataFrame], file: IO[str]) -> int:
    n_rows = 0
    for frame in frames:
        file.write(to_csv(frame, header=not n_rows))
        n_rows += len(frame)
    return n_rows
