"""Handing a job and its data to other processes. They map one copy of the inputs from the run's folder."""

import io
import pickle
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import torch

from ant_nas.common.errors import InputError
from ant_nas.common.files import replacing
from ant_nas.data.dataset import Dataset
from ant_nas.model.modules import registry
from ant_nas.search.policy.steering import Steering
from ant_nas.search.run.folder import RunFolder
from ant_nas.search.workers.job import Job


def check_sendable(steering: Steering, metric: Any) -> None:
    for name, subject in [("sampler", steering.sampler), ("pruner", steering.pruner), ("metric", metric)]:
        try:
            cloudpickle.dumps(subject)
        except Exception as error:
            raise InputError(
                f"Each worker needs a copy of the {name}, and it cannot be pickled ({error}). Use one worker."
            ) from None


def pack(job: Job, data: Dataset) -> bytes:
    """The files go when the supervisor does, since they bear its token."""
    files: dict[int, str] = {}
    for rows in data.splits:
        if id(rows.inputs) not in files:
            path = RunFolder(job.out).live / f"{job.supervisor}.inputs-{len(files)}.npy"
            with replacing(path) as draft:
                np.save(draft, rows.inputs.numpy())
            files[id(rows.inputs)] = str(path)

    class Packer(cloudpickle.Pickler):
        def persistent_id(self, obj: Any) -> str | None:
            return files.get(id(obj))

    buffer = io.BytesIO()
    Packer(buffer).dump((registry.user_entries(), job, data))
    return buffer.getvalue()


def unpack(payload: bytes) -> tuple[Job, Dataset]:
    """Only for what `pack` made in this invocation."""
    mapped: dict[str, torch.Tensor] = {}

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, path: str) -> torch.Tensor:
            if path not in mapped:
                mapped[path] = torch.from_numpy(np.load(Path(path), mmap_mode="c"))
            return mapped[path]

    user_modules, job, data = Unpacker(io.BytesIO(payload)).load()
    registry.restore(user_modules)
    if job.steering.sampler:
        job.steering.sampler.reseed_rng()  # as for Optuna's n_jobs: the copies would all draw the same
    return job, data
