"""NumPy's .npz and .npy files, and the .mat files of SARCOS."""

import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy.io

from ant_nas.common.errors import InputError, listing
from ant_nas.data.examples import Examples, Source
from ant_nas.data.readers import in_memory
from ant_nas.data.readers.limits import check_cells, check_memory, within_memory
from ant_nas.data.readers.options import ReadOptions
from ant_nas.data.tables.table import Table

SARCOS_FILES = ("sarcos_inv.mat", "sarcos_inv_test.mat")

_INPUT_KEYS = ("x", "images", "data", "inputs", "features", "arr_0")
_TARGET_KEYS = ("y", "labels", "target", "targets", "arr_1")
_PART_KEYS = [("train", ""), ("val", "valid", "validation"), ("test",)]
_MAX_ANNOTATION_BYTES = 256
"""For a row, which holds a name of 64 characters. Larger arrays are other inputs, and are not unpacked."""
_NPY_HEADER_BYTES = 128
_JOINTS = range(1, 8)


def _read_numpy(path: Path, options: ReadOptions) -> Source:
    with within_memory(path):
        try:
            parts = _load_parts(path)
        except InputError:
            raise
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            reason = "it holds pickled objects, or is damaged" if "pickle" in str(error) else error
            raise InputError(f"{path} cannot be read as NumPy arrays of numbers or text: {reason}.") from None

        def examples(x: np.ndarray | None, y: np.ndarray | None, part: tuple[str, ...]) -> Examples | None:
            if x is None:
                return None
            read = in_memory.read(x if y is None else (x, y), options, str(path))
            return replace(read, annotations=_annotations(path, part, len(read)))

        return Source(*(examples(x, y, part) for (x, y), part in zip(parts, _PART_KEYS, strict=False)))


def _load_parts(path: Path) -> list[list[np.ndarray | None]]:
    """Load the inputs and the targets of each part, but none of the file's other arrays."""
    loaded = np.load(path, mmap_mode="c")
    if isinstance(loaded, np.ndarray):
        return [[loaded, None]]
    with loaded, zipfile.ZipFile(path) as archive:
        members = {member.filename.removesuffix(".npy").lower(): member for member in archive.infolist()}

        def find(kinds: tuple[str, ...], parts: tuple[str, ...]) -> zipfile.ZipInfo | None:
            keys = (key.strip("_") for k in kinds for p in parts for key in (f"{k}_{p}", f"{p}_{k}"))
            return next((members[key] for key in keys if key in members), None)

        found = [(find(_INPUT_KEYS, parts), find(_TARGET_KEYS, parts)) for parts in _PART_KEYS]
        if not any(x for x, _ in found):
            raise InputError(
                f"{path} has the arrays {listing(members)}. Name them x and y, or x_train, y_train, x_test..."
            )
        n_bytes = sum(member.file_size for pair in found for member in pair if member)
        check_memory(path, "its unpacked arrays", n_bytes)
        return [[loaded[member.filename] if member else None for member in pair] for pair in found]


def _annotations(path: Path, part: tuple[str, ...], n_rows: int) -> Table | None:
    """Return a part's other arrays that have one value a row. `groups_train` becomes the column `groups`."""
    if not zipfile.is_zipfile(path):
        return None
    columns = {}
    with np.load(path) as loaded, zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            name = _name_within(member.filename.removesuffix(".npy"), part)
            is_small = member.file_size <= _NPY_HEADER_BYTES + _MAX_ANNOTATION_BYTES * n_rows
            if name and is_small and name.lower() not in (*_INPUT_KEYS, *_TARGET_KEYS):
                # One that cannot be read matters only if it is asked for, and is then reported as absent.
                with suppress(ValueError, EOFError, zipfile.BadZipFile, zlib.error):
                    values = np.asarray(loaded[member.filename])
                    if values.shape == (n_rows,) and values.dtype.kind in "biufUM":
                        columns[name] = values
    return Table.of(str(path), columns) if columns else None


def _name_within(key: str, part: tuple[str, ...]) -> str | None:
    """Return an array's name without the word for its part, or None if it belongs to another part."""
    every_word = {word for words in _PART_KEYS for word in words}
    first, _, rest = key.partition("_")
    stem, _, last = key.rpartition("_")
    for word, name in [(last.lower(), stem), (first.lower(), rest)]:
        if name and word in every_word:
            return name if word in part else None
    return key if "" in part else None


def _load_sarcos(path: Path) -> np.ndarray:
    """Load the one matrix, after checking the shape that the file states for it."""
    listed = [(name, shape) for name, shape, _ in scipy.io.whosmat(path) if not name.startswith("__")]
    if len(listed) != 1 or listed[0][1][1:] != (28,):
        raise InputError(
            f"{path} is not a SARCOS file: expected one matrix of 21 inputs and 7 torques a row."
        )
    name, shape = listed[0]
    check_cells(path, shape[0], shape[1])
    with within_memory(path):
        return scipy.io.loadmat(path)[name]


def _read_sarcos(path: Path) -> Examples:
    try:
        matrix = _load_sarcos(path)
    except InputError:
        raise
    except Exception as error:  # SciPy's parser fails in many ways on a damaged file
        raise InputError(f"{path} cannot be read as a MATLAB file of version 7.2 or older: {error}") from None
    names = [
        f"{quantity}_{joint}" for quantity in ("position", "velocity", "acceleration") for joint in _JOINTS
    ]
    inputs = Table.of(str(path), matrix[:, :21], names)
    return Examples(str(path), inputs, Table.of(str(path), matrix[:, 21:], [f"torque_{j}" for j in _JOINTS]))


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
