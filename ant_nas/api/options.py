"""The options that `run_search`, `grow`, the commands and NNI share."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

from ant_nas.common.errors import InputError, count
from ant_nas.config.nesting import merge
from ant_nas.config.overrides import Overrides, collect_overrides
from ant_nas.config.problem import Problem, StudyName, load_problem
from ant_nas.data.readers.groups import Grouped
from ant_nas.data.settings import Task
from ant_nas.data.tables.units import in_own_units, seen_by
from ant_nas.data.weights import Weighted
from ant_nas.growth.limits import CAPS
from ant_nas.model.quantisation import Precision
from ant_nas.predictor.scoring.baseline import baseline_predictions
from ant_nas.predictor.scoring.metrics import METRICS
from ant_nas.predictor.scoring.scorers import chosen_metric, metric_name
from ant_nas.teaching.options import teacher_setting
from ant_nas.training.failures import describe_failure

_KEYS = {
    "target": "data.target",
    "task": "data.task",
    "class_weight": "data.class_weight",
    "group": "split.group",
    **{name: f"data.{name}" for name in ("window", "hop", "rate")},
    **{
        name: name
        for name in ("trials", "time", "seed", "precision", "backbone", "frontier", "folds", "refit")
    },
    **{name: name for name in CAPS},
}
"""The options that stand for a key of the study."""


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """`run_search` describes each."""

    study: StudyName = None
    data: Any = None
    val_data: Any = None
    test_data: Any = None
    target: str | Sequence[str] | None = None
    task: Task | None = None
    window: int | str | None = None
    hop: int | str | None = None
    rate: float | None = None
    name: str | None = None
    out: str | os.PathLike[str] | None = None
    storage: str | None = None
    trials: int | None = None
    time: float | str | None = None
    workers: int | None = None
    device: str = "auto"
    cluster: str | None = None
    seed: int | None = None
    max_path_params: int | None = None
    max_path_macs: int | None = None
    max_mean_macs: int | None = None
    max_bytes: int | str | None = None
    max_ram: int | str | None = None
    max_terms: int | None = None
    frontier: str | None = None
    precision: Precision | None = None
    teacher: Any = None
    backbone: str | os.PathLike[str] | None = None
    metric: Any = None
    weight: Any = None
    class_weight: str | None = None
    group: str | None = None
    groups: Any = None
    folds: int | None = None
    refit: bool | None = None
    set: Overrides = None

    @classmethod
    def among(cls, values: Mapping[str, Any]) -> Self:
        """Take the options out of a function's arguments, an estimator's parameters or a command's flags."""
        return cls(**{name: values[name] for name in OPTIONS if name in values})

    def overrides(self) -> dict[str, Any]:
        if not isinstance(self.group, str | None):
            raise InputError("group names a column, or is a pattern for files. For an array, give groups.")
        options = {key: getattr(self, name) for name, key in _KEYS.items() if name in OPTIONS}
        options["teacher"] = teacher_setting(self.teacher)
        options["metric"] = metric_name(self.metric)
        options["data.weight"] = self.weight if isinstance(self.weight, str) else None
        return collect_overrides(self.set, options)

    def out_folder(self, name: str) -> Path:
        return Path("runs", name) if self.out is None else Path(self.out).expanduser()

    def tree_problem(self, *, changes: Mapping[str, Any] | None = None, **options: Any) -> Problem:
        """Load the problem for growing outside a search, where the study's own time limit does not apply."""
        untimed = {} if "time" in self.overrides() else {"time": None}
        return self.problem(changes=merge(untimed, changes or {}), **{"hold_out_test": False} | options)

    def problem(self, *, changes: Mapping[str, Any] | None = None, **options: Any) -> Problem:
        """Load the study, with `changes` over the options, and its data. `load_problem` takes the rest."""
        overrides = merge(self.overrides(), changes or {})
        data = self.data
        if self.weight is not None and not isinstance(self.weight, str):
            if data is None:
                raise InputError("weight: numbers need the data that they are for. Give data too.")
            data = Weighted(data, self.weight)
        if self.groups is not None:
            if data is None:
                raise InputError("groups needs the data that it is for. Give data too.")
            data = Grouped(data, self.groups)
        problem = load_problem(self.study, overrides, data, self.val_data, self.test_data, **options)
        if problem.study.settings.is_readable:
            readable = in_own_units(problem.data)
            test = problem.test and seen_by(readable.preprocessing, problem.test)
            problem = replace(problem, data=readable, test=test)
        if callable(self.metric):
            problem = replace(problem, data=replace(problem.data, scorer=self.metric))
        _try_metric(problem)
        return problem


OPTIONS = tuple(field.name for field in fields(SearchOptions))


def storage_option(option: str | None) -> str | None:
    return option or os.environ.get("ANT_NAS_STORAGE") or None


def _try_metric(problem: Problem) -> None:
    """Refuse now a metric that would fail every trial."""
    data = problem.data
    if (metric := chosen_metric(problem.study.settings.metric, data)) is None:
        return
    try:
        value = metric(baseline_predictions(data, data.selection))
    except Exception as error:
        raise InputError(
            f"The metric {metric.name} failed on this data: {describe_failure(error)}"
        ) from error
    if metric.name in METRICS and not math.isfinite(value):
        raise InputError(
            f"The {metric.noun} is undefined on the {count(len(data.selection), 'validation row')}. "
            "Give more data, or another --metric."
        )
