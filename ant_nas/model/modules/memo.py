"""Remembering what a frozen module gave for each input."""

import hashlib
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor


class Memo:
    """Inputs are known by their content, so training, validation and all the trees of a process share it.

    When it is full it takes no more: epochs go round in a circle, so any eviction would lose every hit.
    """

    def __init__(self) -> None:
        self._outputs: dict[tuple[int, bytes], Tensor] = {}
        self._room = 0.0
        self._n_users = 0
        self._lock = threading.Lock()

    @contextmanager
    def remembering(self, max_bytes: float) -> Iterator[None]:
        """Blocks may nest. The first sets the room, and the last to end frees it."""
        with self._lock:
            self._room = self._room if self._n_users else max_bytes
            self._n_users += 1
        try:
            yield
        finally:
            with self._lock:
                self._n_users -= 1
                if not self._n_users:
                    self._outputs = {}

    def applies_to(self, x: Tensor) -> bool:
        """On a GPU, reading an input back would take longer than computing its output."""
        is_plain = type(x) is Tensor and not x.requires_grad and not torch.compiler.is_compiling()
        return self._n_users > 0 and is_plain and x.device.type == "cpu" and len(x) > 0

    def call(self, function: Callable[[Tensor], Tensor], identity: int, x: Tensor) -> Tensor:
        """`function(x)`, computed only for the rows that are new to the function with this `identity`."""
        rows = x.float().movedim(1, -1).contiguous().numpy()
        keys = [(identity, hashlib.sha256(row).digest()) for row in rows]
        outputs = {key: self._outputs[key] for key in keys if key in self._outputs}
        if new := [n for n, key in enumerate(keys) if key not in outputs]:
            computed = function(x[new]).float().movedim(1, -1)
            for n, output in zip(new, computed, strict=True):
                outputs[keys[n]] = output
            if computed.nbytes <= self._room:
                self._room -= computed.nbytes
                self._outputs.update(outputs)
        return torch.stack([outputs[key] for key in keys]).movedim(-1, 1)
