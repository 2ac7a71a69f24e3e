"""Which modules go where on a path, within the caps on its cost."""

import bisect
import math
from collections.abc import Callable
from functools import cached_property
from typing import Self

from ant_nas.common.errors import InputError
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.export.size import fixed_bytes
from ant_nas.growth.backbone import Backbone
from ant_nas.growth.caps import ByteCap
from ant_nas.growth.cascades import cascade, forecast_macs
from ant_nas.growth.settings import TreeSettings
from ant_nas.model.architecture import Architecture
from ant_nas.model.costs import MEASURES, Cost
from ant_nas.model.exits import cost_without_going_deeper
from ant_nas.model.likelihoods import Categorical, Likelihood
from ant_nas.model.modules import registry
from ant_nas.model.modules.part import Part
from ant_nas.model.modules.registry import Shape
from ant_nas.model.modules.spec import Spec
from ant_nas.model.nodes import Node
from ant_nas.model.torch_state import seeded
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring import likelihood_for

_PLANNED_TRANSFORMERS = 4
"""Under a cap, widths are chosen so that a path of this many transformers fits, if growth may go so deep."""
_MAX_UNPACKED_LEVELS = 6
_MIN_UNITS_FOR_CURVES = 33
_MIN_CHANNELS = 4
_MIN_UNITS = 16
"""Below this width, on images and on tables, a transformer is a bottleneck and a shallower path is better."""
_MIN_UNITS_ABOVE_A_PACK = 48
"""Below this, a pack's many leaves make better use of a cap than a second layer does."""


