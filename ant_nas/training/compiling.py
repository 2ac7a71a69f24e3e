"""Compiling a tree that will be trained for long enough to repay it."""

import logging
import time
from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from ant_nas.model.mixture import Mixture
from ant_nas.model.modules.part import is_out_of_memory

log = logging.getLogger(__name__)

_FIRST_TIMED_STEP = 10
_LAST_TIMED_STEP = 60


class CompileTrigger:
    """Times the early steps of a training, to tell how long the rest will take."""

    def __init__(self, worth_seconds: float | None) -> None:
        self._worth_seconds = worth_seconds
        self._n_steps = 0
        self._start = (0.0, 0.0)

    def calls_for_compiling(self, progress: float) -> bool:
        """To be asked at each step. True once at most."""
        self._n_steps += 1
        if self._n_steps == _FIRST_TIMED_STEP:
            self._start = time.time(), progress
        if self._n_steps != _LAST_TIMED_STEP or self._worth_seconds is None:
            return False
        seconds = time.time() - self._start[0]
        gained = progress - self._start[1]
        return seconds * (1 - progress) > self._worth_seconds * gained


def compiled(
    forward: Callable[[Tensor], Mixture], parameters: Iterable[Tensor]
) -> Callable[[Tensor], Mixture]:
    """`forward` through `torch.compile` or, on a machine where that fails, as it is."""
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
