"""The trees that growth can reach, as an NNI model space."""

import json
import os
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from ant_nas.api.options import SearchOptions
from ant_nas.common.errors import InputError
from ant_nas.config.overrides import Overrides
from ant_nas.config.problem import Problem, StudyName
from ant_nas.data.dataset import Dataset
from ant_nas.data.settings import Task
from ant_nas.growth.settings import NO_TEACHER, TreeSettings
from ant_nas.model.torch_state import derive, seeded
from ant_nas.model.tree import Tree
from ant_nas.nni.imports import nni_module
from ant_nas.nni.nas.layout import Layout
from ant_nas.predictor.scoring import likelihood_for
from ant_nas.search.workers.devices import first_device, means_cuda

nni = nni_module()
mutable = nni_module("nni.mutable")
ModelSpace: Any = nni_module("nni.nas.nn.pytorch").ModelSpace
current_model = nni_module("nni.nas.space").current_model

_problems: dict[str, Problem] = {}
"""NNI builds a space again for each model that it draws. The data is read only for the first."""


class ANTSpace(ModelSpace):
    """The trees that growth can reach in a study's own configuration, with one choice for each node.

    A model drawn from the space maps normalised inputs to class probabilities or standardised means.

    Args:
        study: A bundled study's name, or a study file. By default "images" or "tabular", as suits the data.
        data: The data's path. NNI sends the options to other processes as JSON.
        val_data: The path of the validation rows. By default they are held out of `data`.
        target: The column or columns to predict.
        task: "classification" or "regression". By default it is inferred from the target.
        device: "auto", "cpu", "cuda", "cuda:0,1" or "mps".
        seed: What training's randomness derives from. By default 0.
        max_path_params: A cap on the parameters of every path.
        max_path_macs: A cap on the multiply-accumulates of every path.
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
        device: str = "auto",
        seed: int | None = None,
        max_path_params: int | None = None,
        max_path_macs: int | None = None,
        set: Overrides = None,
    ) -> None:
        super().__init__()
        if not all(isinstance(path, str | os.PathLike | None) for path in (data, val_data)):
            raise InputError("ANTSpace takes its data by path, because NNI sends it to other processes.")
        self._options = SearchOptions(
            study=study,
            data=data,
            val_data=val_data,
            target=target,
            task=task,
            device=device,
            seed=seed,
            max_path_params=max_path_params,
            max_path_macs=max_path_macs,
            set=set,
            teacher=NO_TEACHER,
        )
        key = json.dumps([study, self._options.overrides(), data, val_data, device], default=os.fspath)
        if key not in _problems or current_model() is None:
            _problems.clear()
            _problems[key] = self._options.tree_problem(on_gpu=means_cuda(device))
        self._problem = _problems[key]
        space = self._problem.study.space
        preprocessing = self._problem.data.preprocessing
        self._settings: TreeSettings = space.starting_settings()
        self._seed = derive(self._problem.study.settings.seed, 0)
        if self._settings.grow_from:
            raise InputError("ANTSpace cannot hold a saved tree. Use grow_from with a search or OptunaTuner.")
        if self._settings.max_bytes:
            raise InputError("ANTSpace cannot keep within max_bytes. Use it with a search or OptunaTuner.")
        shape = preprocessing.inputs.shape
        likelihood = likelihood_for(preprocessing)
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
        return self._problem.data.to(first_device(self._options.device))
