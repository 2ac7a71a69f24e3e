"""The modules for signals. A front end is a tree's first transformer, so it is searched and costed as one."""

import math

from torch import nn

from ant_nas.model.lowered import signals as ops
from ant_nas.model.lowered.spectra import MIN_FRAME, fft_size_for, mel_bands, octave_bands
from ant_nas.model.modules.layers import at_least
from ant_nas.model.modules.registry import Shape, register_router, register_solver, register_transformer
from ant_nas.model.modules.signal_layers import (
    Beside,
    Fixed,
    fully_connected,
    over_time,
    summary_of,
    window_of,
)

SAMPLES = "samples"
STATISTICS = "statistics"
LOG_MEL = "log_mel"
FRONT_ENDS = (SAMPLES, STATISTICS, LOG_MEL)
SECOND_LOOK = "second_look"
TEMPORAL = "temporal"
POOLED = "pooled"

_POSITIONS = 32
"""A first convolution leaves about so many, which two more halve to 8."""
_MAX_STRIDE = 16
"""The first kernel spans two strides, and a longer one would take most of a small model's bytes."""
_MAX_STATISTICS_FRAME = 256
"""A longer window's spectrum is the mean of several frames', which bounds the FFT's table and its buffer."""
_MIN_OVERLAP = 1.25
"""A frame is at least so many steps long, so that no sample lies only in the faint ends of two tapers."""
_MAX_STEP_ERROR = 1.35
"""A step may differ by this factor from the one that was asked for, in order to divide the hop."""
_SECOND_LOOK_WIDTHS = (1.0, 1.65, 2.3)
"""These multiples of its `width` rise as the map shortens. They are a guess."""


@register_transformer(SAMPLES)
def samples(shape: Shape, *, width: int = 16, positions: int = _POSITIONS, compand: bool = True) -> nn.Module:
    """A convolution of the raw samples, with a stride that leaves about `positions` of them.

    With `compand`, it sees each channel's mean, and apart from that the square root of its movement.
    """
    return nn.Sequential(*_on_samples(shape, width, positions, compand)[0])


@register_transformer(STATISTICS)
def statistics(shape: Shape, *, width: int = 48, bands: int = 6, carry: bool = False) -> nn.Module:
    """A fully connected layer on each channel's moments and band energies, and on their correlations.

    With `carry`, the samples' movement follows its outputs, for a `second_look` at it.
    """
    at_least(0, bands=bands)
    n_channels, length = window_of(shape)
    frame = length // math.ceil(length / _MAX_STATISTICS_FRAME)
    operation = ops.Statistics(**octave_bands(frame, bands), is_sharp=False)
    n_features = operation.n_features(n_channels)
    n_samples = n_channels * length
    layers = [
        Fixed(operation, operation.n_macs(n_channels, length) + carry * n_samples),
        nn.BatchNorm1d(n_features),
        *fully_connected(n_features, width),
    ]
    if not carry:
        return nn.Sequential(*layers)
    return Beside(ops.KeepMovement(width), *layers, Fixed(ops.Excerpt(0, width, (width + n_samples,))))


@register_transformer(LOG_MEL)
def log_mel(
    shape: Shape,
    *,
    width: int = 32,
    bands: int = 16,
    frames: int = 40,
    relative: bool = True,
    band_dropout: float = 0.1,
    rate: float | None = None,
    hop: int = 0,
) -> nn.Module:
    """A convolution of the log-mel `bands` of about so many `frames`, which are `relative` to the loudest.

    Growth fills in the data's `rate` and `hop`. The frames' step divides the hop, so a stream can keep them.
    """
    at_least(1, bands=bands, frames=frames)
    n_channels, length = window_of(shape)
    if length < MIN_FRAME:
        raise ValueError(f"it needs a window of at least {MIN_FRAME} samples.")
    step = _step_within(hop, max(1, round(length / frames)))
    frame = min(length, fft_size_for(math.ceil(_MIN_OVERLAP * step)))
    constants = mel_bands(frame, bands, rate)
    operation = ops.LogMel(**constants, is_sharp=True, step=step, is_shared=hop > 0 and hop % step == 0)
    n_rows = n_channels * operation.n_bands
    return nn.Sequential(
        Fixed(operation, operation.n_macs(n_channels, length)),
        Fixed(ops.Relative()) if relative else nn.Identity(),
        nn.BatchNorm2d(n_rows),
        nn.Dropout2d(band_dropout),
        *over_time((n_rows, 1, operation.n_frames(length)), width, kernel=3, stride=1)[0],
    )


