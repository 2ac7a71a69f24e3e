"""Bringing pictures and arrays to one shape."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image, ImageOps

from ant_nas.common.errors import InputError
from ant_nas.common.files import cache_folder

ImageShape = tuple[int, int, int]
"""(channels, height, width)."""

_GREY_MODES = {"1", "L", "LA", "I", "I;16", "I;16B", "I;16L", "F"}
_MAX_BYTES_IN_MEMORY = 2**30
_MAX_CHANNELS = 64


@dataclass(frozen=True)
class Sizing:
    """The shape to give images: a model's, or else their usual one, shrunk to `longest_side`."""

    shape: ImageShape | None = None
    longest_side: int = 64

    def for_count(self, n_images: int) -> "Sizing":
        """Return the sizing for a set of so many images. Readers call this before they decode any."""
        return self

    def choose(self, shapes: Sequence[ImageShape]) -> ImageShape:
        if self.shape:
            return self.shape
        channels, heights, widths = np.array(shapes).T
        sides = np.median(heights), np.median(widths)
        height, width = (max(1, round(side * min(1, self.longest_side / max(sides)))) for side in sides)
        return int(channels.max()), height, width


def picture_shape(picture: Image.Image) -> ImageShape:
    """From the header alone, and after the turn that EXIF asks for."""
    is_turned = "exif" in picture.info and picture.getexif().get(0x0112, 1) in (5, 6, 7, 8)
    height, width = picture.size if is_turned else picture.size[::-1]
    return 1 if picture.mode in _GREY_MODES else 3, height, width


def picture_pixels(picture: Image.Image, shape: ImageShape) -> np.ndarray:
    """uint8 [H, W, C]: upright, on white where it is transparent, and stretched to `shape`."""
    n_channels, height, width = shape
    if n_channels not in (1, 3):
        raise InputError(
            f"The model takes images of {n_channels} channels, so it needs arrays, not pictures."
        )
    picture.draft(None, (2 * max(height, width),) * 2)  # JPEG can decode straight to a smaller size
    ImageOps.exif_transpose(picture, in_place=True)
    if picture.mode.startswith(("I", "F")):
        deep = np.asarray(picture, dtype=np.float32)
        white = 65_535 if picture.mode != "F" else 1 if deep.max() <= 1 else 255
        picture = Image.fromarray((deep * (255 / white)).round().clip(0, 255).astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    picture = picture.convert("L" if n_channels == 1 else "RGB").resize(
        (width, height), Image.Resampling.BILINEAR
    )
    return np.asarray(picture).reshape(height, width, n_channels)


def channels_last(array: np.ndarray, origin: str) -> np.ndarray:
    """View [N, H, W], [N, C, H, W] or [N, H, W, C] as the last. The channels are the shorter end."""
    if array.ndim == 3:
        return array[..., None]
    array = array.transpose(0, 2, 3, 1) if array.shape[1] < array.shape[3] else array
    if array.shape[3] > _MAX_CHANNELS:
        raise InputError(f"{origin} has images of {array.shape[3]} channels; the limit is {_MAX_CHANNELS}.")
    return array


def array_pixels(array: np.ndarray, sizing: Sizing, origin: str) -> np.ndarray:
    """Images [N, H, W, C] at the chosen shape: uint8 if they hold bytes, else float32."""
    if array.dtype.kind not in "buif":
        raise InputError(f"{origin} holds {array.dtype} values, but images must be numbers.")
    if not array.size:
        raise InputError(f"{origin} holds no images.")
    if array.dtype.kind == "f" and not np.isfinite([array.min(), array.max()]).all():
        raise InputError(f"{origin} has pixels that are NaN or infinite.")
    own = array.shape[3], array.shape[1], array.shape[2]
    n_channels, height, width = shape = sizing.for_count(len(array)).choose([own])
    dtype = np.uint8 if array.dtype == np.uint8 else np.float32
    if own == shape and array.dtype == dtype and array.flags.c_contiguous:
        return array
    if own[0] != n_channels and not {own[0], n_channels} <= {1, 3}:
        raise InputError(f"{origin} has images of {own[0]} channels, but the model takes {n_channels}.")
    pixels = allocate((len(array), height, width, n_channels), dtype)
    for start in range(0, len(array), 256):
        x = torch.from_numpy(array[start : start + 256].astype(np.float32))
        if own[0] > n_channels:
            x = x @ torch.tensor([[0.299], [0.587], [0.114]])
        if own[1:] != shape[1:]:
            x = x.permute(0, 3, 1, 2)
            x = torch.nn.functional.interpolate(x, (height, width), mode="bilinear", antialias=True)
            x = x.permute(0, 2, 3, 1)
        pixels[start : start + 256] = (x.round() if dtype == np.uint8 else x).numpy()
    return pixels


def allocate(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """An empty array, on disk if it is large."""
    if np.prod(shape) * np.dtype(dtype).itemsize <= _MAX_BYTES_IN_MEMORY:
        return np.empty(shape, dtype)
    cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=cache_folder()) as file:
        return np.memmap(file, dtype, "w+", shape=shape)