class Blueprint:
    """Plans architectures. It trains nothing, and sees no data."""

    def __init__(
        self, settings: TreeSettings, in_shape: Shape, likelihood: Likelihood, n_fixed_bytes: int = 0
    ) -> None:
        self._settings = settings
        self._in_shape = in_shape
        self._likelihood = likelihood
        self._modules = settings.modules
        backbone = Backbone.of(settings)
        self._stages = backbone.transformers(settings) if backbone else []
        self._min_width = _MIN_CHANNELS if len(in_shape) == 3 else _MIN_UNITS
        self._caps = settings.caps.tightened("macs", settings.max_mean_macs)  # only exits may pass the mean
        self._plans_exits = "exit" in settings.growth.actions and isinstance(likelihood, Categorical)
        self.byte_cap = ByteCap(settings.max_bytes, settings.precision, n_fixed_bytes)
        self._is_capped = bool(self._caps or self.byte_cap)
        self._plans_pack = self._can_pack and self.n_levels > _MAX_UNPACKED_LEVELS
        if self._plans_pack:
            self._min_width = _MIN_UNITS_ABOVE_A_PACK

    @classmethod
    def for_data(cls, settings: TreeSettings, preprocessing: Preprocessing) -> Self:
        n_fixed_bytes = fixed_bytes(preprocessing) if settings.max_bytes else 0
        return cls(settings, preprocessing.inputs.shape, likelihood_for(preprocessing), n_fixed_bytes)

    def new_tree(self, architecture: Architecture) -> Tree:
        """A freshly initialised tree, which draws from torch's generator."""
        return Tree(self._in_shape, architecture.build(self._in_shape, self._likelihood), self._likelihood)

    def check(self, origin: Tree | None = None) -> None:
        """Refuse modules that cannot take the data or go below `origin`, and caps that nothing meets."""
        root = origin.root if origin else self._build(self.root(), self._in_shape)
        actions = self._settings.growth.actions
        nodes = [root]
        for shape in {leaf.solver.in_shape for leaf in root.leaves().values()}:
            if "split" in actions:
                nodes.append(self._build(self.balanced(), shape))
            if origin and "deepen" in actions and (transformer := self._transformer(1, 1)):
                nodes.append(self._build(self._leaf(transformer), shape))
        if self.byte_cap or self._settings.precision != "float32":
            nodes.append(self._build(self.chain(), self._in_shape))
            for part in (part for node in nodes for part in node.parts):
                part.lowered(self._settings.precision)
        cap = self._settings.max_mean_macs
        if origin and cap and (least := cost_without_going_deeper(root, "macs")) > cap:
            raise InputError(
                f"grow_from: the model has a path of {least:,} multiply-accumulates with no exit on it, "
                f"which is over --max-mean-macs {cap:,}. Raise the cap, or grow a new tree."
            )
        if origin and (room := self.byte_cap.room(*root.parts)) < 0:
            raise InputError(
                f"grow_from: with these targets, the model is {-room:,} bytes over the cap. "
                "Raise --max-bytes, or grow a new tree."
            )

    def bare_leaf(self) -> Architecture:
        return Architecture(solver=self._modules.solver)

    def root(self) -> Architecture:
        """The first transformers and a solver or, failing that, a solver alone. In long steps, the chain."""
        if self.takes_long_steps:
            return self.chain()
        n_transformers, scale = self._plan
        growth = self._settings.growth
        has_one_an_edge = growth.fixed and "deepen" in growth.actions
        n_first = 1 if has_one_an_edge else growth.root_transformers
        if (n_first := min(n_transformers, n_first)) > 1:
            return self._chain(n_first, scale)
        if root := self.deepening(self._in_shape, 0, Cost(), 0, self.byte_cap.room()):
            return root
        if self._stages:
            cost = self._cost(self._leaf(self._stages[0]), self._in_shape)
            raise InputError(
                f"No model fits the cap: the first stages of the backbone have {cost}. Raise the cap, "
                "choose a smaller backbone, or raise growth.max_transformers so that fewer stages come first."
            )
        cost = self._cost(self.bare_leaf(), self._in_shape)
        if self._caps.allow(cost):
            if (room := self.byte_cap.room(*self._build(self.bare_leaf(), self._in_shape).parts)) < 0:
                raise InputError(
                    f"No model fits the cap: a solver alone, with the preprocessing and the names, is "
                    f"{-room:,} bytes over it. Raise --max-bytes."
                )
            return self.bare_leaf()
        if first := self._transformer(0, 0):
            cost = min(cost, self._cost(self._leaf(first), self._in_shape), key=self._caps.load)
        flags = " or ".join(f"--{MEASURES[name].cap.replace('_', '-')}" for name in self._caps.limits)
        flags = flags.replace("path-macs", "mean-macs") if self._settings.max_mean_macs else flags
        raise InputError(
            f"No model fits the cap: the smallest path with these modules has {cost}. Raise {flags}."
        )

    def split(
        self, shape: Shape, spent: Cost, levels: int = 1, room: float = math.inf
    ) -> Architecture | None:
        """Up to `levels` of routers, and solvers, for a leaf whose path costs `spent` before its solver.

        `room` is the most bytes that they may take.
        """
        if self._is_capped:
            one = self._build(self.balanced(), shape)
            first = spent + one.path_costs()["L"]
            levels = sum(self._caps.allow(Cost.total([first, *[one.own_cost] * n])) for n in range(levels))
            router = self.byte_cap.bytes_of(one.own_part)
            solver = self.byte_cap.bytes_of(one.leaves()["L"].solver)
            levels = sum(2**n * (router + solver) - router <= room for n in range(1, levels + 1))
        return self.balanced(levels) if levels else None

    def deepening(
        self, shape: Shape, index: int, spent: Cost, depth: int, room: float = math.inf
    ) -> Architecture | None:
        """A path's transformer `index` and a solver, as wide as planned or as still fits."""
        planned = self._transformer(index, self._plan[1])
        if planned is None:
            return None
        if not self._is_capped:
            return self._leaf(planned)

        def fits(spec: Spec, *, leaving_room: bool = True) -> bool:
            node = self._build(self._leaf(spec), shape)
            routers = self._router_room(node, depth) if leaving_room else Cost()
            return (
                self._caps.allow(spent + node.own_cost + routers)
                and self.byte_cap.bytes_of(*node.parts) <= room
            )

        if "width" not in planned.options:
            return self._leaf(planned) if fits(planned, leaving_room=index > 0) else None
        widths = range(
            min(self._min_width if index else 1, planned.options["width"]), planned.options["width"] + 1
        )
        width = _largest(widths, lambda width: fits(planned.with_options(width=width)))
        if width is None and index == 0 and fits(planned.with_options(width=1), leaving_room=False):
            width = 1
        return None if width is None else self._leaf(planned.with_options(width=width))

    def exits(
        self, shape: Shape, index: int, spent: Cost, most: int, room: float = math.inf
    ) -> Architecture | None:
        """Up to `most` of the planned transformers from `index` on, each behind an exit."""
        if not self._plans_exits:
            return None
        n_transformers, scale = self._plan
        for stop in range(min(n_transformers, index + most), index, -1):
            stages = cascade((), self._chain(stop, scale).edge[index:], self._modules.solver)
            node = self._build(stages, shape)
            costs = [spent + cost for cost in node.path_costs().values()]
            is_allowed = self._caps.allow(costs[0]) and all(map(self._settings.caps.allow, costs))
            if stages.depth and is_allowed and self.byte_cap.bytes_of(*node.parts) <= room:
                return stages
        return None

    def chain(self) -> Architecture:
        """The tree without routers that growth is expected to reach."""
        return self._chain(*self._plan)

    def expected(self) -> Architecture:
        """The chain with its exits or, in long steps, with the routers that fit below it."""
        if self._plans_exits:
            return self._with_exits(*self._plan)
        chain = self.chain()
        if not self.takes_long_steps:
            return chain
        leaf = self._build(chain, self._in_shape).leaves()[""]
        spent = Cost.total(part.cost for part in leaf.transformers)
        split = self.split(leaf.solver.in_shape, spent, self.n_levels, self.byte_cap.room(*leaf.transformers))
        return chain.grafted("", split) if split else chain

    @property
    def takes_long_steps(self) -> bool:
        """Whether the root is the whole chain, and its split as deep as the limits allow.

        This is for caps that narrow the transformers. One briefly trained narrow layer often gains nothing,
        and growth would stop with the cap half used. A leaf many routers down has too few validation rows to
        show the gain of its own split.
        """
        settings = self._settings
        is_free = not settings.growth.fixed and not self._plans_exits
        return settings.experimental.long_steps and is_free and self._plan[1] < 1

    @property
    def has_room_for_all(self) -> bool:
        """Whether the caps leave every planned transformer its full width."""
        return self._fits(self._n_planned, 1)

    @property
    def n_levels(self) -> int:
        """The depth of the largest balanced tree that growth may reach."""
        growth = self._settings.growth
        levels = min(growth.max_depth, growth.max_leaves.bit_length() - 1) if "split" in growth.actions else 0
        if self._settings.experimental.packing and not self._can_pack:
            return min(levels, _MAX_UNPACKED_LEVELS)
        return levels

    @property
    def _can_pack(self) -> bool:
        return self._settings.packs and self._modules.router.name == self._modules.solver.name == "linear"

    @property
    def _n_planned(self) -> int:
        growth = self._settings.growth
        if self._plans_exits:
            return max(1, growth.max_transformers)
        return max(growth.root_transformers, _PLANNED_TRANSFORMERS if "deepen" in growth.actions else 1)

    @cached_property
    def _plan(self) -> tuple[int, float]:
        """The most transformers that fit the caps, and the factor on all widths under which they do."""

        first = self._transformer(0, 1)
        if not self._is_capped or first is None:
            return self._n_planned, 1.0
        if self._stages:
            return _largest(range(1, self._n_planned + 1), lambda n: self._fits(n, 1)) or 1, 1.0
        full = 4 * first.options.get("width", 64)  # in quarters, since later transformers are wider
        for n_transformers in range(self._n_planned, 0, -1):
            least = min(4 * self._min_width, full) if n_transformers > 1 else 4
            if fitting := _largest(range(least, full + 1), lambda w: self._fits(n_transformers, w / full)):  # noqa: B023
                return n_transformers, fitting / full
        return 1, 1.0

    def _fits(self, n_transformers: int, scale: float) -> bool:
        if self._plans_exits:
            return self._fits_with_exits(n_transformers, scale)
        node = self._build(self._chain(n_transformers, scale), self._in_shape)
        fits_a_path = self._caps.allow(node.own_cost + self._router_room(node, 0))
        return fits_a_path and self.byte_cap.room(*node.parts) >= 0

    def _fits_with_exits(self, n_transformers: int, scale: float) -> bool:
        settings = self._settings
        node = self._build(self._with_exits(n_transformers, scale), self._in_shape)
        return (
            forecast_macs(node, settings.growth.exit_reach) <= (settings.max_mean_macs or math.inf)
            and all(map(settings.caps.allow, node.path_costs().values()))
            and self.byte_cap.room(*node.parts) >= 0
        )

    def _with_exits(self, n_transformers: int, scale: float) -> Architecture:
        edge = self._chain(n_transformers, scale).edge
        n_first = self._settings.growth.root_transformers
        return cascade(edge[:n_first], edge[n_first:], self._modules.solver)

    def _transformer(self, index: int, scale: float) -> Spec | None:
        if self._stages:
            return self._stages[index] if index < len(self._stages) else None
        modules = self._modules
        spec = self._modules.transformer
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
            if self._plans_pack and spec.name == "ramps" and spec.options["width"] < _MIN_UNITS_FOR_CURVES:
                spec = spec.with_options(size=0)
        is_due = modules.downsample_frequency and index % modules.downsample_frequency == 0
        return spec.with_options(downsample=True) if is_due else spec

    def _chain(self, n_transformers: int, scale: float) -> Architecture:
        return self._leaf(*filter(None, (self._transformer(index, scale) for index in range(n_transformers))))

    def balanced(self, levels: int = 1) -> Architecture:
        """Routers and solvers, whatever the caps."""
        child = self.balanced(levels - 1) if levels > 1 else self.bare_leaf()
        return Architecture(router=self._modules.router, left=child, right=child)

    def _leaf(self, *edge: Spec) -> Architecture:
        return Architecture(edge=edge, solver=self._modules.solver)

    def _router_room(self, leaf: Node, depth: int) -> Cost:
        """What to keep free for splitting `leaf`, which has `depth` routers above it."""
        n_routers = self.n_levels - depth
        if n_routers <= 0 or not leaf.transformers:
            return Cost()
        with seeded(0):
            router = Part("router", self._modules.router, leaf.transformers[-1].out_shape).cost
        affordable = int(self._settings.experimental.router_share / max(self._caps.load(router), 1e-12))
        return Cost.total([router] * min(n_routers, affordable))

    def _build(self, architecture: Architecture, shape: Shape) -> Node:
        with seeded(0):
            return architecture.build(shape, self._likelihood)

    def _cost(self, architecture: Architecture, shape: Shape) -> Cost:
        """The cost of a path through a subtree whose paths are all alike."""
        return next(iter(self._build(architecture, shape).path_costs().values()))


def _largest(values: range, is_fine: Callable[[int], bool]) -> int | None:
    """The last value that is fine, given that all before it are too."""
    n_fine = bisect.bisect_left(values, True, key=lambda value: not is_fine(value))
    return values[n_fine - 1] if n_fine else None
