"""`--set` and the options that stand for keys of a study, as one nested mapping."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ant_nas.common.errors import InputError
from ant_nas.config import yaml_files
from ant_nas.config.nesting import merge, nest
from ant_nas.data.settings import DataSettings

Overrides = Mapping[str, Any] | Sequence[str] | None
"""Dotted keys of the study file and their values, or "KEY=VALUE" strings."""


def collect_overrides(settings: Overrides, options: Mapping[str, Any]) -> dict[str, Any]:
    """Nested overrides from `--set` and from the options that stand for keys. None means not given."""
    overrides: dict[str, Any] = {}
    for item in [settings] if isinstance(settings, str | Mapping) else settings or ():
        overrides = merge(overrides, nest(_plain(item) if isinstance(item, Mapping) else _assignment(item)))
    DataSettings.parse(overrides.get("data", {}), "--set data")  # before an option can replace a bad value
    given = {key: value for key, value in options.items() if value is not None}
    return merge(overrides, nest(_plain(given)))


def _plain(value: Any) -> Any:
    """NumPy's scalars and arrays, as a grid search gives them, become Python's. Paths become text."""
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_plain, value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _assignment(text: str) -> dict[str, Any]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set takes KEY=VALUE, such as recipe=paper; got {text!r}.")
    return {key.strip(): yaml_files.parse(value, f"--set {key}")}
