"""NumPy's .npz and .npy files, and the .mat files of SARCOS."""

import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy.io

from ant_nas.common.errors import InputError, listing
from ant_nas.data.examples import Examples, Source
from ant_nas.data.readers import in_memory
from ant_nas.data.readers.options import ReadOptions
from ant_nas.data.tables.table import Table

SARCOS_FILES = ("sarcos_inv.mat", "sarcos_inv_test.mat")

_INPUT_KEYS = ("x", "images", "data", "inputs", "features", "arr_0")
_TARGET_KEYS = ("y", "labels", "target", "targets", "arr_1")
_PART_KEYS = [("train", ""), ("val", "valid", "validation"), ("test",)]
_JOINTS = range(1, 8)


def _read_numpy(path: Path, options: ReadOptions) -> Source:
    try:
        loaded = np.load(path, mmap_mode="c")
        arrays = (
            {"x": loaded} if isinstance(loaded, np.ndarray) else {k.lower(): v for k, v in loaded.items()}
        )
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        reason = "it holds pickled objects, or is damaged" if "pickle" in str(error) else error
        raise InputError(f"{path} cannot be read as NumPy arrays of numbers or text: {reason}.") from None

    def find(kinds: tuple[str, ...], parts: tuple[str, ...]) -> np.ndarray | None:
        keys = (key.strip("_") for k in kinds for p in parts for key in (f"{k}_{p}", f"{p}_{k}"))
        return next((arrays[key] for key in keys if key in arrays), None)

    def examples(parts: tuple[str, ...]) -> Examples | None:
        x = find(_INPUT_KEYS, parts)
        y = find(_TARGET_KEYS, parts)
        return None if x is None else in_memory.read(x if y is None else (x, y), options, str(path))

    found = [examples(parts) for parts in _PART_KEYS]
    if all(part is None for part in found):
        raise InputError(
            f"{path} has the arrays {listing(arrays)}. Name them x and y, or x_train, y_train, x_test..."
        )
    return Source(*found)


def _read_sarcos(path: Path) -> Examples:
    try:
        matrices = [m for key, m in scipy.io.loadmat(path).items() if not key.startswith("__")]
    except Exception as error:  # SciPy's parser fails in many ways on a damaged file
        raise InputError(f"{path} cannot be read as a MATLAB file of version 7.2 or older: {error}") from None
    if len(matrices) != 1 or matrices[0].shape[1:] != (28,):
        raise InputError(
            f"{path} is not a SARCOS file: expected one matrix of 21 inputs and 7 torques a row."
        )
    names = [
        f"{quantity}_{joint}" for quantity in ("position", "velocity", "acceleration") for joint in _JOINTS
    ]
    inputs = Table.of(str(path), matrices[0][:, :21], names)
    return Examples(
        str(path), inputs, Table.of(str(path), matrices[0][:, 21:], [f"torque_{j}" for j in _JOINTS])
    )


def read_sarcos_folder(folder: Path) -> Source | None:
    train, test = (
        _read_sarcos(folder / name) if (folder / name).is_file() else None for name in SARCOS_FILES
    )
    return None if train is None and test is None else Source(train, test=test)


READERS: dict[str, Callable[[Path, ReadOptions], Source]] = {
    ".npz": _read_numpy,
    ".npy": _read_numpy,
    ".mat": lambda path, _: Source(_read_sarcos(path)),
}
