"""Remembering what a frozen module gave for each input."""

import hashlib
import weakref
from collections.abc import Callable

import torch
from torch import Tensor


class Memo:
    """Inputs are known by their content, so training, validation and all the trees of a process share it.

    When it is full it takes no more: epochs go round in a circle, so any eviction would lose every hit.
    """

    def __init__(self) -> None:
        self._outputs: dict[tuple[int, bytes], Tensor] = {}
        self._room = 0.0
        self._owners: set[int] = set()

    def hold_for(self, owner: object, max_bytes: float) -> None:
        """Remember until all the owners are gone. The first of them sets the room."""
        if not self._owners:
            self._room = max_bytes
        if id(owner) not in self._owners:
            self._owners.add(id(owner))
            weakref.finalize(owner, self._release, id(owner))

    def _release(self, owner: int) -> None:
        self._owners.discard(owner)
        if not self._owners:
            self._outputs = {}

    @property
    def is_full(self) -> bool:
        return self._room <= 0

    def applies_to(self, x: Tensor) -> bool:
        """A GPU computes sooner than it hands an input back. A lone input may be there to count costs."""
        is_plain = type(x) is Tensor and not x.requires_grad and not torch.compiler.is_compiling()
        return bool(self._owners) and is_plain and x.device.type == "cpu" and len(x) > 1

    def call(self, function: Callable[[Tensor], Tensor], identity: int, x: Tensor) -> Tensor:
        """`function(x)`, computed only for the rows that are new to the function with this `identity`."""
        rows = x.float().movedim(1, -1).contiguous().numpy()
        keys = [(identity, hashlib.sha256(row).digest()) for row in rows]
        outputs = {key: self._outputs[key] for key in keys if key in self._outputs}
        if new := [n for n, key in enumerate(keys) if key not in outputs]:
            with torch.autocast("cpu", enabled=False):
                computed = function(x[new].float()).movedim(1, -1)
            for n, output in zip(new, computed, strict=True):
                outputs[keys[n]] = output
            if not self.is_full:
                self._room -= computed.nbytes
                self._outputs.update(outputs)
        return torch.stack([outputs[key] for key in keys]).movedim(-1, 1)
