"""The built-in caps."""

from collections.abc import Iterator
from functools import cached_property

from pydantic import ByteSize

from ant_nas.export.c.layers import FLOAT_BYTES
from ant_nas.export.size import InputSize, InputSizes, PartSize, fixed_bytes, part_size
from ant_nas.growth.limits.cap import Cap, Site
from ant_nas.model.costs import MEASURES, Cost
from ant_nas.model.exits import cost_without_going_deeper
from ant_nas.model.modules.part import Part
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
        preprocessing = self.signature.preprocessing
        return fixed_bytes(preprocessing, has_levels=_takes_int8(self)) if preprocessing else 0

    def usage(self, subtree: Node, site: Site) -> int:
        sizes = [part_size(part, self.precision) for part in [*site.others, *subtree.parts]]
        shared = {name: n_bytes for size in sizes for name, n_bytes in size.shared.items()}
        return self._fixed + sum(size.constants for size in sizes) + sum(shared.values())


class RamCap(Cap):
    """All steps share one workspace, so a tree needs as much as its costliest module."""

    value_type = ByteSize
    subject = "model"
    noun = "bytes of RAM"
    is_peak = True

    def usage(self, subtree: Node, site: Site) -> int:
        parts, sizes = zip(*self._sizes(subtree, site), strict=True)
        taking = self._input_size(parts[0])
        workspace = max(taking.workspace, *(size.workspace for size in sizes))
        # The stack is one for all too, and a module elsewhere may need more of it.
        elsewhere = [part_size(part, self.precision) for part in site.others]
        stack = max(taking.stack, *(size.stack for size in [*sizes, *elsewhere]))
        return workspace + FLOAT_BYTES * self.signature.likelihood.n_outputs + stack + taking.stream

    def explain(self, subtree: Node, site: Site) -> str:
        sizes = list(self._sizes(subtree, site))
        first, _ = sizes[0]
        taking = self._input_size(first)
        part, size = max(sizes, key=lambda each: each[1].workspace)
        shape = " × ".join(map(str, part.in_shape))
        stack = max(size.stack, taking.stack)
        remedy = " --precision int8 would keep values in a byte each." if self.precision == "float32" else ""
        if taking.stream:
            remedy = f" A stream keeps {taking.stream:,} more.{remedy}"
        return (
            f" The {part.role} {part.spec.name!r} needs {size.workspace:,} for its input of {shape} values "
            f"and what it computes, and the stack may take {stack}.{remedy}"
        )

    def _input_size(self, first: Part) -> InputSize:
        return self._input_sizes.before(first) if self._input_sizes else InputSize()

    @cached_property
    def _input_sizes(self) -> InputSizes | None:
        signature = self.signature
        if signature.preprocessing is None:
            return None
        n_outputs = signature.likelihood.n_outputs
        return InputSizes(signature.preprocessing, n_outputs, takes_int8=_takes_int8(self))

    def _sizes(self, subtree: Node, site: Site) -> Iterator[tuple[Part, PartSize]]:
        """Go down from the root, since a module's input is int8 or not by what is above it."""
        is_int8: dict[str, bool] = {}
        for path, node in subtree.walk():
            takes_int8 = is_int8[path[:-1]] if path else _takes_int8(self)
            for part in [*([] if path else site.transformers), *node.transformers]:
                size = part_size(part, self.precision, takes_int8)
                yield part, size
                takes_int8 = size.gives_int8
            is_int8[path] = takes_int8
            yield node.own_part, part_size(node.own_part, self.precision, takes_int8)


def _takes_int8(cap: Cap) -> bool:
    return cap.precision == "int8" and cap.signature.takes_bytes
