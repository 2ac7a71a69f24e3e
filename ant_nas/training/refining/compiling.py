"""Compiling a tree that will be trained for long enough to repay it."""

import logging
import time
from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

from ant_nas.model.mixture import Mixture
from ant_nas.model.modules.part import is_out_of_memory

log = logging.getLogger(__name__)

_FIRST_TIMED_STEP = 10
_LAST_TIMED_STEP = 60
"""The first steps are slow, since they allocate. Fifty more average the noise out."""


Forward = Callable[[Tensor], Mixture]


class Compiler:
    """Compiles each phase of a training whose early steps show that it has long enough to go.

    A phase ends wherever the graph changes, as it does with the precision or the size of the images.
    Otherwise torch would compile the new graph unasked, and its backward pass outside the fallback.
    """

    def __init__(
        self, forward: Forward, module: nn.Module, worth_seconds: float | None, changes: Iterable[float]
    ) -> None:
        self._plain = self._forward = forward
        self._module = module
        self._worth_seconds = worth_seconds
        self._changes = [*changes, 1.0]
        self._phase_end = 0.0
        self._n_steps = 0
        self._start = (0.0, 0.0)

    def forward_at(self, progress: float) -> Forward:
        """Return what this step should run. It must be asked at each step."""
        phase_end = min((change for change in self._changes if change > progress), default=1.0)
        if phase_end != self._phase_end:
            self._phase_end = phase_end
            self._forward = self._plain
            self._n_steps = 0
        self._n_steps += 1
        if self._n_steps == _FIRST_TIMED_STEP:
            self._start = time.perf_counter(), progress
        if self._n_steps == _LAST_TIMED_STEP and self._worth_seconds is not None:
            seconds = time.perf_counter() - self._start[0]
            gained = progress - self._start[1]
            if seconds * (phase_end - progress) > self._worth_seconds * gained:
                self._forward = compiled(self._plain, self._module.parameters())
        return self._forward


def compiled(forward: Forward, parameters: Iterable[Tensor]) -> Forward:
    """Run `forward` through `torch.compile` or, on a machine where that fails, as it is."""
    torch.compiler.reset()  # torch keeps eight versions of a function, and each tree needs its own
    chosen = torch.compile(forward, dynamic=False)
    is_untried = True

    def run(x: Tensor) -> Mixture:
        nonlocal chosen, is_untried
        try:
            if is_untried:
                is_untried = False
                _try_backward(chosen(x), parameters)
            return chosen(x)
        except Exception as error:
            if chosen is forward or is_out_of_memory(error):
                raise
            log.warning(f"Training goes on uncompiled: {type(error).__name__}: {str(error)[:200]}")
            chosen = forward
            return forward(x)

    return run


def _try_backward(mixture: Mixture, parameters: Iterable[Tensor]) -> None:
    """The backward pass is compiled when it is first run, and may fail although the forward pass did not."""
    total = mixture.log_reach.sum() + mixture.outputs.sum()
    torch.autograd.grad(total, [each for each in parameters if each.requires_grad], allow_unused=True)
