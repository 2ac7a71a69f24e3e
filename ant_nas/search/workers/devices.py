"""Dividing a machine among workers."""

import os
import re
from dataclasses import dataclass

import torch

from ant_nas.common.errors import InputError, count


@dataclass(frozen=True)
class Slot:
    """One worker's share of a machine."""

    device: str
    """Its device, as the process that plans the slots would name it."""
    n_threads: int

    @property
    def environment(self) -> dict[str, str]:
        """For a process of its own, which then sees no GPU but its own, and calls that `own_device`."""
        visible = ""
        if self.device.startswith("cuda"):
            index = int(self.device.removeprefix("cuda:"))
            allowed = os.environ.get("CUDA_VISIBLE_DEVICES")
            visible = allowed.split(",")[index].strip() if allowed else str(index)
        threads = dict.fromkeys(
            ["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(self.n_threads)
        )
        return {"CUDA_VISIBLE_DEVICES": visible, **threads}

    @property
    def own_device(self) -> str:
        return "cuda:0" if self.device.startswith("cuda") else self.device


def plan_slots(device: str, n_workers: int | None) -> list[Slot]:
    """By default one worker for each GPU, or one for the CPU. More workers share the devices in turn."""
    if n_workers is not None and n_workers < 1:
        raise InputError(f"--workers must be at least 1, got {n_workers}.")
    devices = _devices(str(device))
    n_workers = n_workers or len(devices)
    n_threads = max(1, torch.get_num_threads() // n_workers)
    return [Slot(devices[n % len(devices)], n_threads) for n in range(n_workers)]


def first_device(device: str) -> torch.device:
    """Where a lone worker trains."""
    return torch.device(_devices(str(device))[0])


def _devices(device: str) -> list[str]:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+(,\d+)*)?", device):
        raise InputError(f"--device must be auto, cpu, cuda, cuda:0,1 or mps, got {device!r}.")
    if device == "mps" and not torch.backends.mps.is_available():
        raise InputError("--device mps: this machine has no Apple GPU that torch can use. Try --device cpu.")
    if device in ("cpu", "mps"):
        return [device]
    n_gpus = torch.cuda.device_count()
    if device == "auto" and not n_gpus:
        return ["cpu"]
    wanted = [int(index) for index in re.findall(r"\d+", device)] or list(range(n_gpus))
    if not wanted or max(wanted) >= n_gpus:
        raise InputError(
            f"--device {device}: torch sees {count(n_gpus, 'GPU')} here, numbered from 0 within "
            "CUDA_VISIBLE_DEVICES. Choose another, or --device cpu."
        )
    return [f"cuda:{index}" for index in wanted]
