"""The teachers that ant-nas trains itself, by the kind of input."""

from abc import ABC, abstractmethod
from typing import Any

import torch

from ant_nas.common.budget import Budget
from ant_nas.data.dataset import Dataset
from ant_nas.growth.fitting import fit_tree
from ant_nas.growth.limits import CAPS
from ant_nas.growth.plan import Plan
from ant_nas.growth.settings import TreeSettings
from ant_nas.model.torch_state import seeded
from ant_nas.model.tree import Tree
from ant_nas.teaching.blend.ensemble import fit_teacher

_LEAST_CONVOLUTION = {"width": 32, "layers": 2}
"""A cap may have chosen a lean block, so the teacher's is at least that of a study without caps."""


class BuiltIn(ABC):
    def has_an_edge(self, settings: TreeSettings) -> bool:
        """Tell whether it could be better than the trees that it would teach."""
        return True

    @abstractmethod
    def fit(
        self, settings: TreeSettings, data: Dataset, seed: int, budget: Budget, device: torch.device
    ) -> Tree:
        """Train on the training rows, and return the teacher on the CPU."""


class Blend(BuiltIn):
    """Networks, boosted trees and extra trees, which are small enough to train on the CPU."""

    def fit(
        self, settings: TreeSettings, data: Dataset, seed: int, budget: Budget, device: torch.device
    ) -> Tree:
        with seeded(seed):
            return fit_teacher(data.train, data.preprocessing, settings.experimental.teacher_effort, budget)


class UncappedChain(BuiltIn):
    """A chain of the study's own modules, without the caps."""

    def has_an_edge(self, settings: TreeSettings) -> bool:
        return any(getattr(settings, key) for key in CAPS)

    def fit(
        self, settings: TreeSettings, data: Dataset, seed: int, budget: Budget, device: torch.device
    ) -> Tree:
        whole = {"actions": ("deepen",), "root_transformers": max(1, settings.growth.max_transformers)}
        changes: dict[str, Any] = dict.fromkeys([*CAPS, "grow_from"])
        changes |= {"growth": settings.growth.model_copy(update=whole), "precision": "float32"}
        if (spec := settings.modules.transformer) and spec.name == "conv":
            options = spec.completed("transformer").options
            roomy = {key: max(least, options[key]) for key, least in _LEAST_CONVOLUTION.items()}
            transformer = spec.with_options(separable=False, **roomy)
            changes["modules"] = settings.modules.model_copy(update={"transformer": transformer})
        plan = Plan.of(settings.model_copy(update=changes), data)
        effort = settings.experimental.teacher_effort
        is_long = budget.is_limited and settings.refinement.final_factor >= 1
        return fit_tree(plan, data.to(device), seed, effort=effort, budget=budget, final=is_long).tree.cpu()


BUILT_IN: dict[str, BuiltIn] = {"table": Blend(), "images": UncappedChain()}
