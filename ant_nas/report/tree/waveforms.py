"""A window as a small picture: its channels as lines or, for sound, its spectrogram."""

import numpy as np
import torch
from matplotlib import colormaps
from PIL import Image, ImageDraw

from ant_nas.data.signals.encoding import SignalEncoding
from ant_nas.model.lowered.signals import LogMel, Relative
from ant_nas.model.lowered.spectra import fft_size_for, mel_bands

_SIDE = 64
_N_BANDS = 32
_REACH = 3.0
"""All waveforms have one scale, of so many deviations of the training data, so that stillness looks still."""
_LINE_COLORS = ("#1d4ed8", "#dc2626", "#047857", "#b45309", "#7e22ce", "#0e7490")
"""More channels than these would be a tangle, and are left out."""
_N_COLORS = 32
"""A palette keeps the file small, and a run keeps hundreds of them."""
_FINER = 3
"""Lines are drawn so many times as large and then shrunk, which smooths them."""


def picture_of(window: torch.Tensor, encoding: SignalEncoding) -> Image.Image:
    """`window` is standardised, [channels, 1, time]."""
    return (
        _spectrogram(window, encoding.windowing.rate)
        if encoding.is_sound
        else _waveforms(window[:, 0].numpy())
    )


def _spectrogram(window: torch.Tensor, rate: float | None) -> Image.Image:
    length = window.shape[2]
    step = max(1, length // _SIDE)
    bands = mel_bands(min(length, fft_size_for(2 * step)), _N_BANDS, rate)
    depths = Relative()(LogMel(**bands, is_sharp=True, step=step)(window[None, :1]))[0, :, 0]
    colors = colormaps["magma"](1 + depths.flip(0).numpy() / Relative.DEPTH, bytes=True)
    return Image.fromarray(colors[..., :3]).resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)


def _waveforms(channels: np.ndarray) -> Image.Image:
    side = _FINER * _SIDE
    picture = Image.new("RGB", (side, side), "#f1f5f9")
    pen = ImageDraw.Draw(picture)
    across = np.linspace(0, side - 1, channels.shape[1])
    for samples, color in reversed(list(zip(channels, _LINE_COLORS, strict=False))):
        down = (1 - np.tanh(samples / _REACH)) / 2 * (side - 1)
        pen.line(list(zip(across.tolist(), down.tolist(), strict=True)), color, width=_FINER)
    return picture.reduce(_FINER).quantize(_N_COLORS)
