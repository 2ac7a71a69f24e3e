"""Resolving a study: a recipe's defaults, under the files' settings, under the user's overrides."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

from ant_nas.config.nesting import flatten, merge, with_sections
from ant_nas.config.recipes import RECIPES
from ant_nas.config.settings import StudySettings
from ant_nas.config.space import Space
from ant_nas.config.study_files import Layer, Study, read_study
from ant_nas.data.dataset import Dataset
from ant_nas.data.kinds import KINDS
from ant_nas.data.signals.recordings import SIGNALS
from ant_nas.growth.limits import CAPS
from ant_nas.growth.limits.axes import AXES
from ant_nas.growth.plan import Plan
from ant_nas.growth.settings import NO_TEACHER, TreeSettings

_SHORT_PACE = 2
"""With less time than this, a rival's trial or a backbone's fine-tuning would be too brief to be of use."""
_WIDTH_FACTORS = ((0.15, 0.5), (0.5, 0.75))
"""Below each pace, its factor. On CIFAR-10, half the width won at a pace of about 0.06. The thresholds are a
guess from that: they let the width go with about the fourth root of the time."""


@dataclass(frozen=True)
class Facts:
    """These decide which of a study's sections apply."""

    on_gpu: bool = False
    traits: Collection[str] = ()
    """The data's `Encoding` finds them."""
    has_teacher: bool = True
    """It is false once the teacher that the study asks for has proved impossible, or has been dropped."""
    pace: float = math.inf
    """The time allows this share of the training that the study's widths are meant for, or of a probe."""


@dataclass(frozen=True)
class StudyConfig:
    """A study as it was `written`, and the settings and the space that it resolves to under `facts`."""

    written: Study
    facts: Facts
    settings: StudySettings
    space: Space

    @property
    def name(self) -> str:
        return self.written.name

    @property
    def given_keys(self) -> set[str]:
        """Return the dotted keys that the user's own files and options set."""
        return {
            key for layer in self.written.given[:-1] if not isinstance(layer, str) for key in flatten(layer)
        }

    def under(self, **facts: Any) -> "StudyConfig":
        """Resolve the same study under other facts."""
        return resolve(self.written, replace(self.facts, **facts))

    def plan(self, data: Dataset, params: Mapping[str, Any] | None = None, cap: int | None = None) -> Plan:
        """Return what a tree with these parameters runs with, or else the study's own configuration.

        `cap` is a rung of the study's frontier.
        """
        settings = self.space.configure(self.space.start() if params is None else params)
        if cap and (frontier := self.settings.frontier):
            settings = TreeSettings.parse(settings.model_dump() | {AXES[frontier].cap: cap}, "the frontier")
        return Plan.of(settings, data)


def load_study(
    name: str, overrides: Mapping[str, Any], *, on_gpu: bool = False, traits: Collection[str] = ()
) -> StudyConfig:
    return resolve(read_study(name, overrides), Facts(on_gpu, traits))


def resolve(study: Study, facts: Facts) -> StudyConfig:
    """Apply the sections that the facts call for. This reads nothing, and changes nothing."""
    conditions = {
        **{trait: trait in facts.traits for kind in KINDS.values() for trait in kind.sections},
        "short_time": facts.pace < _SHORT_PACE,
        "on_gpu": facts.on_gpu,
        "capped": any(map(study.last, [*CAPS, "frontier"])),
        "with_exits": bool(study.last("max_mean_macs")) and "classes" in facts.traits,
    }
    is_taught = facts.has_teacher and study.last("teacher") not in (None, NO_TEACHER)
    layers = [
        with_sections(layer, conditions | {"taught": is_taught}, study.source) for layer in study.layers
    ]

    width_factor = next((factor for pace, factor in _WIDTH_FACTORS if facts.pace < pace), 1)
    content = merge(RECIPES[study.recipe], {"experimental": {"width_factor": width_factor}})
    for layer in layers:
        content = merge(content, layer)
        if layer.get("trials") and "time" not in layer:
            content["time"] = None
    content = merge(content, _room_for_own_modules(study, layers, content)) | {"space": study.last("space")}
    if not is_taught:
        content["teacher"] = NO_TEACHER
    settings = StudySettings.parse(content, study.source)

    ranges = with_sections(study.ranges, conditions, study.ranges_source)
    space = Space.parse(ranges, settings, _fixed_keys(layers), study.ranges_source)
    return StudyConfig(study, facts, settings, space)


def _room_for_own_modules(study: Study, layers: list[Layer], merged: Layer) -> Layer:
    """The image studies' `fast` root is several convolutions, which would crowd out a user's own modules.

    An option for one of those convolutions is no module of the user's, and changes nothing else.
    """
    users = [layer for layer, is_bundled in zip(layers, study.are_bundled, strict=True) if not is_bundled]
    own = flatten(reduce(merge, users, {}))
    is_replaced = any(
        key in own or own.get(f"{key}.name", "conv") != "conv"
        for key in ("modules.root", "modules.transformer")
    )
    if own.get("backbone") or not is_replaced:
        return {}
    kind = flatten(merged).get("data.kind")
    if kind == SIGNALS:  # Their root is the front end, which any transformer may follow.
        return {}
    is_table = kind == "table"
    changes: Layer = (
        {} if is_table else {"growth": {"root_transformers": own.get("growth.root_transformers", 1)}}
    )
    keeps_a_root = study.names_a_root or any(key.startswith("modules.root") for key in own)
    return changes if keeps_a_root else changes | {"modules": {"root": None}}


def _fixed_keys(layers: list[dict[str, Any]]) -> set[str]:
    """What is overridden, or set in a file that inherits its space, is held fixed."""
    chosen_in = max((n for n, layer in enumerate(layers) if "space" in layer), default=0)
    later = layers[min(chosen_in + 1, len(layers) - 1) :]
    return {key for layer in later for key in flatten(layer)}
