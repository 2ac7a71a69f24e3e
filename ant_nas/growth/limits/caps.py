"""The built-in caps."""

from collections.abc import Iterator
from functools import cached_property

from pydantic import ByteSize

from ant_nas.data.signals.encoding import SignalEncoding
from ant_nas.export.c.layers import FLOAT_BYTES
from ant_nas.export.c.streams import Stream
from ant_nas.export.c.workspace import Workspace
from ant_nas.export.size import PartSize, fixed_bytes, front_end_kernel, input_stack_bytes, part_size
from ant_nas.growth.limits.cap import Cap, Site
from ant_nas.model.costs import MEASURES, Cost
from ant_nas.model.exits import cost_without_going_deeper
from ant_nas.model.lowered.program import Kernel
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
        parts, own_sizes = zip(*self._sizes(subtree, site), strict=True)
        stream = self._stream(parts[0])
        sizes = [self._input_under(stream) if stream else self._input, *own_sizes]
        # The stack is one for all too, and a module elsewhere may need more of it.
        stacks = [part_size(part, self.precision).stack for part in site.others]
        workspaces = [size.workspace for size in sizes]
        stack = max([*stacks, *(size.stack for size in sizes)])
        n_outputs = self.signature.likelihood.n_outputs
        kept = stream.n_bytes(n_outputs) if stream else 0
        return max(workspaces) + FLOAT_BYTES * n_outputs + stack + kept

    def explain(self, subtree: Node, site: Site) -> str:
        part, size = max(self._sizes(subtree, site), key=lambda each: each[1].workspace)
        shape = " × ".join(map(str, part.in_shape))
        stack = max(size.stack, self._input.stack)
        remedy = " --precision int8 would keep values in a byte each." if self.precision == "float32" else ""
        if stream := self._stream(next(self._sizes(subtree, site))[0]):
            remedy = f" A stream keeps {stream.n_bytes(self.signature.likelihood.n_outputs):,} more.{remedy}"
        return (
            f" The {part.role} {part.spec.name!r} needs {size.workspace:,} for its input of {shape} values "
            f"and what it computes, and the stack may take {stack}.{remedy}"
        )

    def _stream(self, first: Part) -> Stream | None:
        """What a stream keeps depends on the tree's first part."""
        encoding = self.signature.preprocessing and self.signature.preprocessing.inputs
        if not isinstance(encoding, SignalEncoding):
            return None
        return Stream.of(encoding, [Kernel.as_planned(first, "float32", takes_int8=False)])

    @cached_property
    def _input(self) -> PartSize:
        return self._input_under(None)

    def _input_under(self, stream: Stream | None) -> PartSize:
        preprocessing = self.signature.preprocessing
        if preprocessing is None:
            return PartSize(0, {}, 0, 0, gives_int8=False)
        kernels = [] if _takes_int8(self) else [front_end_kernel(preprocessing, stream)]
        workspace = Workspace.of(kernels).n_bytes(n_outputs=0)
        return PartSize(0, {}, workspace, input_stack_bytes(preprocessing), _takes_int8(self))

    def _sizes(self, subtree: Node, site: Site) -> Iterator[tuple[Part, PartSize]]:
        """Go down from the root, since a module's input is int8 or not by what is above it."""
        is_int8: dict[str, bool] = {}
        for path, node in subtree.walk():
            takes_int8 = is_int8[path[:-1]] if path else self._input.gives_int8
            for part in [*([] if path else site.transformers), *node.transformers]:
                size = part_size(part, self.precision, takes_int8)
                yield part, size
                takes_int8 = size.gives_int8
            is_int8[path] = takes_int8
            yield node.own_part, part_size(node.own_part, self.precision, takes_int8)


def _takes_int8(cap: Cap) -> bool:
    return cap.precision == "int8" and cap.signature.takes_bytes
