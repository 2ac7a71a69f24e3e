"""The settings that one tree really runs with. Nothing changes a setting after this."""

from dataclasses import dataclass
from typing import Any, Self

from ant_nas.data.dataset import Dataset
from ant_nas.data.signals.encoding import SignalEncoding
from ant_nas.growth.layouts.backbone import Backbone, BackboneTrunk
from ant_nas.growth.layouts.cascade import CascadeLayout
from ant_nas.growth.layouts.chain import Layout
from ant_nas.growth.layouts.readable import ReadableLayout
from ant_nas.growth.layouts.signals import SignalTrunk
from ant_nas.growth.layouts.trunks import PackTrunk, Trunk
from ant_nas.growth.settings import MODULE_ROLES, TreeSettings
from ant_nas.model.likelihoods import Categorical
from ant_nas.model.modules import registry
from ant_nas.model.modules.spec import Spec
from ant_nas.model.tree import Tree
from ant_nas.predictor.signature import Signature

_MAX_UNPACKED_LEVELS = 6
"""Node by node, a tree of more than 64 leaves spends its time in Python."""


@dataclass(frozen=True)
class Plan:
    settings: TreeSettings
    layout: Layout
    is_taught: bool

    @classmethod
    def of(cls, settings: TreeSettings, data: Dataset) -> Self:
        is_taught = bool(data.synthetic)
        settings = _with_less_regularisation(settings) if is_taught else settings
        return cls(settings, choose_layout(settings, Signature.of(data.preprocessing)), is_taught)

    def summary(self, tree: Tree | None = None) -> dict[str, Any]:
        """Return the settings that have an effect. The transformers are planned, or else those of `tree`."""
        settings = self.settings
        edge = self.layout.chain().edge if tree is None else _longest_edge(tree)
        summary: dict[str, Any] = {
            "teacher": settings.teacher,
            "transformers": ", ".join(_described(spec, "transformer") for spec in edge),
            "router": _described(settings.modules.router, "router"),
            "solver": _described(settings.modules.solver, "solver"),
        }
        limits = {"max_depth", "max_leaves", "max_transformers", "root_transformers", "exit_reach"}
        sections = settings.model_dump(include={"training": True, "augment": True, "growth": limits})
        summary |= {f"{name}.{key}": value for name in sections for key, value in sections[name].items()}
        if settings.is_readable:
            return {key: value for key, value in summary.items() if self._shapes_readable_tree(key)}
        has_effect = {
            "training.term_penalty": False,
            "training.tune": False,
            "router": "split" in settings.growth.actions,
            "training.synthetic_share": self.is_taught,
            "training.sparsity": any(spec.name == "ramps" or spec.options.get("lookup") for spec in edge),
            "growth.exit_reach": isinstance(self.layout, CascadeLayout),
            **{key: bool(summary[key]) for key in summary if key.startswith(("augment.", "training.low_"))},
        }
        return {key: value for key, value in summary.items() if has_effect.get(key, True)}

    def _shapes_readable_tree(self, key: str) -> bool:
        if key == "training.synthetic_share":
            return self.is_taught
        return key in ("teacher", "training.term_penalty", "growth.max_depth", "growth.max_leaves")


def choose_layout(settings: TreeSettings, signature: Signature) -> Layout:
    if settings.is_readable:
        return ReadableLayout(Trunk(settings, signature))
    growth = settings.growth
    modules = settings.modules
    n_levels = min(growth.max_depth, growth.max_leaves.bit_length() - 1) if "split" in growth.actions else 0
    can_pack = settings.packs and modules.router.name == modules.solver.name == "linear"
    if settings.experimental.packing and not can_pack:
        n_levels = min(n_levels, _MAX_UNPACKED_LEVELS)

    trunk = Trunk(settings, signature)
    if backbone := Backbone.of(settings):
        trunk = BackboneTrunk(settings, signature, backbone)
    elif signature.preprocessing and isinstance(encoding := signature.preprocessing.inputs, SignalEncoding):
        trunk = SignalTrunk(settings, signature, encoding.windowing)
    elif can_pack and n_levels > _MAX_UNPACKED_LEVELS:
        trunk = PackTrunk(settings, signature)

    has_exits = "exit" in growth.actions and isinstance(signature.likelihood, Categorical)
    return CascadeLayout(trunk, n_levels) if has_exits else Layout(trunk, n_levels)


def _with_less_regularisation(settings: TreeSettings) -> TreeSettings:
    """Synthetic rows do the work of the regularisers, which fade as their share of a batch grows."""
    factor = (1 - settings.training.synthetic_share) ** 2
    faded = {key: factor * getattr(settings.training, key) for key in ("weight_decay", "label_smoothing")}
    specs = {
        key: spec.with_options(dropout=round(factor * spec.options["dropout"], 4))
        for key in MODULE_ROLES
        if (spec := getattr(settings.modules, key)) and isinstance(spec.options.get("dropout"), float)
    }
    training = settings.training.model_copy(update=faded)
    return settings.model_copy(
        update={"training": training, "modules": settings.modules.model_copy(update=specs)}
    )


def _longest_edge(tree: Tree) -> list[Spec]:
    paths = ([*tree.branches_above(path), leaf] for path, leaf in tree.leaves().items())
    return max(([part.spec for node in nodes for part in node.transformers] for nodes in paths), key=len)


def _described(spec: Spec, role: registry.Role) -> str:
    """Write a module as a call, such as "dense(width=6)", with its width and what is not a default."""
    defaults = registry.options(role, spec.name)
    options = dict(spec.completed(role).options)
    if options.get("lookup"):
        options["lookup"] = True  # The layout is the table's, and as long as the table is wide.
    shown = [
        f"{key}={value}" for key, value in options.items() if key == "width" or value != defaults.get(key)
    ]
    return f"{spec.name}({', '.join(shown)})" if shown else spec.name
