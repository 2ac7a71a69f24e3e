"""The subtrees that growth may propose, within the caps on a tree's cost."""

import math
from typing import Self

from ant_nas.common.errors import InputError
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.export.size import fixed_bytes
from ant_nas.growth.cascades import cascade
from ant_nas.growth.plan import Plan, largest
from ant_nas.growth.settings import TreeSettings
from ant_nas.model.architecture import Architecture
from ant_nas.model.costs import MEASURES, Cost
from ant_nas.model.likelihoods import Likelihood
from ant_nas.model.modules.registry import Shape
from ant_nas.model.modules.spec import Spec
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring import likelihood_for
from ant_nas.predictor.signature import Signature


class Blueprint:
    """Turns a `Plan` into architectures, for the root and for each action."""

    def __init__(
        self, settings: TreeSettings, in_shape: Shape, likelihood: Likelihood, n_fixed_bytes: int = 0
    ) -> None:
        self.settings = settings
        self.plan = Plan(settings, in_shape, likelihood, n_fixed_bytes)
        self.byte_cap = self.plan.byte_cap
        self._in_shape = in_shape
        self._likelihood = likelihood

    @classmethod
    def for_data(cls, settings: TreeSettings, preprocessing: Preprocessing) -> Self:
        n_fixed_bytes = fixed_bytes(preprocessing) if settings.max_bytes else 0
        return cls(
            settings, preprocessing.inputs.front_end().out_shape, likelihood_for(preprocessing), n_fixed_bytes
        )

    def new_tree(self, architecture: Architecture) -> Tree:
        return Signature(self._in_shape, self._likelihood).new_tree(architecture)

    def bare_leaf(self) -> Architecture:
        return self.plan.leaf()

    def root(self) -> Architecture:
        """The first transformers and a solver or, failing that, a solver alone. In long steps, the chain."""
        if self.takes_long_steps:
            return self.chain()
        plan = self.plan
        growth = self.settings.growth
        has_one_an_edge = growth.fixed and "deepen" in growth.actions
        n_first = min(plan.n_transformers, 1 if has_one_an_edge else growth.root_transformers)
        if n_first > 1 and (chain := plan.chain(n_first, plan.scale)).edge:
            return chain
        return self.deepening(self._in_shape, 0, Cost(), 0, self.byte_cap.room()) or self._solver_alone()

    def split(
        self, shape: Shape, spent: Cost, levels: int = 1, room: float = math.inf
    ) -> Architecture | None:
        """Up to `levels` of routers, and solvers, for a leaf whose path costs `spent` before its solver.

        `room` is the most bytes that they may take.
        """
        if self.plan.is_capped:
            one = self.plan.build(self.balanced(), shape)
            first = spent + one.path_costs()["L"]
            levels = sum(
                self.plan.caps.allow(Cost.total([first, *[one.own_cost] * n])) for n in range(levels)
            )
            router = self.byte_cap.bytes_of(one.own_part)
            solver = self.byte_cap.bytes_of(one.leaves()["L"].solver)
            levels = sum(2**n * (router + solver) - router <= room for n in range(1, levels + 1))
        return self.balanced(levels) if levels else None

    def deepening(
        self, shape: Shape, index: int, spent: Cost, depth: int, room: float = math.inf
    ) -> Architecture | None:
        """A path's transformer `index` and a solver, as wide as planned or as still fits."""
        plan = self.plan
        planned = plan.transformer(index, plan.scale)
        if planned is None:
            return None
        if not plan.is_capped:
            return plan.leaf(planned)

        def fits(spec: Spec, *, leaving_room: bool = True) -> bool:
            node = plan.build(plan.leaf(spec), shape)
            routers = plan.router_room(node, depth) if leaving_room else Cost()
            fits_a_path = plan.caps.allow(spent + node.own_cost + routers)
            return fits_a_path and self.byte_cap.bytes_of(*node.parts) <= room

        if "width" not in planned.options:
            return plan.leaf(planned) if fits(planned, leaving_room=index > 0) else None
        widest = planned.options["width"]
        widths = range(min(plan.min_width if index else 1, widest), widest + 1)
        width = largest(widths, lambda width: fits(planned.with_options(width=width)))
        if width is None and index == 0 and fits(planned.with_options(width=1), leaving_room=False):
            width = 1
        return None if width is None else plan.leaf(planned.with_options(width=width))

    def exits(
        self, shape: Shape, index: int, spent: Cost, most: int, room: float = math.inf
    ) -> Architecture | None:
        """Up to `most` of the planned transformers from `index` on, each behind an exit."""
        plan = self.plan
        if not plan.has_exits:
            return None
        for stop in range(min(plan.n_transformers, index + most), index, -1):
            stages = cascade((), plan.chain(stop, plan.scale).edge[index:], self.settings.modules.solver)
            node = plan.build(stages, shape)
            first_exit = spent + next(iter(node.path_costs().values()))
            if stages.depth and plan.caps.allow(first_exit) and plan.allows_every_path(node, spent, room):
                return stages
        return None

    def balanced(self, levels: int = 1) -> Architecture:
        """Routers and solvers, whatever the caps."""
        child = self.balanced(levels - 1) if levels > 1 else self.bare_leaf()
        return Architecture(router=self.settings.modules.router, left=child, right=child)

    def chain(self) -> Architecture:
        """The tree without routers that growth is expected to reach."""
        return self.plan.chain(self.plan.n_transformers, self.plan.scale)

    def expected(self) -> Architecture:
        """The chain with its exits or, in long steps, with the routers that fit below it."""
        plan = self.plan
        if plan.has_exits:
            return plan.chain_with_exits(plan.n_transformers, plan.scale)
        chain = self.chain()
        if not self.takes_long_steps:
            return chain
        leaf = plan.build(chain).leaves()[""]
        spent = Cost.total(part.cost for part in leaf.transformers)
        split = self.split(leaf.solver.in_shape, spent, plan.n_levels, self.byte_cap.room(*leaf.transformers))
        return chain.grafted("", split) if split else chain

    @property
    def takes_long_steps(self) -> bool:
        """Whether the root is the whole chain, and its split as deep as the limits allow.

        This is for caps that narrow the transformers. One briefly trained narrow layer often gains nothing,
        and growth would stop with the cap half used. A leaf many routers down has too few validation rows to
        show the gain of its own split.
        """
        is_free = not self.settings.growth.fixed and not self.plan.has_exits
        return self.settings.experimental.long_steps and is_free and self.plan.scale < 1

    def _solver_alone(self) -> Architecture:
        """The last resort for a root. If it will not do, say which cap to raise."""
        plan = self.plan
        if plan.stages:
            cost = plan.build(plan.leaf(plan.stages[0])).own_cost
            raise InputError(
                f"No model fits the cap: the first stages of the backbone have {cost}. Raise the cap, "
                "choose a smaller backbone, or raise growth.max_transformers so that fewer stages come first."
            )
        solver = plan.build(self.bare_leaf())
        cost = solver.own_cost
        if not plan.caps.allow(cost):
            if first := plan.transformer(0, 0):
                cost = min(cost, plan.build(plan.leaf(first)).own_cost, key=plan.caps.load)
            flags = " and ".join(_exceeded_flags(cost, self.settings))
            raise InputError(
                f"No model fits the cap: the smallest path with these modules has {cost}. Raise {flags}."
            )
        if (room := self.byte_cap.room(*solver.parts)) < 0:
            raise InputError(
                f"No model fits the cap: a solver alone, with the preprocessing and the names, is "
                f"{-room:,} bytes over it. Raise --max-bytes."
            )
        return self.bare_leaf()


def _exceeded_flags(cost: Cost, settings: TreeSettings) -> list[str]:
    """If the path exceeds no cap, then it is the bytes that it does not fit."""
    keys = [MEASURES[name].cap for name, limit in settings.caps.limits.items() if cost[name] > limit]
    if cost["macs"] > (settings.max_mean_macs or math.inf):
        keys.append("max_mean_macs")
    return [f"--{key.replace('_', '-')}" for key in keys or ["max_bytes"]]
