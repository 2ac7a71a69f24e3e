"""The files that torchvision downloads: MNIST's IDX files and CIFAR-10's batches."""

import gzip
import math
import pickle
import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from ant_nas.common.errors import InputError
from ant_nas.data.examples import Examples, Source
from ant_nas.data.readers import in_memory
from ant_nas.data.readers.limits import check_memory, within_memory
from ant_nas.data.readers.options import ReadOptions

_IDX_NAME = re.compile(r"(train|t10k|test)-(images|labels)[-.]idx[13]-ubyte(\.gz)?$", re.IGNORECASE)


def read(root: Path, options: ReadOptions) -> Source | None:
    """Read the set under `root`. If it holds both, the study or the model's shape says which."""
    idx_folders = [root, root / "raw", root / "MNIST" / "raw", *sorted(root.glob("*/raw"))]
    idx = next(
        (f for f in idx_folders if f.is_dir() and any(_IDX_NAME.search(p.name) for p in f.iterdir())), None
    )
    cifar = next((f for f in (root, root / "cifar-10-batches-py") if (f / "batches.meta").is_file()), None)
    if idx and cifar:
        standard = options.settings.standard
        shape = options.sizing.shape
        if standard is None and shape is None:
            raise InputError(f"{root} holds two data sets. Give --data {idx} or --data {cifar}.")
        if standard == "cifar10" or (shape and shape[0] == 3):
            idx = None
    with within_memory(root):
        if idx:
            return _read_idx_folder(idx, options)
        return _read_cifar(cifar, options) if cifar else None


def _read_idx_folder(folder: Path, options: ReadOptions) -> Source:
    files = {
        (match[1].lower() == "train", match[2].lower()): path
        for path in sorted(folder.iterdir(), reverse=True)
        if path.is_file() and not path.name.startswith(".") and (match := _IDX_NAME.search(path.name))
    }

    def examples(is_train: bool) -> Examples | None:
        images = files.get((is_train, "images"))
        labels = files.get((is_train, "labels"))
        if images and labels:
            return in_memory.read((_read_idx(images), _read_idx(labels)), options, str(images))
        if images or labels:
            raise InputError(
                f"{images or labels} has no file of {'labels' if images else 'images'} beside it."
            )
        return None

    return Source(examples(is_train=True), test=examples(is_train=False))


def _read_idx(path: Path) -> np.ndarray:
    """Unpack as many bytes as the header announces, if they fit."""
    with path.open("rb") as stored:
        is_packed = stored.read(2) == b"\x1f\x8b"
    try:
        with gzip.open(path) if is_packed else path.open("rb") as file:
            start = file.read(4)
            if start[:3] != b"\0\0\x08":
                raise ValueError("it does not start as an IDX file of bytes does")
            shape = np.frombuffer(file.read(4 * start[3]), ">u4", count=start[3]).tolist()
            n_bytes = math.prod(shape)
            check_memory(path, f"an array of shape {shape}", n_bytes)
            values = np.frombuffer(file.read(n_bytes), np.uint8).reshape(shape)
            if file.read(1):
                raise ValueError(f"it holds more than an array of shape {shape}")
            return values
    except InputError:
        raise
    except (ValueError, IndexError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged or cut short: {error}") from None


def _read_cifar(folder: Path, options: ReadOptions) -> Source:
    names = np.array(_read_batch(folder / "batches.meta")["label_names"])

    def examples(*files: str) -> Examples:
        batches = [_read_batch(folder / file) for file in files]
        images = np.concatenate([batch["data"] for batch in batches]).reshape(-1, 3, 32, 32)
        labels = names[np.concatenate([batch["labels"] for batch in batches])]
        return in_memory.read((images, labels), options, str(folder))

    return Source(examples(*(f"data_batch_{n}" for n in range(1, 6))), test=examples("test_batch"))


def _read_batch(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            return _ArrayUnpickler(file, encoding="latin1").load()
    except (FileNotFoundError, pickle.UnpicklingError, EOFError) as error:
        raise InputError(f"{path} is missing or is not a batch of CIFAR-10: {error}") from None


class _ArrayUnpickler(pickle.Unpickler):
    """CIFAR-10 is published as pickles. This builds arrays from them and nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        if module.split(".")[0] == "numpy" and name in ("_reconstruct", "_frombuffer", "ndarray", "dtype"):
            return super().find_class(module, name)
        if (module, name) == ("_codecs", "encode"):
            return super().find_class(module, name)
        raise pickle.UnpicklingError(f"it refers to {module}.{name}")
