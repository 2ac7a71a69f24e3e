"""How many transformers a path gets and how wide they are, within the caps on its cost."""

import bisect
import math
from collections.abc import Callable
from functools import cached_property

from ant_nas.growth.backbone import Backbone
from ant_nas.growth.caps import ByteCap
from ant_nas.growth.cascades import cascade, forecast_macs
from ant_nas.growth.settings import TreeSettings
from ant_nas.model.architecture import Architecture
from ant_nas.model.costs import Cost
from ant_nas.model.likelihoods import Categorical, Likelihood
from ant_nas.model.modules import registry
from ant_nas.model.modules.part import Part
from ant_nas.model.modules.registry import Shape
from ant_nas.model.modules.spec import Spec
from ant_nas.model.nodes import Node
from ant_nas.model.torch_state import seeded

_PLANNED_TRANSFORMERS = 4
"""Under a cap, widths are chosen so that a path of this many transformers fits, if growth may go so deep."""
_MAX_UNPACKED_LEVELS = 6
_MIN_UNITS_FOR_CURVES = 33
_MIN_CHANNELS = 4
_MIN_UNITS = 16
"""Below this width, on images and on tables, a transformer is a bottleneck and a shallower path is better."""
_MIN_UNITS_ABOVE_A_PACK = 48
"""Below this, a pack's many leaves make better use of a cap than a second layer does."""


