"""The trees that growth can reach, as an NNI model space."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor

from ant_nas.api.options import SearchOptions
from ant_nas.common.errors import InputError
from ant_nas.config.overrides import Overrides
from ant_nas.config.problem import Problem, StudyName
from ant_nas.data.dataset import Dataset
from ant_nas.data.settings import Task
from ant_nas.growth.settings import NO_TEACHER
from ant_nas.model.quantisation import Precision
from ant_nas.model.torch_state import derive, seeded
from ant_nas.model.tree import Tree
from ant_nas.nni.imports import nni_module
from ant_nas.nni.nas.choices import NodeChoices
from ant_nas.search.workers.devices import first_device, means_cuda

nni = nni_module()
mutable = nni_module("nni.mutable")
ModelSpace: Any = nni_module("nni.nas.nn.pytorch").ModelSpace
current_model = nni_module("nni.nas.space").current_model

_problems: dict[str, Problem] = {}
"""NNI builds a space again for each model that it draws. The data is read only for the first."""

_UNSUPPORTED = {
    "grow_from": "it cannot hold a saved tree",
    "max_bytes": "a choice for one node cannot keep the whole tree within max_bytes",
    "max_ram": "a choice for one node does not know the size of its input",
    "max_mean_macs": "it has no exits",
    "max_terms": "a readable tree's terms are solved for, and are no choices",
    "backbone": "it has no pretrained stages",
    "teacher": "each candidate's process would train its own",
}


def _refuse_unsupported(settings: Mapping[str, Any]) -> None:
    for key, reason in _UNSUPPORTED.items():
        if settings.get(key) not in (None, NO_TEACHER):
            raise InputError(f"ANTSpace takes no {key}: {reason}. Use {key} with a search or OptunaTuner.")


class ANTSpace(ModelSpace):
    """The trees that growth can reach in a study's own configuration, with one choice for each node.

    A model drawn from the space maps normalised inputs to class probabilities or standardised means.

    Args:
        study: A bundled study's name, or a study file. By default the one for the kind of data.
        data: The data's path. NNI sends the options to other processes as JSON.
        val_data: The path of the validation rows. By default they are held out of `data`.
        target: The column or columns to predict.
        task: "classification" or "regression". By default it is inferred from the target.
        window: For signals: what one answer is for, as a number of samples or as text such as "2.56s".
        hop: How far apart the windows of a recording begin, in the same form.
        rate: The samples a second. Audio, and a table that has times, are resampled to it.
        device: "auto", "cpu", "cuda", "cuda:0,1" or "mps".
        seed: What training's randomness derives from. By default 0.
        max_path_params: A cap on the parameters of every path.
        max_path_macs: A cap on the multiply-accumulates of every path.
        max_mean_macs: Refused, since the space has no exits.
        max_bytes: Refused, since a choice for one node cannot keep the whole tree within it.
        precision: What the model is trained and scored for: "float32", the default, or "int8".
        teacher: Only "none", since each candidate's process would train its own.
        backbone: Refused, since the space has no pretrained stages.
        metric: What ranks whole trees in place of the NLL, by its name.
        weight: The column that says how much each row counts.
        class_weight: "balanced" makes every class count the same in all.
        group: What keeps rows in one split: a column's name or, for files, a regular expression whose first
            group is the name.
        set: Dotted keys of the study and their values, as a mapping or as "KEY=VALUE" strings.

    Example:
        >>> space = ant_nas.nni.ANTSpace(study="digits", max_path_params=2000)
    """

    tree: Tree

    def __init__(
        self,
        *,
        study: StudyName = None,
        data: str | None = None,
        val_data: str | None = None,
        target: str | Sequence[str] | None = None,
        task: Task | None = None,
        window: int | str | None = None,
        hop: int | str | None = None,
        rate: float | None = None,
        device: str = "auto",
        seed: int | None = None,
        max_path_params: int | None = None,
        max_path_macs: int | None = None,
        max_mean_macs: int | None = None,
        max_bytes: int | str | None = None,
        precision: Precision | None = None,
        teacher: str | None = None,
        backbone: str | None = None,
        metric: str | None = None,
        weight: str | None = None,
        class_weight: str | None = None,
        group: str | None = None,
        set: Overrides = None,
    ) -> None:
        super().__init__()
        if not all(isinstance(path, str | os.PathLike | None) for path in (data, val_data)):
            raise InputError("ANTSpace takes its data by path, because NNI sends it to other processes.")
        if not all(isinstance(name, str | None) for name in (metric, weight)):
            raise InputError(
                "ANTSpace takes metric and weight by name, because NNI sends them to other processes."
            )
        options = SearchOptions.among(locals())
        _refuse_unsupported(options.overrides())  # before a backbone is downloaded
        self._options = replace(options, teacher=NO_TEACHER)
        self._read = partial(self._options.tree_problem, on_gpu=means_cuda(device))
        key = json.dumps([study, self._options.overrides(), data, val_data, device], default=os.fspath)
        if key not in _problems or current_model() is None:
            _problems.clear()
            _problems[key] = self._read()
        self._problem = _problems[key]
        self._plan = self._problem.study.plan(self._problem.data)
        self._seed = derive(self._problem.study.settings.seed, 0)
        _refuse_unsupported(self._plan.settings.model_dump())
        self._choices = NodeChoices(self._plan.layout)
        self._sample = {
            label: mutable.ensure_frozen(self.add_mutable(nni.choice(label, options)))
            for label, options in self._choices.choices().items()
        }
        with seeded(self._seed):
            self.tree = self._plan.layout.signature.new_tree(self._choices.decode(self._sample))

    def forward(self, x: Tensor) -> Tensor:
        return self.tree(x).expectation(self.tree.likelihood)

    def freeze(self, sample: dict[str, Any]) -> "ANTSpace":
        return self.frozen_factory(sample)(**self.trace_kwargs)

    def _data(self) -> Dataset:
        return self._problem.data.to(first_device(self._options.device))
