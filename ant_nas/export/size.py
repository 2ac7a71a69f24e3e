"""What a model's C export needs on a chip. Each part's needs are known alone, so growth can keep to a cap."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.signals.encoding import SignalEncoding
from ant_nas.export.c.constants import (
    Arrays,
    kernel_arrays,
    names,
    pixel_levels,
    preprocessing_arrays,
    shared_arrays,
    tree_arrays,
)
from ant_nas.export.c.inputs import c_input
from ant_nas.export.c.instructions import n_instructions
from ant_nas.export.c.layers import FLOAT_BYTES, layers_of
from ant_nas.export.c.streams import Stream, after_frames
from ant_nas.export.c.workspace import Workspace
from ant_nas.model.lowered.fixed_point import gives_int8
from ant_nas.model.lowered.operations import Waves
from ant_nas.model.lowered.program import Kernel, Program
from ant_nas.model.modules.part import Part
from ant_nas.model.quantisation import Precision
from ant_nas.model.tree import Tree

_LITERAL_BYTES = 1024
"""Kept free in each tree for the numbers in the code and for alignment, which depend on the compiler."""
_N_THRESHOLDS_AS_LITERALS = 32
"""So many thresholds fit in that room. More are counted, since growth cannot know that there will be none."""
_POINTER_BYTES = 8
_STACK_BYTES = 512
"""Under QEMU no model of a table or of images took over 400 on a Cortex-M, at -O2 or at -Os."""
_SIGNAL_STACK_BYTES = 128
"""A stream and a front end's spectra add calls, with which the most was 480."""
_TRIGONOMETRY_STACK_BYTES = 512
"""newlib takes so much more to reduce a large angle."""


class PartSize(NamedTuple):
    """What one transformer, router or solver will need, once it is trained."""

    constants: int
    shared: dict[str, int]
    """The bytes of each array that it has in common with other parts."""
    workspace: int
    stack: int
    gives_int8: bool


_part_sizes: dict[tuple[Hashable, Precision, bool], PartSize] = {}


@dataclass(frozen=True)
class Size:
    constants: int
    """What goes into flash, besides the code."""
    workspace: int
    stack: int
    instructions: int
    """An estimate for the costliest path, on a Cortex-M4."""
    stream: int = 0
    """What a live signal keeps between its answers."""

    @classmethod
    def of(cls, trees: Sequence[Tree], preprocessing: Preprocessing) -> Self:
        program = Program.of(trees)
        n_outputs = trees[0].likelihood.n_outputs
        has_levels = any(exponent is not None for exponent in program.input_exponents)
        own = sum(_total(kernel_arrays(kernel)) for kernel in program.kernels)
        kernels = kernels_of(program, preprocessing)
        own += _total(shared_arrays([layer for kernel in kernels for layer in layers_of(kernel)]))
        stream = Stream.of_program(preprocessing.inputs, program)
        return cls(
            constants=own + fixed_bytes(preprocessing, len(trees), has_levels=has_levels),
            workspace=Workspace.of(kernels).n_bytes(n_outputs),
            stack=max(_stack_bytes(kernels), input_stack_bytes(preprocessing)),
            instructions=n_instructions(program, preprocessing, n_outputs),
            stream=stream.n_bytes(n_outputs) if stream else 0,
        )

    @property
    def working(self) -> int:
        """All the RAM that a prediction takes, besides the caller's input and output."""
        return self.workspace + self.stack + self.stream


def kernels_of(program: Program, preprocessing: Preprocessing) -> list[Kernel]:
    """Return all that a C file runs. Trees that take pixels as int8 look the front end's result up."""
    has_front_end = None in program.input_exponents
    stream = Stream.of_program(preprocessing.inputs, program)
    program = stream.rest_of(program) if stream else program
    return [*[front_end_kernel(preprocessing, stream)] * has_front_end, *program.kernels]


def front_end_kernel(preprocessing: Preprocessing, stream: Stream | None) -> Kernel:
    kernel = Kernel.of_front_end(preprocessing.inputs.front_end())
    return stream.front_end(kernel) if stream else kernel


def fixed_bytes(preprocessing: Preprocessing, n_trees: int = 1, *, has_levels: bool = False) -> int:
    """What a model holds besides its parts: the preprocessing, the names, and each tree's calibration."""
    texts = [text for group in names(preprocessing).values() for text in group]
    arrays = preprocessing_arrays(preprocessing) | tree_arrays([0] * n_trees, [1] * n_trees)
    if has_levels:
        arrays["levels"] = pixel_levels(preprocessing, [0] * n_trees)
    thresholds = FLOAT_BYTES * max(0, len(names(preprocessing)["labels"]) - _N_THRESHOLDS_AS_LITERALS)
    return _total(arrays) + sum(map(_text_bytes, texts)) + thresholds + n_trees * _LITERAL_BYTES


def input_stack_bytes(preprocessing: Preprocessing) -> int:
    if isinstance(preprocessing.inputs, SignalEncoding):
        return _STACK_BYTES + _SIGNAL_STACK_BYTES
    return _STACK_BYTES + _TRIGONOMETRY_STACK_BYTES * bool(c_input(preprocessing.inputs).n_angles)


def part_size(part: Part, precision: Precision, takes_int8: bool = False) -> PartSize:
    """Its constants are the same whether or not it `takes_int8`."""
    if (key := (part.kind, precision, takes_int8)) not in _part_sizes:
        kernel = Kernel.as_planned(part, precision, takes_int8)
        _part_sizes[key] = PartSize(
            constants=_total(kernel_arrays(kernel)),
            shared={name: array.nbytes for name, array in shared_arrays(layers_of(kernel)).items()},
            workspace=Workspace.of([after_frames(kernel)]).n_bytes(n_outputs=0),
            stack=_stack_bytes([kernel]),
            gives_int8=precision == "int8" and gives_int8(kernel.operations, takes_int8),
        )
    return _part_sizes[key]


def _stack_bytes(kernels: Iterable[Kernel]) -> int:
    has_angles = any(isinstance(each, Waves) for kernel in kernels for each in kernel.operations)
    return _STACK_BYTES + _TRIGONOMETRY_STACK_BYTES * has_angles


def _total(arrays: Arrays) -> int:
    return sum(array.nbytes for array in arrays.values())


def _text_bytes(text: str) -> int:
    """With its closing zero, the padding that a compiler may add, and the pointer to it."""
    return (len(text.encode()) // _POINTER_BYTES + 2) * _POINTER_BYTES
