"""The built-in routers. Each gives the logit of going left."""

from torch import nn

from ant_nas.model import solvers
from ant_nas.model.layers import GlobalAverage, at_least, convolution, n_channels_of, perceptron
from ant_nas.model.registry import Shape, register_router


@register_router("linear")
def linear(shape: Shape) -> nn.Module:
    """A linear function of all the features."""
    return solvers.linear(shape, 1)


@register_router("gap")
def gap(shape: Shape) -> nn.Module:
    """Global average pooling, then a linear function."""
    return solvers.gap(shape, 1)


@register_router("mlp")
def mlp(shape: Shape, *, width: int = 32, layers: int = 1, activation: str = "relu") -> nn.Module:
    """A perceptron with `layers` hidden layers."""
    return perceptron(shape, 1, width, layers, activation)


@register_router("conv")
def conv(
    shape: Shape,
    *,
    width: int = 16,
    kernel: int = 3,
    layers: int = 1,
    dense_layers: int = 1,
    batch_norm: bool = True,
) -> nn.Module:
    """`layers` convolutions, global average pooling, then `dense_layers` fully connected layers."""
    at_least(1, layers=layers, dense_layers=dense_layers)
    network = nn.Sequential()
    for n_channels in [n_channels_of(shape)] + [width] * (layers - 1):
        network.extend(convolution(n_channels, width, kernel, batch_norm, "relu"))
    network.append(GlobalAverage())
    return network.extend(perceptron((width,), 1, width // 2 + 1, dense_layers - 1, "relu"))
