"""What the commands that apply a model to data have in common."""

from argparse import Namespace
from pathlib import Path

import pandas as pd

from ant_nas.api.model import Model, load
from ant_nas.common.errors import InputError
from ant_nas.common.files import write_file
from ant_nas.common.spreadsheet import to_csv
from ant_nas.config.nesting import flatten
from ant_nas.config.overrides import collect_overrides
from ant_nas.data.examples import Examples
from ant_nas.data.settings import DataSettings

_CONVENTIONS = {"data.decimal", "data.day_first"}


def model_and_data(arguments: Namespace) -> tuple[Model, Examples]:
    overrides = collect_overrides(arguments.set, {})
    if others := flatten(overrides).keys() - _CONVENTIONS:
        raise InputError(f"--set {min(others)}: this command takes only data.decimal and data.day_first.")
    if output := getattr(arguments, "output", None):
        if Path(output).resolve() == Path(arguments.data).resolve():
            raise InputError(f"--output {output} would overwrite the data. Choose another file.")
        if Path(output).is_dir() or Path(output).suffix.lower() in (".xlsx", ".xls", ".parquet", ".json"):
            raise InputError(f"--output {output}: the output is CSV, so name a file such as predictions.csv.")
    model = load(arguments.model)
    settings = DataSettings.parse(overrides.get("data", {}), "--set data")
    return model, model._preprocessing.read(arguments.data, settings=settings)


def write_csv(frame: pd.DataFrame, output: str | None) -> None:
    if output is None:
        print(to_csv(frame), end="")
    else:
        write_file(Path(output), to_csv(frame))
        print(f"Wrote {len(frame):,} rows to {output}")
