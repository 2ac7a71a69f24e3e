"""What a C file runs: a front end, perhaps a stream, and the trees' `Program`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from ant_nas.data.preprocessing import Preprocessing
from ant_nas.export.c.inputs import CInput, c_input
from ant_nas.export.c.layers import Layer, layers_of
from ant_nas.export.c.streams import Stream
from ant_nas.export.c.workspace import Workspace
from ant_nas.model.lowered.program import Kernel, Program
from ant_nas.model.tree import Tree


@dataclass(frozen=True)
class CProgram:
    """The writer and the count of bytes both read it, so that what is counted is what is written."""

    preprocessing: Preprocessing
    input: CInput
    stream: Stream | None
    whole: Program
    """The trees, with any frames that the stream computes for them."""
    n_outputs: int

    @classmethod
    def of(cls, trees: Sequence[Tree], preprocessing: Preprocessing) -> Self:
        program = Program.of(trees)
        taken = c_input(preprocessing.inputs)
        stream = Stream.of_program(taken.windowing, program) if taken.windowing else None
        return cls(preprocessing, taken, stream, program, trees[0].likelihood.n_outputs)

    @cached_property
    def after_stream(self) -> Program:
        return self.stream.rest_of(self.whole) if self.stream else self.whole

    @cached_property
    def front_end(self) -> Kernel:
        return front_end_kernel(self.preprocessing, self.stream)

    @property
    def has_front_end(self) -> bool:
        """Trees that take pixels as int8 look the front end's result up, and do not run it."""
        return None in self.whole.input_exponents

    @cached_property
    def kernels(self) -> list[Kernel]:
        first = [self.front_end] if self.has_front_end else []
        return [*first, *self.after_stream.kernels]

    @cached_property
    def layers(self) -> list[Layer]:
        return [layer for kernel in self.kernels for layer in layers_of(kernel)]

    @cached_property
    def workspace(self) -> Workspace:
        return Workspace.of(self.kernels)


def front_end_kernel(preprocessing: Preprocessing, stream: Stream | None) -> Kernel:
    kernel = Kernel.of_front_end(preprocessing.inputs.front_end())
    return stream.front_end(kernel) if stream else kernel
