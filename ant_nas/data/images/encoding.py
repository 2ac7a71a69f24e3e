"""The fitted preprocessing of images."""

import logging
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np

from ant_nas.data.encoding import Augmentation, Encoding
from ant_nas.data.examples import Images
from ant_nas.data.images.augment import augment
from ant_nas.data.images.pixels import ImageShape, Sizing
from ant_nas.data.images.symmetry import is_mirror_symmetric
from ant_nas.data.images.synthetic import Blender
from ant_nas.data.readers.options import ReadOptions
from ant_nas.data.rows import Rows
from ant_nas.data.settings import AugmentSettings, DataSettings
from ant_nas.model.lowered.front_end import FrontEnd, as_floats
from ant_nas.model.lowered.operations import Standardise

log = logging.getLogger(__name__)

_MAX_VALUES_SAMPLED = 2**23
_N_IMAGES_CHECKED = 200
_MIN_IMAGES_TO_COMPARE = 20
_SURELY_BYTES = 20


_SMALL_BELOW = 20
"""A map with a shorter side would vanish if each of three blocks halved it."""
_LARGE_FROM = 48
"""From this side on, a root at full resolution would take most of a step's time."""


class ImageEncoding(Encoding):
    noun = "images"
    study = "images"
    sections = ("classes", "symmetric", "small_images", "large_images")

    kind: Literal["images"] = "images"
    shape: ImageShape
    black: float
    white: float
    """The range of the training pixels: 0 and 255 for pictures and bytes."""
    center: tuple[float, ...]
    scale: tuple[float, ...]

    @classmethod
    def fit(
        cls, images: Images, rows: np.ndarray, settings: DataSettings, reserved: list[str]
    ) -> tuple[Self, np.ndarray]:
        _, height, width, n_channels = images.pixels.shape
        stride = max(1, len(rows) * height * width * n_channels // _MAX_VALUES_SAMPLED)
        sample = images.pixels[rows[::stride]].reshape(-1, n_channels)
        black, white = (0, 255) if sample.dtype == np.uint8 else (sample.min(), sample.max())
        encoding = cls(
            shape=(n_channels, height, width),
            black=float(black),
            white=float(white),
            center=tuple(float(channel.mean(dtype=np.float64)) for channel in sample.T),
            scale=tuple(float(channel.std(dtype=np.float64)) or 1.0 for channel in sample.T),
        )
        return encoding, images.pixels

    def front_end(self) -> FrontEnd:
        standardise = Standardise(as_floats(self.center), as_floats(self.scale))
        return FrontEnd(self.shape, [standardise], takes_bytes=True)

    def read_options(self, options: ReadOptions) -> ReadOptions:
        return replace(options, sizing=Sizing(self.shape))

    def describe(self) -> dict[str, Any]:
        return {"black": self.black, "white": self.white}

    def traits(self, train: Rows) -> set[str]:
        side = max(self.shape[1:])
        applies = {
            "classes": not train.y.is_floating_point(),
            "small_images": side < _SMALL_BELOW,
            "large_images": side >= _LARGE_FROM,
            "symmetric": is_mirror_symmetric(train),
        }
        return {trait for trait in applies if applies[trait]}

    def augmentation(self, settings: AugmentSettings) -> Augmentation | None:
        return None if settings == AugmentSettings() else partial(augment, settings=settings)

    def synthesizer(self, train: Rows) -> Blender:
        return Blender(train)

    def _encode(self, images: Images, origin: str) -> np.ndarray:
        """Bring pixels into the training range, whether they come as pictures, bytes or fractions."""
        pixels = self._in_range(images, origin)
        self._announce_other_colours(pixels[:: max(1, len(pixels) // _N_IMAGES_CHECKED)], origin)
        return pixels

    def _in_range(self, images: Images, origin: str) -> np.ndarray:
        pixels = images.pixels
        if pixels.dtype == np.uint8:
            is_scaled = (self.black, self.white) != (0, 255) and (
                images.files is not None or pixels.max() > 2 * self.white
            )
            return self._from_bytes(pixels) if is_scaled else pixels
        if self.black < 0 or pixels.min() < 0:
            return pixels
        brightest = pixels.max()
        if brightest <= 1 and _SURELY_BYTES < self.white <= 255:
            return pixels * 255
        if self.white <= 1 and _SURELY_BYTES < brightest <= 255:
            log.warning(f"{origin} has pixels of 0 to 255, and training had 0 to 1, so they are rescaled.")
            return pixels / np.float32(255)
        return pixels

    def _from_bytes(self, pixels: np.ndarray) -> np.ndarray:
        return pixels * np.float32((self.white - self.black) / 255) + np.float32(self.black)

    def _announce_other_colours(self, sample: np.ndarray, origin: str) -> None:
        span = self.white - self.black
        low, high = float(sample.min()), float(sample.max())
        is_outside = low < self.black - span / 2 or high > self.white + span / 2
        if is_outside or (len(sample) >= _MIN_IMAGES_TO_COMPARE and high - low < span / 3):
            log.warning(
                f"{origin} has pixels of {low:g} to {high:g}, but training had "
                f"{self.black:g} to {self.white:g}. Scale them as the training images were."
            )
        elif len(sample) >= _MIN_IMAGES_TO_COMPARE and self.shape[0] == 3:
            trained = self.center[0] - self.center[2]
            given = sample[..., 0].mean(dtype=np.float64) - sample[..., 2].mean(dtype=np.float64)
            if abs(trained) > 0.1 * self.scale[0] and given / trained < -0.5:
                log.warning(
                    f"{origin}: red and blue seem swapped, as OpenCV has them. If so, give x[..., ::-1]."
                )
