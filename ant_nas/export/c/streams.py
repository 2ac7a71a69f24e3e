"""What a C file keeps of a live signal between one answer and the next."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from ant_nas.data.signals.windowing import Windowing
from ant_nas.export.c.layers import FLOAT_BYTES
from ant_nas.export.c.workspace import aligned
from ant_nas.model.lowered.program import Kernel, Program
from ant_nas.model.lowered.signals import LogMel

_N_SCALARS = 4
"""signal.jinja's stream has the smoothing, two counts and a flag, each of a float's size."""


@dataclass(frozen=True)
class Stream:
    """It keeps a window's samples or, if every tree begins with the same spectrogram, its frames.

    Those frames are computed from the caller's own samples, once each, and the trees begin after them. So a
    window of audio is never held as floats, and a stream never holds it at all.
    """

    windowing: Windowing
    frames: LogMel | None

    @classmethod
    def of(cls, windowing: Windowing, roots: Sequence[Kernel]) -> Self:
        """`roots` are the kernels of the trees' first steps."""
        first, *others = map(_shared_frames, roots)
        are_alike = first is not None and all(_are_alike(first, other) for other in others)
        return cls(windowing, first if are_alike else None)

    @classmethod
    def of_program(cls, windowing: Windowing, program: Program) -> Self:
        return cls.of(windowing, [each for each in program.kernels if set(each.steps) & set(program.roots)])

    @property
    def n_samples(self) -> int:
        """It collects so many, and then computes."""
        return self.frames.frame if self.frames else self.windowing.window

    @property
    def step(self) -> int:
        return self.frames.step if self.frames else self.windowing.hop

    @property
    def n_frames(self) -> int:
        return self.frames.n_frames(self.windowing.window) if self.frames else 0

    @property
    def frame_length(self) -> int:
        return self.windowing.n_channels * self.frames.n_bands if self.frames else 0

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        constants = self.frames.constants if self.frames else {}
        return {f"frames_{name}": values[0].numpy() for name, values in constants.items()}

    def n_bytes(self, n_outputs: int) -> int:
        """Count what it holds besides its workspace."""
        sample_bytes = np.dtype(np.int16 if self.windowing.is_audio else np.float32).itemsize
        n_floats = _N_SCALARS + 2 * n_outputs + self.n_frames * self.frame_length
        return FLOAT_BYTES * n_floats + aligned(self.n_samples * self.windowing.n_channels * sample_bytes)

    def front_end(self, usual: Kernel) -> Kernel:
        """The frames' code standardises the samples itself, and needs room for the frames and for one FFT."""
        if not self.frames:
            return usual
        return replace(
            usual, operations=(), shapes=((self.n_frames * self.frame_length + self.frames.fft_size,),)
        )

    def rest_of(self, program: Program) -> Program:
        return replace(program, kernels=tuple(map(after_frames, program.kernels))) if self.frames else program


def after_frames(kernel: Kernel) -> Kernel:
    """Return what is left of a root, if a stream computes its frames."""
    if _shared_frames(kernel) is None:
        return kernel
    return replace(kernel, operations=kernel.operations[1:], shapes=kernel.shapes[1:])


def _shared_frames(kernel: Kernel) -> LogMel | None:
    first = kernel.operations[0] if kernel.operations else None
    return first if isinstance(first, LogMel) and first.is_shared else None


def _are_alike(first: LogMel, other: LogMel | None) -> bool:
    if other is None or (first.frame, first.step) != (other.frame, other.step):
        return False
    return torch.equal(first.edges[0], other.edges[0])
