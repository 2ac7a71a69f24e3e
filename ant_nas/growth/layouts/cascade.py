"""The layout of a chain with exits, whose later stages only the hard inputs pay for."""

import math
from collections.abc import Sequence

from ant_nas.growth.layouts.chain import Layout
from ant_nas.growth.limits.cap import Site
from ant_nas.model.architecture import Architecture
from ant_nas.model.modules.routers import MARGIN
from ant_nas.model.modules.spec import Spec
from ant_nas.model.nodes import Node


class CascadeLayout(Layout):
    takes_long_steps = False

    def expected(self) -> Architecture:
        return self._whole(self.chain().edge)

    def exits(self, site: Site, most: int) -> Architecture | None:
        stages = self.chain().edge[site.n_transformers :][: max(0, most)]
        for n_stages in range(len(stages), 0, -1):
            cascade = self._cascade((), stages[:n_stages])
            if self.limits.admits(self.build(cascade, site.shape), site):
                return cascade
        return None

    def root(self) -> Architecture:
        return super().root() if self._n_exits else self.chain()

    @property
    def _n_exits(self) -> int:
        growth = self.settings.growth
        return min(growth.max_depth, growth.max_leaves - 1)

    @property
    def _n_first(self) -> int:
        """Count the transformers before the first exit. A tree that may have no exit is one whole chain."""
        growth = self.settings.growth
        return growth.root_transformers if self._n_exits else growth.max_transformers

    @property
    def _n_wanted(self) -> int:
        return max(1, min(self.settings.growth.max_transformers, self._n_first + self._n_exits))

    def _fits(self, edge: Sequence[Spec]) -> bool:
        cascade = self.build(self._whole(edge))
        mean = self.top.spent["macs"] + forecast_macs(cascade, self.settings.growth.exit_reach)
        return mean <= (self.settings.max_mean_macs or math.inf) and self.limits.admits(cascade, self.top)

    def _whole(self, edge: Sequence[Spec]) -> Architecture:
        return self._cascade(edge[: self._n_first], edge[self._n_first :])

    def _cascade(self, first: Sequence[Spec], later: Sequence[Spec]) -> Architecture:
        """Put the `first` transformers on the edge, and each `later` one behind an exit."""
        if not later:
            return self.leaf(*first)
        solver = self.settings.modules.solver.completed("solver")
        return Architecture(
            edge=tuple(first),
            router=Spec(name=MARGIN).with_options(solver=solver.model_dump()),
            left=self.leaf(),
            right=self._cascade(later[:1], later[1:]),
        )


def forecast_macs(node: Node, reach: float) -> float:
    """Predict a cascade's mean multiply-accumulates, if each exit passes on the share `reach`."""
    mean = 0.0
    for path, cost in node.path_costs().items():
        arriving = reach ** path.count("R")
        staying = 1 - reach if path.endswith("L") else 1
        mean += arriving * staying * cost["macs"]
    return mean
