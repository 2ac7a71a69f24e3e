"""The options that `run_search`, `grow`, the commands and NNI share."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ant_nas.api.teachers import teacher_setting
from ant_nas.config.overrides import Overrides, collect_overrides
from ant_nas.config.problem import Problem, StudyName, load_problem
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.settings import Task
from ant_nas.model.quantisation import Precision

_KEYS = {
    "target": "data.target",
    "task": "data.task",
    **{name: name for name in ("trials", "time", "seed", "precision", "backbone")},
    **{name: name for name in ("max_path_params", "max_path_macs", "max_mean_macs", "max_bytes")},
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
    precision: Precision | None = None
    teacher: Any = None
    backbone: str | os.PathLike[str] | None = None
    metric: Any = None
    weight: Any = None
    class_weight: str | None = None
    set: Overrides = None

    def overrides(self) -> dict[str, Any]:
        options = {key: getattr(self, name) for name, key in _KEYS.items()}
        return collect_overrides(self.set, options | {"teacher": teacher_setting(self.teacher)})

    def search_problem(self, *, on_gpu: bool = False, begun_with: Preprocessing | None = None) -> Problem:
        return load_problem(
            self.study,
            self.overrides(),
            self.data,
            self.val_data,
            self.test_data,
            on_gpu=on_gpu,
            begun_with=begun_with,
        )

    def tree_problem(self, *, on_gpu: bool = False, hold_out_test: bool = False) -> Problem:
        """For growing outside a search, where the study's own time limit does not apply."""
        overrides = {"time": None} | self.overrides()
        return load_problem(
            self.study, overrides, self.data, self.val_data, hold_out_test=hold_out_test, on_gpu=on_gpu
        )
