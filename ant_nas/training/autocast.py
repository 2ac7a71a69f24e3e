"""When to train in bfloat16."""

import time
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import nn

from ant_nas.common.budget import Budget

_STEPS_TIMED = 3
"""Of each precision. The fastest counts, since the first also builds the kernels."""
_WORTH_IT = 1.2
"""A smaller gain is within the noise of three timings, and not worth the lost precision."""


class MixedPrecision:
    """On a GPU, from Ampere on. On a CPU, which may only emulate it, if the first steps show that it pays.

    A timing does not repeat, so a CPU is timed only against a deadline, where no result repeats exactly.
    """

    def __init__(self, module: nn.Module, budget: Budget) -> None:
        device = next(module.parameters()).device
        has_convolutions = any(isinstance(layer, nn.Conv2d) for layer in module.modules())
        self._device_type = device.type
        self._is_on = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
        self._is_timing = (
            device.type == "cpu" and budget.is_limited and has_convolutions and _may_have_bfloat16()
        )
        self._laps: list[float] = []
        self._started = 0.0

    def forward_pass(self) -> AbstractContextManager[Any]:
        self._started = time.perf_counter()
        return torch.autocast(self._device_type, torch.bfloat16) if self._is_on else nullcontext()

    def after_backward_pass(self) -> None:
        if not self._is_timing:
            return
        self._laps.append(time.perf_counter() - self._started)
        self._is_on = len(self._laps) >= _STEPS_TIMED
        if len(self._laps) == 2 * _STEPS_TIMED:
            self._is_timing = False
            self._is_on = min(self._laps[:_STEPS_TIMED]) > _WORTH_IT * min(self._laps[_STEPS_TIMED:])


def _may_have_bfloat16() -> bool:
    """Without AVX-512 or SVE, one emulated step can take longer than a whole trial."""
    return torch.backends.cpu.get_cpu_capability().startswith(("AVX512", "SVE"))
