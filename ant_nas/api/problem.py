"""From a user's options to a study and its data."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ant_nas.common.errors import InputError
from ant_nas.data.dataset import Dataset
from ant_nas.data.examples import Images, Source
from ant_nas.data.preparation import prepare
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.readers import Request, read
from ant_nas.data.readers.standard import read_standard
from ant_nas.data.rows import Rows
from ant_nas.data.settings import DataSettings
from ant_nas.predictor.scoring import likelihood_for
from ant_nas.search import yaml_files
from ant_nas.search.nesting import merge, nest
from ant_nas.search.study_file import Study, load_study
from ant_nas.training.blueprint import Blueprint
from ant_nas.training.origin import load_origin, load_saved

Overrides = Mapping[str, Any] | Sequence[str] | None
"""Dotted keys of the study file and their values, or "KEY=VALUE" strings."""
StudyName = str | os.PathLike[str] | None


@dataclass(frozen=True)
class Problem:
    study: Study
    data: Dataset
    test: Rows | None
    default_name: str


def collect_overrides(settings: Overrides, options: Mapping[str, Any]) -> dict[str, Any]:
    """Nested overrides from `--set` and from the options that stand for keys. None means not given."""
    overrides: dict[str, Any] = {}
    for item in [settings] if isinstance(settings, str | Mapping) else settings or ():
        overrides = merge(overrides, nest(item if isinstance(item, Mapping) else _assignment(item)))
    DataSettings.parse(overrides.get("data", {}), "--set data")  # before an option can replace a bad value
    if isinstance(overrides.get("grow_from"), os.PathLike):
        overrides["grow_from"] = os.fspath(overrides["grow_from"])
    return merge(overrides, nest({key: value for key, value in options.items() if value is not None}))


def _assignment(text: str) -> dict[str, Any]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set takes KEY=VALUE, such as recipe=paper; got {text!r}.")
    return {key.strip(): yaml_files.parse(value, f"--set {key}")}


def pose(
    name: StudyName,
    overrides: dict[str, Any],
    data: Any,
    val_data: Any = None,
    test_data: Any = None,
    *,
    hold_out_test: bool = True,
    on_gpu: bool = False,
) -> Problem:
    """Load a study and its data, and refuse at once what could only fail later."""
    source = None
    if name is None and isinstance(saved_at := overrides.get("grow_from"), str):
        name = "images" if load_saved(saved_at)[1].inputs.kind == "images" else "tabular"
    if name is None:
        source = _read(data, DataSettings.parse(overrides.get("data") or {}, "data"))
        name = "images" if isinstance(source.part("train").inputs, Images) else "tabular"
    study = load_study(os.fspath(name), overrides, on_gpu=on_gpu)
    settings, split = study.settings.data, study.settings.split
    saved = load_saved(study.settings.grow_from)[1] if study.settings.grow_from else None
    source = source or _read(data, settings, saved)
    examples = source.part("train")
    kind = "images" if isinstance(examples.inputs, Images) else "table"
    if saved and saved.inputs.kind != kind:
        raise InputError(f"grow_from: the model is for another kind of data than {examples.origin}.")
    if settings.kind not in (None, kind):
        raise InputError(
            f"The study {study.name!r} is for {'images' if kind == 'table' else 'a table'}, which "
            f"{examples.origin} is not. Leave --study out, and the data will choose one."
        )
    if study.is_generic and not hold_out_test and "test" not in overrides.get("split", {}):
        split = split.model_copy(update={"test": 0})
    dataset, test = prepare(
        source,
        settings,
        split,
        val_data=settings.val_path if val_data is None else val_data,
        test_data=settings.test_path if test_data is None else test_data,
        saved=saved,
    )
    start = study.space.starting_settings()
    blueprint = Blueprint(start, dataset.preprocessing.inputs.shape, likelihood_for(dataset.preprocessing))
    blueprint.check(load_origin(start, dataset.preprocessing))
    path = settings.path if data is None else data
    if study.is_generic and isinstance(path, str | os.PathLike):
        return Problem(study, dataset, test, Path(os.path.abspath(path)).stem)  # noqa: PTH100
    return Problem(study, dataset, test, study.name)


def _read(data: Any, settings: DataSettings, saved: Preprocessing | None = None) -> Source:
    request = saved.request(settings) if saved else Request.for_training(settings)
    data = settings.path if data is None else data
    if data is not None:
        return read(data, request)
    if settings.standard:
        return read_standard(settings.standard, request)
    raise InputError(
        "Give --data PATH, or a --study that has data of its own, such as digits. See: ant-nas list"
    )
