"""Image files, in a folder for each class or loose."""

import hashlib
import json
import logging
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image

from ant_nas.common.errors import InputError, count, listing
from ant_nas.common.files import cache_folder, replacing, write_json
from ant_nas.data.examples import Examples, Images, Source
from ant_nas.data.pixels import ImageShape, Sizing, allocate, picture_pixels, picture_shape
from ant_nas.data.readers.request import Request
from ant_nas.data.tables.table import Table

log = logging.getLogger(__name__)
T = TypeVar("T")

SUFFIXES = {
    *(".bmp", ".gif", ".png", ".tif", ".tiff", ".webp"),
    *(".jfif", ".jpeg", ".jpg", ".pbm", ".pgm", ".ppm"),
}
MAX_PIXELS = 170_000_000

_UNSUPPORTED = {".heic", ".heif", ".avif", ".dcm", ".cr2", ".nef", ".dng", ".svg", ".psd"}
_PARTS = {
    "train": ("train", "training"),
    "validation": ("val", "valid", "validation"),
    "test": ("test", "testing"),
}
_MIN_FILES_TO_CACHE = 1_000
_CACHE_VERSION = 1


def read_folder(folder: Path, request: Request) -> Source:
    if not (parts := _find_parts(folder)):
        return Source(_read_classes(folder, request))
    if request.only in parts:
        parts = {request.only: parts[request.only]}
    found: dict[str, Examples | None] = {"train": None}
    for part, path in parts.items():
        examples = _read_classes(path, request)
        if examples.targets is None and part != "train" and request.only is None:
            log.warning(f"Leaving out {path}, whose images are not in class folders.")
            continue
        assert isinstance(examples.inputs, Images)
        _, height, width, n_channels = examples.inputs.pixels.shape
        found[part], request = examples, replace(request, sizing=Sizing((n_channels, height, width)))
    if all(examples is None for examples in found.values()):
        raise InputError(f"{folder} has no images in class folders.")
    return Source(**found)


def _find_parts(folder: Path) -> dict[str, Path]:
    """Folders such as train, test_set or seg_val. Beside other classes, a flat train/ is a class too."""
    inner, parts = _subfolders(folder), {}
    for path in sorted(inner, key=lambda path: -len(path.name)):  # so that train wins over train_extra
        words = re.split(r"[\W_]+", path.name.lower())
        for part, names in _PARTS.items():
            if path.name.lower() in names or (set(words) & set(names) and _subfolders(path)):
                parts[part] = path / path.name if _subfolders(path) == [path / path.name] else path
    is_split = len(parts) == len(inner) or ("train" in parts and _subfolders(parts["train"]))
    return {part: parts[part] for part in _PARTS if part in parts} if is_split else {}


