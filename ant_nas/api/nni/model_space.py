"""The trees that growth can reach, as an NNI model space."""

import json
import os
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ant_nas.api.problem import Overrides, Problem, StudyName, collect_overrides, pose
from ant_nas.common.errors import InputError
from ant_nas.data.dataset import Dataset
from ant_nas.data.settings import Task
from ant_nas.integrations.nni import nni_module
from ant_nas.integrations.nni.layout import Layout
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring import likelihood_for
from ant_nas.search.devices import plan_slots
from ant_nas.training.seeding import derive, seeded
from ant_nas.training.settings import TreeSettings

nni, mutable = nni_module(), nni_module("nni.mutable")
ModelSpace: Any = nni_module("nni.nas.nn.pytorch").ModelSpace
current_model = nni_module("nni.nas.space").current_model

_problems: dict[str, Problem] = {}
"""NNI builds a space again for each model that it draws. The data is read only for the first."""


class ANTSpace(ModelSpace):
    """One choice for each node of a tree, in the study's own configuration. The options are those of `grow`.

    NNI sends the options to other processes as JSON, so data is given by its path. A model drawn from the
    space maps normalised inputs to class probabilities or standardised means.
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
        device: str = "auto",
        seed: int | None = None,
        max_path_params: int | None = None,
        max_path_macs: int | None = None,
        set: Overrides = None,
    ) -> None:
        super().__init__()
        if not all(isinstance(path, str | os.PathLike | None) for path in (data, val_data)):
            raise InputError("ANTSpace takes its data by path, because NNI sends it to other processes.")
        caps = {"max_path_params": max_path_params, "max_path_macs": max_path_macs}
        overrides = collect_overrides(set, {"data.target": target, "data.task": task, "seed": seed, **caps})
        key = json.dumps([study, overrides, data, val_data], default=os.fspath)
        if key not in _problems or current_model() is None:
            _problems.clear()
            _problems[key] = pose(study, {"time": None, **overrides}, data, val_data, hold_out_test=False)
        self._problem, self._device = _problems[key], device
        space, preprocessing = self._problem.study.space, self._problem.data.preprocessing
        self._settings: TreeSettings = space.starting_settings()
        self._seed = derive(self._problem.study.settings.seed, 0)
        if self._settings.grow_from:
            raise InputError("ANTSpace cannot hold a saved tree. Use grow_from with a search or OptunaTuner.")
        shape, likelihood = preprocessing.inputs.shape, likelihood_for(preprocessing)
        self._layout = Layout(self._settings, shape, likelihood)
        self._sample = {
            label: mutable.ensure_frozen(self.add_mutable(nni.choice(label, options)))
            for label, options in self._layout.choices().items()
        }
        with seeded(self._seed):
            self.tree = Tree(shape, self._layout.decode(self._sample).build(shape, likelihood), likelihood)

    def forward(self, x: Tensor) -> Tensor:
        return self.tree(x).expectation(self.tree.likelihood)

    def freeze(self, sample: dict[str, Any]) -> "ANTSpace":
        return self.frozen_factory(sample)(**self.trace_kwargs)

    def _data(self) -> Dataset:
        return self._problem.data.to(torch.device(plan_slots(self._device, 1)[0].device))