@register_transformer(TEMPORAL)
def temporal(shape: Shape, *, width: int = 24, kernel: int = 5, downsample: bool = False) -> nn.Module:
    """A convolution over time, with a stride of 2 if that is due. After statistics it is fully connected."""
    if len(shape) == 1:
        return nn.Sequential(*fully_connected(shape[0], width))
    return nn.Sequential(*over_time(shape, width, kernel, 2 if downsample else 1)[0])


@register_transformer(SECOND_LOOK)
def second_look(
    shape: Shape, *, width: int = 12, kernel: int = 5, segments: int = 1, channels: int = 1, window: int = 1
) -> nn.Module:
    """Three convolutions of the samples that `statistics` has carried, which add to its outputs.

    Growth places it, and fills in the data's `channels` and `window`.
    """
    n_samples = channels * window
    if len(shape) != 1 or (n_features := shape[0] - n_samples) < 1:
        raise ValueError(f"it follows {STATISTICS} with carry=true, where growth places it.")
    first, *later = (round(width * factor) for factor in _SECOND_LOOK_WIDTHS)
    signal = (channels, 1, window)
    layers, shape = _on_samples(signal, first, positions=_POSITIONS, compand=False)
    for each in later:
        more, shape = over_time(shape, each, kernel, stride=2)
        layers += more
    summary, n_summed = summary_of(shape, segments)
    return nn.Sequential(
        Beside(
            ops.KeepExcerpt(ops.Excerpt(0, n_features, (n_features,))),
            Fixed(ops.Excerpt(n_features, n_samples, signal)),
            *layers,
            summary,
            nn.Linear(n_summed, n_features),
        ),
        nn.ReLU(),
        # As a map, the result is not taken for a vector that still carries samples.
        Fixed(ops.Excerpt(0, n_features, (n_features, 1, 1))),
    )


@register_solver(POOLED)
def pooled(shape: Shape, n_outputs: int, *, segments: int = 1, carried: int = 0) -> nn.Module:
    """A linear function of the mean and the maximum over time, or of the means of several `segments`.

    Of a vector it leaves out the samples that are `carried`, which growth counts.
    """
    if len(shape) > 1:
        summary, n_features = summary_of(shape, segments)
    else:
        n_features = shape[0] - carried
        summary = Fixed(ops.Excerpt(0, n_features, (n_features,))) if carried else nn.Identity()
    return nn.Sequential(summary, nn.Linear(n_features, n_outputs))


@register_router(POOLED)
def pooled_router(shape: Shape, *, segments: int = 1, carried: int = 0) -> nn.Module:
    """A linear function of what the solver of this name sees."""
    return pooled(shape, 1, segments=segments, carried=carried)


def _on_samples(shape: Shape, width: int, positions: int, compand: bool) -> tuple[list[nn.Module], Shape]:
    at_least(1, positions=positions)
    n_channels, length = window_of(shape)
    stride = min(_MAX_STRIDE, max(1, round(length / positions)))
    # Companding takes a sum and a product for each sample.
    before: list[nn.Module] = [Fixed(ops.Compand(), 2 * n_channels * length)] if compand else []
    seen = (2 * n_channels if compand else n_channels, 1, length)
    layers, shape = over_time(seen, width, kernel=max(3, 2 * stride - 1), stride=stride)
    return before + layers, shape


def _step_within(hop: int, wanted: int) -> int:
    """Return the divisor of `hop` that is nearest to the wanted step, unless none is near."""
    near = range(math.ceil(wanted / _MAX_STEP_ERROR), math.floor(wanted * _MAX_STEP_ERROR) + 1)
    return min(
        (step for step in near if hop % step == 0), key=lambda step: abs(step - wanted), default=wanted
    )
