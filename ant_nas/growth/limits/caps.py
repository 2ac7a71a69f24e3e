"""The built-in caps."""

from functools import cached_property

from pydantic import ByteSize

from ant_nas.export.size import fixed_bytes, part_bytes
from ant_nas.growth.limits.cap import Cap, Site
from ant_nas.model.costs import MEASURES, Cost
from ant_nas.model.exits import cost_without_going_deeper
from ant_nas.model.nodes import Node


class PathCap(Cap):
    """Bounds one of the `MEASURES` on every path."""

    @cached_property
    def measure(self) -> str:
        return next(name for name, measure in MEASURES.items() if measure.cap == self.key)

    @property
    def noun(self) -> str:
        return MEASURES[self.measure].noun

    def usage(self, subtree: Node, site: Site) -> int:
        return max((site.spent + cost)[self.measure] for cost in subtree.path_costs().values())

    def share_of(self, cost: Cost) -> float:
        return cost[self.measure] / self.limit


class MeanCap(PathCap):
    """Only a path behind an exit may cost more than the mean. The exits' threshold then keeps the mean."""

    measure = "macs"
    noun = "multiply-accumulates that no exit saves"

    def usage(self, subtree: Node, site: Site) -> int:
        return site.spent[self.measure] + cost_without_going_deeper(subtree, self.measure)


class ByteCap(Cap):
    """Unlike a path's costs, bytes are shared: what one leaf takes is not there for the others."""

    value_type = ByteSize
    subject = "model"
    noun = "bytes"

    @cached_property
    def _fixed(self) -> int:
        return fixed_bytes(self.signature.preprocessing) if self.signature.preprocessing else 0

    def usage(self, subtree: Node, site: Site) -> int:
        return self._fixed + sum(part_bytes(part, self.precision) for part in [*site.others, *subtree.parts])
