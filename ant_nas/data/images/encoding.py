"""The fitted preprocessing of images."""

from typing import Literal, Self

import numpy as np

from ant_nas.common.errors import InputError
from ant_nas.common.schema import Schema
from ant_nas.data.examples import Examples, Images
from ant_nas.data.images.pixels import ImageShape
from ant_nas.data.normaliser import ImageNormaliser, Normaliser

_MAX_VALUES_SAMPLED = 2**23


class ImageEncoding(Schema):
    kind: Literal["images"] = "images"
    shape: ImageShape
    black: float
    white: float
    """The range of the training pixels: 0 and 255 for pictures and bytes."""
    center: tuple[float, ...]
    scale: tuple[float, ...]

    @classmethod
    def fit(cls, images: Images, rows: np.ndarray) -> Self:
        _, height, width, n_channels = images.pixels.shape
        stride = max(1, len(rows) * height * width * n_channels // _MAX_VALUES_SAMPLED)
        sample = images.pixels[rows[::stride]].reshape(-1, n_channels)
        black, white = (0, 255) if sample.dtype == np.uint8 else (sample.min(), sample.max())
        return cls(
            shape=(n_channels, height, width),
            black=float(black),
            white=float(white),
            center=tuple(float(channel.mean(dtype=np.float64)) for channel in sample.T),
            scale=tuple(float(channel.std(dtype=np.float64)) or 1.0 for channel in sample.T),
        )

    def normaliser(self) -> Normaliser:
        return ImageNormaliser(self.center, self.scale)

    def encode(self, examples: Examples) -> np.ndarray:
        """Pixels [N, H, W, C] in the training range, whether they come as pictures, bytes or fractions."""
        images = examples.inputs
        if not isinstance(images, Images):
            raise InputError(f"{examples.origin} is a table, but the model is for images.")
        pixels = images.pixels
        trained_on_bytes = (self.black, self.white) == (0, 255)
        if trained_on_bytes:
            are_fractions = pixels.dtype != np.uint8 and pixels.min() >= 0 and pixels.max() <= 1
            return pixels * 255 if are_fractions else pixels
        if pixels.dtype == np.uint8 and (images.files is not None or pixels.max() > 2 * self.white):
            return pixels * np.float32((self.white - self.black) / 255) + np.float32(self.black)
        return pixels
