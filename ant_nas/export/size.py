"""The bytes of a model's C export. They add up over its parts, so growth can keep within a cap on them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Self

from ant_nas.data.preprocessing import Preprocessing
from ant_nas.export.c.constants import (
    Arrays,
    kernel_arrays,
    names,
    preprocessing_arrays,
    tree_arrays,
)
from ant_nas.export.c.workspace import FLOAT_BYTES, Workspace
from ant_nas.model.lowered.program import Kernel, Program
from ant_nas.model.modules.part import Part
from ant_nas.model.quantisation import Precision
from ant_nas.model.tree import Tree

_LITERAL_BYTES = 1024
"""Kept free in each tree for the numbers in the code and for alignment, which depend on the compiler."""
_N_THRESHOLDS_AS_LITERALS = 32
"""So many thresholds fit in that room. More are counted, since growth cannot know that there will be none."""
_POINTER_BYTES = 8
_N_FOLLOWERS = {"transformer": 1, "router": 2, "solver": 0}

_part_bytes: dict[tuple[Hashable, Precision], int] = {}


@dataclass(frozen=True)
class Size:
    constants: int
    """What goes into flash, besides the code."""
    working: int
    """The buffers that a prediction has on the stack."""

    @classmethod
    def of(cls, trees: Sequence[Tree], preprocessing: Preprocessing) -> Self:
        nodes = sum(part_bytes(part, tree.root.precision) for tree in trees for part in tree.root.parts)
        kernels = [Kernel.of_front_end(preprocessing.inputs.front_end()), *Program.of(trees).kernels]
        working = Workspace.of(kernels).n_bytes(trees[0].likelihood.n_outputs)
        return cls(nodes + fixed_bytes(preprocessing, len(trees)), working)

    def __str__(self) -> str:
        return f"{self.constants:,} bytes of constants and {self.working:,} bytes of working memory"


def fixed_bytes(preprocessing: Preprocessing, n_trees: int = 1) -> int:
    """What a model holds besides its parts: the preprocessing, the names, and each tree's calibration."""
    texts = [text for group in names(preprocessing).values() for text in group]
    arrays = preprocessing_arrays(preprocessing) | tree_arrays([0] * n_trees, [1] * n_trees)
    thresholds = FLOAT_BYTES * max(0, len(names(preprocessing)["labels"]) - _N_THRESHOLDS_AS_LITERALS)
    return _total(arrays) + sum(map(_text_bytes, texts)) + thresholds + n_trees * _LITERAL_BYTES


def part_bytes(part: Part, precision: Precision) -> int:
    if (key := (part.kind, precision)) not in _part_bytes:
        kernel = Kernel.of([part], precision, 0, [(0,) * _N_FOLLOWERS[part.role]])
        _part_bytes[key] = _total(kernel_arrays(kernel))
    return _part_bytes[key]


def _total(arrays: Arrays) -> int:
    return sum(array.nbytes for array in arrays.values())


def _text_bytes(text: str) -> int:
    """With its closing zero, the padding that a compiler may add, and the pointer to it."""
    return (len(text.encode()) // _POINTER_BYTES + 2) * _POINTER_BYTES
