"""The built-in transformers."""

import math
from functools import partial

from torch import nn

from ant_nas.model.feature_layout import AUTO, FeatureLayout
from ant_nas.model.modules.embeddings import Ramps, Waves
from ant_nas.model.modules.layers import (
    Residual,
    at_least,
    convolution,
    max_pool,
    n_channels_of,
    nonlinearity,
    separable_convolution,
)
from ant_nas.model.modules.lookup import Curves, LookupLayer
from ant_nas.model.modules.registry import Shape, register_transformer

_MOST_COLOURS = 3
_UNITS_PER_CURVE = 24
"""A narrow layer gets fewer curves of each feature, which under a cap would take all the parameters."""


@register_transformer("conv")
def conv(
    shape: Shape,
    *,
    width: int = 32,
    kernel: int = 3,
    layers: int = 1,
    batch_norm: bool = True,
    activation: str = "relu",
    pool_early: bool = False,
    pool_first: bool = False,
    strided: bool = False,
    residual: bool = False,
    separable: bool = False,
    downsample: bool = False,
) -> nn.Module:
    """`layers` convolutions, which may be depthwise-`separable`, and all but the first `residual`.

    A due max-pool comes last; with `pool_early`, straight after the first convolution; and with `pool_first`,
    before it, unless that would throw away the image's own pixels. With `strided`, the first convolution
    skips every other pixel instead.
    """
    at_least(1, layers=layers)
    n_channels = n_channels_of(shape)
    takes_image = n_channels <= _MOST_COLOURS
    layer = separable_convolution if separable else convolution
    first = convolution if takes_image else layer  # one filter a colour would see too little
    block = first(n_channels, width, kernel, batch_norm, activation, 2 if downsample and strided else 1)
    after_first = len(block) - 1 - batch_norm
    for _ in range(layers - 1):
        following = layer(width, width, kernel, batch_norm, activation)
        block += [Residual(*following)] if residual else following
    if downsample and not strided:
        position = after_first if pool_early or pool_first else len(block)
        position = 0 if pool_first and not takes_image else position
        block[position:position] = max_pool(shape)
    return nn.Sequential(*block)


@register_transformer("all_cnn")
def all_cnn(shape: Shape, *, width: int = 96, batch_norm: bool = True, dropout: float = 0.5) -> nn.Module:
    """All-CNN-C of Springenberg et al. (2014) but for its last layer, which the `gap` solver stands for."""
    layer = partial(convolution, batch_norm=batch_norm, activation="relu")
    network = nn.Sequential()
    n_channels = n_channels_of(shape)
    for n_out in (width, 2 * width):
        network.extend([*layer(n_channels, n_out, 3), *layer(n_out, n_out, 3)])
        network.extend([*layer(n_out, n_out, 3, stride=2), nn.Dropout(dropout)])
        n_channels = n_out
    return network.extend([*layer(n_channels, n_channels, 3), *layer(n_channels, n_channels, 1)])


@register_transformer("dense")
def dense(
    shape: Shape,
    *,
    width: int = 128,
    layers: int = 1,
    batch_norm: bool = False,
    activation: str = "silu",
    dropout: float = 0.0,
    lookup: str | None = None,
) -> nn.Module:
    """`layers` fully connected layers. With a `lookup`, the first looks categories up."""
    at_least(1, width=width, layers=layers)
    layout = _layout(lookup, shape)
    block = nn.Sequential(nn.Flatten())
    for n, n_inputs in enumerate([math.prod(shape)] + [width] * (layers - 1)):
        if layout and n == 0:
            block.append(LookupLayer(layout, width, curves=None))
        else:
            block.append(nn.Linear(n_inputs, width, bias=not batch_norm))
        block.extend([nn.BatchNorm1d(width)] if batch_norm else [])
        block.extend(_activation(activation, dropout))
    return block


@register_transformer("ramps")
def ramps(
    shape: Shape,
    *,
    width: int = 128,
    size: int = 2,
    activation: str = "silu",
    dropout: float = 0.0,
    lookup: str | None = None,
) -> nn.Module:
    """A fully connected layer on the features and up to `size` learned piecewise-linear curves of each."""
    at_least(0, size=size)
    at_least(1, width=width)
    size = min(size, (width - 1) // _UNITS_PER_CURVE)
    curves = Curves(partial(Ramps, size=size), size)
    return _curved(shape, curves, width, activation, dropout, lookup)


@register_transformer("periodic")
def periodic(
    shape: Shape,
    *,
    width: int = 128,
    size: int = 4,
    frequency: float = 1.0,
    activation: str = "silu",
    dropout: float = 0.0,
    lookup: str | None = None,
) -> nn.Module:
    """A fully connected layer on the features and up to `size` learned waves of each."""
    at_least(0, size=size)
    at_least(1, width=width)
    size = min(size, math.ceil(width / _UNITS_PER_CURVE))
    curves = Curves(partial(Waves, size=size, frequency=frequency), size)
    return _curved(shape, curves, width, activation, dropout, lookup)


def _curved(
    shape: Shape, curves: Curves, width: int, activation: str, dropout: float, lookup: str | None
) -> nn.Module:
    """Build one layer on curves of all the features or, with a `lookup`, of the numbers among them."""
    if layout := _layout(lookup, shape):
        return nn.Sequential(LookupLayer(layout, width, curves), *_activation(activation, dropout))
    n_features = math.prod(shape)
    layer = dense((n_features * (curves.size + 1),), width=width, activation=activation, dropout=dropout)
    return nn.Sequential(curves.make(n_features), layer) if curves.size else layer


def _layout(lookup: str | None, shape: Shape) -> FeatureLayout | None:
    """Return the layout, if it has anything to look up. Where growth has filled none in, there is none."""
    if lookup is None or lookup == AUTO:
        return None
    layout = FeatureLayout.parse(lookup, math.prod(shape))
    return None if layout.has_only_numbers else layout


def _activation(name: str, dropout: float) -> list[nn.Module]:
    return [nonlinearity(name), nn.Dropout(dropout)] if dropout else [nonlinearity(name)]
