"""The usual layout: a chain of transformers, with room for routers below it."""

import bisect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TypeVar

from ant_nas.common.errors import InputError
from ant_nas.growth.layouts.trunks import Trunk
from ant_nas.growth.limits import Limits
from ant_nas.growth.limits.cap import Site
from ant_nas.model.architecture import Architecture
from ant_nas.model.costs import Cost
from ant_nas.model.modules.part import Part
from ant_nas.model.modules.registry import Shape
from ant_nas.model.modules.spec import Spec
from ant_nas.model.nodes import Branch, Node
from ant_nas.model.torch_state import seeded

T = TypeVar("T")

_PLANNED_TRANSFORMERS = 4
"""Under a cap, widths are chosen so that a path of this many transformers fits, if growth may go so deep."""


class Layout:
    """Chooses the depth and the widths that fit the caps, and makes the subtrees that growth proposes."""

    def __init__(self, trunk: Trunk, n_levels: int) -> None:
        """`n_levels` is the depth of the largest balanced tree that growth may reach."""
        self.trunk = trunk
        self.n_levels = n_levels
        self.settings = trunk.settings
        self.signature = trunk.signature
        self.limits = Limits.of(self.settings, self.signature)
        self.top = Site(self.signature.shape, self.signature.input_cost)

    @property
    def has_room_for_all(self) -> bool:
        """Tell whether the caps leave every wanted transformer its full width."""
        return self._fits(self._edge(self._n_wanted, 1))

    @property
    def takes_long_steps(self) -> bool:
        """Tell whether the root is the whole chain, and its split as deep as the limits allow.

        This is for caps that narrow the transformers. One briefly trained narrow layer often gains nothing,
        and growth would stop with the cap half used. A leaf many routers down has too few validation rows to
        show the gain of its own split.
        """
        _, scale = self._depth_and_scale
        return self.settings.experimental.long_steps and not self.settings.growth.fixed and scale < 1

    def leaf(self, *edge: Spec) -> Architecture:
        return Architecture(edge=edge, solver=self.settings.modules.solver)

    def chain(self) -> Architecture:
        """Return the tree without routers that growth is expected to reach."""
        return self.leaf(*self._edge(*self._depth_and_scale))

    def balanced(self, levels: int = 1) -> Architecture:
        """Return routers and solvers, whatever the caps."""
        child = self.balanced(levels - 1) if levels > 1 else self.leaf()
        return Architecture(router=self.settings.modules.router, left=child, right=child)

    def expected(self) -> Architecture:
        """Return the chain and, in long steps, the routers that fit below it."""
        chain = self.chain()
        if not self.takes_long_steps:
            return chain
        site = self.top
        for part in self.build(chain).transformers:
            site = site.below(part)
        split = self.split(site, self.n_levels)
        return chain.grafted("", split) if split else chain

    def root(self) -> Architecture:
        """Return the first transformers and a solver or, failing that, a solver alone."""
        if self.takes_long_steps:
            return self.chain()
        growth = self.settings.growth
        n_transformers, scale = self._depth_and_scale
        has_one_an_edge = growth.fixed and "deepen" in growth.actions
        n_first = min(n_transformers, 1 if has_one_an_edge else growth.root_transformers)
        if n_first > 1 and (edge := self._edge(n_first, scale)):
            return self.leaf(*edge)
        return self.deepening(self.top) or self._solver_alone()

    def split(self, site: Site, levels: int = 1) -> Architecture | None:
        """Return as many of these levels of routers as fit, with their solvers."""
        if self.limits:
            one = subtree = self.build(self.balanced(), site.shape)
            n_fitting = 0
            while n_fitting < levels and self.limits.admits(subtree, site):
                n_fitting += 1
                # The sides share their modules, since building hundreds of them would take seconds.
                subtree = Branch([], one.own_part, subtree, subtree)
            levels = n_fitting
        return self.balanced(levels) if levels else None

    def deepening(self, site: Site) -> Architecture | None:
        """Return the next transformer and a solver, as wide as planned or as still fits."""
        _, scale = self._depth_and_scale
        planned = self._transformer(site.n_transformers, scale)
        if planned is None:
            return None
        if not self.limits:
            return self.leaf(planned)
        is_first = site.n_transformers == 0
        options = [planned]
        if widest := planned.options.get("width"):
            widths = range(1 if is_first else min(self.trunk.min_width, widest), widest + 1)
            options = [planned.with_options(width=width) for width in widths]
        if spec := largest(options, lambda spec: self._admits_with_routers(self.leaf(spec), site)):
            return self.leaf(spec)
        # The first transformer matters more than the routers' room.
        if is_first and self.limits.admits(self.build(self.leaf(options[0]), site.shape), site):
            return self.leaf(options[0])
        return None

    def exits(self, site: Site, most: int) -> Architecture | None:
        """Return up to `most` further transformers, each behind an exit, in a layout that has those."""
        return None

    def build(self, architecture: Architecture, shape: Shape | None = None) -> Node:
        """Build a subtree to measure, by default on the tree's own inputs."""
        with seeded(0):
            return architecture.build(shape or self.signature.shape, self.signature.likelihood)

    @property
    def _n_wanted(self) -> int:
        growth = self.settings.growth
        return max(growth.root_transformers, _PLANNED_TRANSFORMERS if "deepen" in growth.actions else 1)

    @cached_property
    def _depth_and_scale(self) -> tuple[int, float]:
        """Find the most transformers that fit the caps, and the factor on all widths under which they do."""
        if not self.limits or self.trunk.transformer(0, 1) is None:
            return self._n_wanted, 1.0
        for n in range(self._n_wanted, 0, -1):
            if scale := largest(self.trunk.scales(n), lambda scale: self._fits(self._edge(n, scale))):  # noqa: B023
                return n, scale
        return 1, 1.0

    def _edge(self, n_transformers: int, scale: float) -> list[Spec]:
        return [spec for index in range(n_transformers) if (spec := self._transformer(index, scale))]

    def _transformer(self, index: int, scale: float) -> Spec | None:
        spec = self.trunk.transformer(index, scale)
        return spec and _narrowed(spec, self._peak_widths.get(index))

    @cached_property
    def _peak_widths(self) -> dict[int, int]:
        """Find how wide each transformer may be under the caps that bound each module by itself.

        A cap on RAM binds where the maps are large, so the later transformers may stay as wide as planned.
        """
        peaks = self.limits.peaks
        widths: dict[int, int] = {}
        site = self.top
        for index in range(self._n_wanted if peaks else 0):
            spec = self.trunk.transformer(index, 1)
            if spec is None:
                break
            if planned := spec.options.get("width"):
                # The next one must still have room to read this one's output.
                following = self.trunk.transformer(index + 1, 1) if index + 1 < self._n_wanted else None
                edges = [
                    [_narrowed(each, width) for each in (spec, following) if each]
                    for width in range(1, planned + 1)
                ]
                fits = partial(self._is_admitted, peaks, site)
                spec, *_ = largest(edges, fits) or edges[0]
                widths[index] = spec.options["width"]
            site = site.below(self.build(self.leaf(spec), site.shape).transformers[0])
        return widths

    def _is_admitted(self, limits: Limits, site: Site, edge: Sequence[Spec]) -> bool:
        return limits.admits(self.build(self.leaf(*edge), site.shape), site)

    def _fits(self, edge: Sequence[Spec]) -> bool:
        return self._admits_with_routers(self.leaf(*edge), self.top)

    def _admits_with_routers(self, architecture: Architecture, site: Site) -> bool:
        """Transformers leave room for the routers of a balanced tree, up to `router_share` of a cap."""
        leaf = self.build(architecture, site.shape)
        if self.n_levels > site.n_routers and leaf.transformers:
            with seeded(0):
                router = Part("router", self.settings.modules.router, leaf.own_part.in_shape).cost
            affordable = self.settings.experimental.router_share / max(self.limits.share_of(router), 1e-12)
            n_routers = min(self.n_levels - site.n_routers, int(affordable))
            site = replace(site, spent=site.spent + Cost.total([router] * n_routers))
        return self.limits.admits(leaf, site)

    def _solver_alone(self) -> Architecture:
        """This is the last resort for a root. If it will not do, say which cap to raise."""
        smallest = [] if self.trunk.is_required else [self.leaf()]
        smallest += [self.leaf(first) for first in self._edge(1, scale=0)]
        nodes = [self.build(each) for each in smallest]
        excesses = {node: excess for node in nodes if (excess := self.limits.excess(node, self.top))}
        if nodes[0] not in excesses:
            return smallest[0]
        node, least = min(excesses.items(), key=lambda each: each[1].ratio)
        raise InputError(
            f"No model fits the cap: the smallest {least.cap.subject} with these modules has {least}."
            f"{least.cap.explain(node, self.top)} Raise {least.cap.flag}{self.trunk.remedy}."
        )


def _narrowed(spec: Spec, most: int | None) -> Spec:
    width = spec.options.get("width")
    return spec.with_options(width=most) if most and width and width > most else spec


def largest(values: Sequence[T], is_fine: Callable[[T], bool]) -> T | None:
    """Return the last value that is fine, given that all before it are too."""
    n_fine = bisect.bisect_left(values, True, key=lambda value: not is_fine(value))
    return values[n_fine - 1] if n_fine else None
