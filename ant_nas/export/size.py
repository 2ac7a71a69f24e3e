"""What a model's C export needs on a chip. Each part's needs are known alone, so growth can keep to a cap."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from ant_nas.data.preprocessing import Preprocessing
from ant_nas.export.c.constants import (
    Arrays,
    kernel_arrays,
    names,
    pixel_levels,
    preprocessing_arrays,
    shared_arrays,
    tree_arrays,
)
from ant_nas.export.c.inputs import CInput, c_input
from ant_nas.export.c.instructions import n_instructions
from ant_nas.export.c.layers import FLOAT_BYTES, layers_of
from ant_nas.export.c.program import CProgram, front_end_kernel
from ant_nas.export.c.streams import Stream, after_frames
from ant_nas.export.c.workspace import Workspace
from ant_nas.model.lowered.fixed_point import gives_int8
from ant_nas.model.lowered.operations import Waves
from ant_nas.model.lowered.program import Kernel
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
        return cls.of_program(CProgram.of(trees, preprocessing))

    @classmethod
    def of_program(cls, program: CProgram) -> Self:
        whole = program.whole
        n_outputs = program.n_outputs
        has_levels = any(exponent is not None for exponent in whole.input_exponents)
        own = sum(_total(kernel_arrays(kernel)) for kernel in whole.kernels)
        own += _total(shared_arrays(program.layers))
        return cls(
            constants=own + fixed_bytes(program.preprocessing, len(whole.roots), has_levels=has_levels),
            workspace=program.workspace.n_bytes(n_outputs),
            stack=max(_stack_bytes(program.kernels), _input_stack_bytes(program.input)),
            instructions=n_instructions(whole, program.preprocessing, n_outputs),
            stream=program.stream.n_bytes(n_outputs) if program.stream else 0,
        )

    @property
    def working(self) -> int:
        """All the RAM that a prediction takes, besides the caller's input and output."""
        return self.workspace + self.stack + self.stream


class InputSize(NamedTuple):
    """The RAM that a C file needs to take its input."""

    workspace: int = 0
    stack: int = 0
    stream: int = 0


class InputSizes:
    """Measures the `InputSize` of trees that are yet to be trained, once for each answer that it can have."""

    def __init__(self, preprocessing: Preprocessing, n_outputs: int, *, takes_int8: bool) -> None:
        self._preprocessing = preprocessing
        self._n_outputs = n_outputs
        self._takes_int8 = takes_int8
        taken = c_input(preprocessing.inputs)
        self._windowing = taken.windowing
        self._stack = _input_stack_bytes(taken)
        self._sizes: dict[Hashable, InputSize] = {}

    def before(self, first: Part) -> InputSize:
        """A tree's `first` part matters only to a stream, which may keep its frames in place of samples."""
        key = first.kind if self._windowing else None
        if key not in self._sizes:
            self._sizes[key] = self._measure(first)
        return self._sizes[key]

    def _measure(self, first: Part) -> InputSize:
        stream = None
        if self._windowing:
            stream = Stream.of(self._windowing, [Kernel.as_planned(first, "float32", takes_int8=False)])
        kernels = [] if self._takes_int8 else [front_end_kernel(self._preprocessing, stream)]
        return InputSize(
            workspace=Workspace.of(kernels).n_bytes(n_outputs=0),
            stack=self._stack,
            stream=stream.n_bytes(self._n_outputs) if stream else 0,
        )


def fixed_bytes(preprocessing: Preprocessing, n_trees: int = 1, *, has_levels: bool = False) -> int:
    """What a model holds besides its parts: the preprocessing, the names, and each tree's calibration."""
    texts = [text for group in names(preprocessing).values() for text in group]
    arrays = preprocessing_arrays(preprocessing) | tree_arrays([0] * n_trees, [1] * n_trees)
    if has_levels:
        arrays["levels"] = pixel_levels(preprocessing, [0] * n_trees)
    thresholds = FLOAT_BYTES * max(0, len(names(preprocessing)["labels"]) - _N_THRESHOLDS_AS_LITERALS)
    return _total(arrays) + sum(map(_text_bytes, texts)) + thresholds + n_trees * _LITERAL_BYTES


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


def _input_stack_bytes(taken: CInput) -> int:
    streaming = _SIGNAL_STACK_BYTES if taken.windowing else 0
    trigonometry = _TRIGONOMETRY_STACK_BYTES if taken.n_angles else 0
    return _STACK_BYTES + streaming + trigonometry


def _stack_bytes(kernels: Iterable[Kernel]) -> int:
    has_angles = any(isinstance(each, Waves) for kernel in kernels for each in kernel.operations)
    return _STACK_BYTES + _TRIGONOMETRY_STACK_BYTES * has_angles


def _total(arrays: Arrays) -> int:
    return sum(array.nbytes for array in arrays.values())


def _text_bytes(text: str) -> int:
    """With its closing zero, the padding that a compiler may add, and the pointer to it."""
    return (len(text.encode()) // _POINTER_BYTES + 2) * _POINTER_BYTES