def _subfolders(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        return sorted(Path(entry.path) for entry in entries if entry.is_dir() and not _is_hidden(entry.name))


def _read_classes(folder: Path, request: Request) -> Examples:
    names = _list_pictures(folder)
    loose = [name for name in names if "/" not in name]
    if loose and len(loose) < len(names) and request.only is None:
        log.warning(
            f"{folder}: leaving out {count(len(loose), 'image')} in no class folder: {listing(loose)}."
        )
        names, loose = [name for name in names if "/" in name], []
    below = Counter(folders[1] for folders in {tuple(n.split("/")[:2]) for n in names if n.count("/") > 1})
    if request.only is None and (shared := sorted(name for name, n in below.items() if n > 1)):
        log.warning(
            f"{folder}: several class folders have the subfolders {listing(shared)}. If those are the "
            "classes, name the folders above them train and test."
        )
    labels = None if loose else [unicodedata.normalize("NFC", name.partition("/")[0]) for name in names]
    return read_files(str(folder), [f"{folder}/{name}" for name in names], names, labels, request)


def _list_pictures(folder: Path) -> list[str]:
    """Paths relative to `folder`, sorted."""
    names, unsupported = [], []
    for parent, folders, files in os.walk(folder, followlinks=True):
        here = Path(parent).resolve()
        folders[:] = [
            f for f in folders if not _is_hidden(f) and not here.is_relative_to((here / f).resolve())
        ]
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        for file in files:
            suffix = "" if _is_hidden(file) else file[file.rfind(".") :].lower()
            names += [prefix + file] if suffix in SUFFIXES else []
            unsupported += [prefix + file] if suffix in _UNSUPPORTED else []
    if unsupported:
        log.warning(f"{folder}: skipping {listing(sorted(unsupported))}. Convert such files to PNG or JPEG.")
    if not names:
        raise InputError(
            f"{folder} holds no images, IDX files, CIFAR-10 batches or SARCOS files. "
            "For a table, give its file."
        )
    return sorted(names)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def read_files(
    origin: str, paths: Sequence[str | Path], names: list[str], labels: list[str] | None, request: Request
) -> Examples:
    """Decode images to one shape. Broken ones are named and skipped."""
    shape = request.sizing.shape
    if shape is None:
        headers = [_opened(path, picture_shape) for path in paths[:: max(1, len(paths) // 500)]]
        shape = request.sizing.choose([h for h in headers if not isinstance(h, str)] or [(1, 1, 1)])
    pixels, faults = (_decode_cached if len(paths) >= _MIN_FILES_TO_CACHE else _decode)(paths, shape)
    if faults:
        reasons = listing(f"{names[position]} ({fault})" for position, fault in faults.items())
        if not len(pixels):
            raise InputError(f"{origin}: no image can be read: {reasons}.")
        log.warning(f"{origin}: skipping {count(len(faults), 'broken image')}: {reasons}.")
    kept = [position for position in range(len(paths)) if position not in faults]
    targets = Table.of(origin, [labels[position] for position in kept], ["class"]) if labels else None
    return Examples(
        origin, Images(pixels, [names[position] for position in kept]), targets, class_labels=True
    )


def _opened(path: str | Path, use: Callable[[Image.Image], T]) -> T | str:
    """What `use` makes of a picture, or why it cannot be read."""
    try:
        with Image.open(path) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                return f"over the limit of {MAX_PIXELS:,} pixels"
            return use(picture)
    except InputError:
        raise
    except Image.UnidentifiedImageError:
        return "not an image"
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        return str(error)


def _decode(paths: Sequence[str | Path], shape: ImageShape) -> tuple[np.ndarray, dict[int, str]]:
    def decode(path: str | Path) -> np.ndarray | str:
        return _opened(path, lambda picture: picture_pixels(picture, shape))

    pixels, faults = allocate((len(paths), *shape[1:], shape[0]), np.uint8), dict[int, str]()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        are_large = _stamp(paths[0])[0] > 20_000  # threads only slow small files down
        for start in range(0, len(paths), 256):
            decoded = (pool.map if are_large else map)(decode, paths[start : start + 256])
            for position, image in enumerate(decoded, start):
                if isinstance(image, str):
                    faults[position] = image
                else:
                    pixels[position - len(faults)] = image
    return pixels[: len(paths) - len(faults)], faults


def _decode_cached(paths: Sequence[str | Path], shape: ImageShape) -> tuple[np.ndarray, dict[int, str]]:
    """Decode once for as long as the files stay the same, and map the result from the cache."""
    state = [_CACHE_VERSION, shape, str(Path(paths[0]).resolve()), [(str(p), _stamp(p)) for p in paths]]
    stem = cache_folder() / "images" / hashlib.sha256(json.dumps(state).encode()).hexdigest()[:24]
    array_file, faults_file = stem.with_suffix(".npy"), stem.with_suffix(".json")
    with suppress(OSError, ValueError, EOFError):
        return np.load(array_file, mmap_mode="c"), dict(json.loads(faults_file.read_text("utf-8")))
    log.info(f"Decoding {len(paths):,} images; later runs will find them in {stem.parent}.")
    pixels, faults = _decode(paths, shape)
    try:
        with replacing(array_file) as draft:
            np.save(draft, pixels)
        write_json(faults_file, list(faults.items()))
    except OSError as error:
        log.warning(f"The decoded images could not be cached: {error}")
    return pixels, faults


def _stamp(path: str | Path) -> tuple[int, int]:
    try:
        status = os.stat(path)  # noqa: PTH116 - making a Path for each of a million files is slow
    except OSError:
        return 0, 0
    return status.st_size, status.st_mtime_ns
