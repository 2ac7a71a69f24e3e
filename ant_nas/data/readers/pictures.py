"""Decoding image files, with a cache for large sets."""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image

from ant_nas.common.errors import InputError, count, listing
from ant_nas.common.files import cache_folder, replacing, write_json
from ant_nas.data.examples import Examples, Images
from ant_nas.data.images.pixels import ImageShape, allocate, picture_pixels, picture_shape
from ant_nas.data.readers.options import ReadOptions
from ant_nas.data.tables.table import Table

log = logging.getLogger(__name__)
T = TypeVar("T")

SUFFIXES = {
    *(".bmp", ".gif", ".png", ".tif", ".tiff", ".webp"),
    *(".jfif", ".jpeg", ".jpg", ".pbm", ".pgm", ".ppm"),
}
MAX_PIXELS = 170_000_000


_MIN_FILES_TO_CACHE = 1_000
_CACHE_VERSION = 1


def read_files(
    origin: str, paths: Sequence[str | Path], names: list[str], labels: list[str] | None, options: ReadOptions
) -> Examples:
    """Decode images to one shape. Broken ones are named and skipped."""
    shape = options.sizing.for_count(len(paths)).shape
    if shape is None:
        headers = [_opened(path, picture_shape) for path in paths[:: max(1, len(paths) // 500)]]
        shape = options.sizing.choose([h for h in headers if not isinstance(h, str)] or [(1, 1, 1)])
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
        return getattr(error, "strerror", None) or str(error)


def _decode(paths: Sequence[str | Path], shape: ImageShape) -> tuple[np.ndarray, dict[int, str]]:
    def decode(path: str | Path) -> np.ndarray | str:
        return _opened(path, lambda picture: picture_pixels(picture, shape))

    pixels = allocate((len(paths), *shape[1:], shape[0]), np.uint8)
    faults = dict[int, str]()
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
    array_file = stem.with_suffix(".npy")
    faults_file = stem.with_suffix(".json")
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
