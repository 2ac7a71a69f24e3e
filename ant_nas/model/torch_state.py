"""Keeping ant-nas and its caller out of each other's global state in torch."""

import threading
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor

_SECONDS_A_TURN = 0.2
_CPU = torch.device("cpu")


def derive(*parts: object) -> int:
    """A seed that is the same in every process."""
    return zlib.crc32(repr(parts).encode())


def _generator_states(devices: Iterable[torch.device]) -> dict[torch.device, Tensor]:
    """The CPU's, and those of these devices."""
    states = {device: torch.get_device_module(device).get_rng_state(device) for device in devices}
    return states | {_CPU: torch.get_rng_state()}


def _restore(states: dict[torch.device, Tensor]) -> None:
    for device, state in states.items():
        if device == _CPU:
            torch.set_rng_state(state)
        else:
            torch.get_device_module(device).set_rng_state(state, device)


class _Turns:
    """torch has one generator a device for all threads, so those that have seeded one take turns."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._queue = threading.Lock()
        self._own = threading.local()

    @contextmanager
    def taken(self, gpus: Iterable[torch.device]) -> Iterator[None]:
        if hasattr(self._own, "since"):
            self._own.gpus.update(gpus)
            yield
            return
        self._own.gpus = set(gpus)
        self._acquire()
        try:
            yield
        finally:
            if hasattr(self._own, "since"):
                self._release()

    def offer(self) -> None:
        if (
            self._queue.locked()
            and time.monotonic() - getattr(self._own, "since", float("inf")) > _SECONDS_A_TURN
        ):
            own = _generator_states(self._own.gpus)
            self._release()
            self._acquire()
            _restore(own)

    def _acquire(self) -> None:
        with self._queue:  # so that a thread which has just had its turn cannot overtake one that waits
            self._lock.acquire()
        self._own.since = time.monotonic()
        self._callers = torch.get_rng_state()

    def _release(self) -> None:
        torch.set_rng_state(self._callers)
        del self._own.since
        self._lock.release()


_turns = _Turns()
offer_turn = _turns.offer
"""Within `seeded`: let another thread that waits for the generator have it for a while."""


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch's global generators, which initialisation and dropout use, and restore them afterwards."""
    gpus = [device] if device and device.type in ("cuda", "mps") else []
    with _turns.taken(gpus):
        callers = _generator_states(gpus)
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            _seed_gpu(gpu, seed)
        try:
            yield
        finally:
            _restore(callers)


def _seed_gpu(gpu: torch.device, seed: int) -> None:
    if gpu.type == "mps":
        torch.mps.manual_seed(seed)
    else:
        with torch.cuda.device(gpu):
            torch.cuda.manual_seed(seed)


class _Float32:
    """The default dtype is one for all threads, so the last to leave restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_inside = 0
        self._callers = torch.float32

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_inside:
                self._callers = torch.get_default_dtype()
                torch.set_default_dtype(torch.float32)
            self._n_inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._n_inside -= 1
            if not self._n_inside:
                torch.set_default_dtype(self._callers)


_float32 = _Float32()


@contextmanager
def torch_defaults() -> Iterator[None]:
    """Float32, the CPU and gradients, whatever the caller has set. Every public entry point runs in this."""
    with _float32, torch.inference_mode(False), torch.enable_grad(), ExitStack() as stack:
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        for device in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(device, enabled=False))
        yield
