"""Dividing a machine among workers."""

import logging
import os
import re
from dataclasses import dataclass
from functools import cache

import torch

from ant_nas.common.errors import InputError, count

log = logging.getLogger(__name__)

_REMEDY = "Install a build of torch that suits it (see pytorch.org)"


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


def means_cuda(device: str) -> bool:
    """Whether `on_gpu` settings apply. A GPU that is asked for by name may be on another host."""
    return str(device).startswith("cuda") or (device == "auto" and first_device(device).type == "cuda")


def _devices(device: str) -> list[str]:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+(,\d+)*)?", device):
        raise InputError(f"--device must be auto, cpu, cuda, cuda:0,1 or mps, got {device!r}.")
    if device == "mps" and not torch.backends.mps.is_available():
        raise InputError("--device mps: this machine has no Apple GPU that torch can use. Try --device cpu.")
    if device in ("cpu", "mps"):
        return [device]
    n_gpus = torch.cuda.device_count()
    if device == "auto":
        return _usable_gpus(n_gpus) or ["cpu"]
    wanted = [int(index) for index in re.findall(r"\d+", device)] or list(range(n_gpus))
    if not wanted or max(wanted) >= n_gpus:
        raise InputError(
            f"--device {device}: torch sees {count(n_gpus, 'GPU')} here, numbered from 0 within "
            "CUDA_VISIBLE_DEVICES. Choose another, or --device cpu."
        )
    for index in wanted:
        if fault := _fault_of(index):
            raise InputError(f"--device {device}: {fault} {_REMEDY}, or give --device cpu.")
    return [f"cuda:{index}" for index in wanted]


def _usable_gpus(n_gpus: int) -> list[str]:
    faults = {index: _fault_of(index) for index in range(n_gpus)}
    for fault in filter(None, faults.values()):
        _warn_once(f"Leaving out a GPU: {fault} {_REMEDY}.")
    return [f"cuda:{index}" for index, fault in faults.items() if not fault]


def _fault_of(index: int) -> str | None:
    """torch counts the GPUs that the driver has, whether it can run on them or not."""
    if not torch.cuda.is_available():
        return f"torch {torch.__version__} cannot start CUDA here; the driver may be too old for it."
    builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    if not builds:  # ROCm names its architectures otherwise
        return None
    own = torch.cuda.get_device_capability(index)
    for kind, major, minor in builds:
        # Machine code (sm) runs within one major version, and PTX (compute) on all later ones.
        if (int(major), int(minor)) <= own and (kind == "compute" or int(major) == own[0]):
            return None
    return f"torch {torch.__version__} has no kernels for GPU {index}, which is sm_{own[0]}{own[1]}."


@cache
def _warn_once(message: str) -> None:
    log.warning(message)