class Plan:
    """The path that growth aims at. It trains nothing, and sees no data."""

    def __init__(
        self, settings: TreeSettings, in_shape: Shape, likelihood: Likelihood, n_fixed_bytes: int = 0
    ) -> None:
        self._settings = settings
        self._in_shape = in_shape
        self._likelihood = likelihood
        self._modules = settings.modules
        backbone = Backbone.of(settings)
        self.stages = backbone.transformers(settings) if backbone else []
        self.caps = settings.caps.tightened("macs", settings.max_mean_macs)  # only exits may pass the mean
        self.byte_cap = ByteCap(settings.max_bytes, settings.precision, n_fixed_bytes)
        self.is_capped = bool(self.caps or self.byte_cap)
        self.has_exits = "exit" in settings.growth.actions and isinstance(likelihood, Categorical)

    @property
    def n_transformers(self) -> int:
        return self._size[0]

    @property
    def scale(self) -> float:
        """The factor on all widths."""
        return self._size[1]

    @property
    def has_room_for_all(self) -> bool:
        """Whether the caps leave every wanted transformer its full width."""
        return self._fits(self._n_wanted, 1)

    @property
    def n_levels(self) -> int:
        """The depth of the largest balanced tree that growth may reach."""
        growth = self._settings.growth
        levels = min(growth.max_depth, growth.max_leaves.bit_length() - 1) if "split" in growth.actions else 0
        if self._settings.experimental.packing and not self._can_pack:
            return min(levels, _MAX_UNPACKED_LEVELS)
        return levels

    @property
    def min_width(self) -> int:
        if self._has_pack:
            return _MIN_UNITS_ABOVE_A_PACK
        return _MIN_CHANNELS if len(self._in_shape) == 3 else _MIN_UNITS

    def transformer(self, index: int, scale: float) -> Spec | None:
        """A path's transformer `index`, if it may have one."""
        if self.stages:
            return self.stages[index] if index < len(self.stages) else None
        modules = self._modules
        spec = modules.transformer
        if index == 0 and modules.root:
            accepted = registry.options("transformer", modules.root.name)
            shared = {key: value for key, value in (spec.options if spec else {}).items() if key in accepted}
            spec = modules.root.with_options(**(shared | modules.root.options))
        if spec is None or index >= self._settings.growth.max_transformers:
            return None
        spec = spec.completed("transformer")
        if isinstance(width := spec.options.get("width"), int) and width > 0:
            spec = spec.with_options(width=max(1, round(width * scale * modules.widen**index)))
            if scale < 1 and isinstance(dropout := spec.options.get("dropout"), float):
                # A narrow layer has no units to spare.
                spec = spec.with_options(dropout=round(dropout * scale, 3))
            if self._has_pack and spec.name == "ramps" and spec.options["width"] < _MIN_UNITS_FOR_CURVES:
                spec = spec.with_options(size=0)
        is_due = modules.downsample_frequency and index % modules.downsample_frequency == 0
        return spec.with_options(downsample=True) if is_due else spec

    def leaf(self, *edge: Spec) -> Architecture:
        return Architecture(edge=edge, solver=self._modules.solver)

    def chain(self, n_transformers: int, scale: float) -> Architecture:
        return self.leaf(*filter(None, (self.transformer(index, scale) for index in range(n_transformers))))

    def chain_with_exits(self, n_transformers: int, scale: float) -> Architecture:
        edge = self.chain(n_transformers, scale).edge
        n_first = self._settings.growth.root_transformers
        return cascade(edge[:n_first], edge[n_first:], self._modules.solver)

    def router_room(self, leaf: Node, depth: int) -> Cost:
        """What to keep free for splitting `leaf`, which has `depth` routers above it."""
        n_routers = self.n_levels - depth
        if n_routers <= 0 or not leaf.transformers:
            return Cost()
        with seeded(0):
            router = Part("router", self._modules.router, leaf.transformers[-1].out_shape).cost
        affordable = int(self._settings.experimental.router_share / max(self.caps.load(router), 1e-12))
        return Cost.total([router] * min(n_routers, affordable))

    def allows_every_path(self, node: Node, spent: Cost, room: float) -> bool:
        """By all the caps but that on the mean. `room` is the most bytes that the subtree may take."""
        are_allowed = all(self._settings.caps.allow(spent + cost) for cost in node.path_costs().values())
        return are_allowed and self.byte_cap.bytes_of(*node.parts) <= room

    def build(self, architecture: Architecture, shape: Shape | None = None) -> Node:
        """A subtree to measure, by default on the tree's own inputs."""
        with seeded(0):
            return architecture.build(shape or self._in_shape, self._likelihood)

    @property
    def _can_pack(self) -> bool:
        return self._settings.packs and self._modules.router.name == self._modules.solver.name == "linear"

    @property
    def _has_pack(self) -> bool:
        return self._can_pack and self.n_levels > _MAX_UNPACKED_LEVELS

    @property
    def _n_wanted(self) -> int:
        growth = self._settings.growth
        if self.has_exits:
            n_exits = min(growth.max_depth, growth.max_leaves - 1)
            return max(1, min(growth.max_transformers, growth.root_transformers + n_exits))
        return max(growth.root_transformers, _PLANNED_TRANSFORMERS if "deepen" in growth.actions else 1)

    @cached_property
    def _size(self) -> tuple[int, float]:
        """The most transformers that fit the caps, and the factor on all widths under which they do."""
        first = self.transformer(0, 1)
        if not self.is_capped or first is None:
            return self._n_wanted, 1.0
        if self.stages:
            return largest(range(1, self._n_wanted + 1), lambda n: self._fits(n, 1)) or 1, 1.0
        full = 4 * first.options.get("width", 64)  # in quarters, since later transformers are wider
        for n_transformers in range(self._n_wanted, 0, -1):
            least = min(4 * self.min_width, full) if n_transformers > 1 else 4
            if fitting := largest(range(least, full + 1), lambda w: self._fits(n_transformers, w / full)):  # noqa: B023
                return n_transformers, fitting / full
        return 1, 1.0

    def _fits(self, n_transformers: int, scale: float) -> bool:
        settings = self._settings
        if self.has_exits:
            node = self.build(self.chain_with_exits(n_transformers, scale))
            fits_the_mean = forecast_macs(node, settings.growth.exit_reach) <= (
                settings.max_mean_macs or math.inf
            )
            return fits_the_mean and self.allows_every_path(node, Cost(), self.byte_cap.room())
        node = self.build(self.chain(n_transformers, scale))
        fits_a_path = self.caps.allow(node.own_cost + self.router_room(node, 0))
        return fits_a_path and self.byte_cap.room(*node.parts) >= 0


def largest(values: range, is_fine: Callable[[int], bool]) -> int | None:
    """The last value that is fine, given that all before it are too."""
    n_fine = bisect.bisect_left(values, True, key=lambda value: not is_fine(value))
    return values[n_fine - 1] if n_fine else None
