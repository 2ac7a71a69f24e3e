"""The stages of a timm model as transformers. They are built without weights, so nothing is downloaded."""

import copy
import json
from collections.abc import Iterator
from functools import cache
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from ant_nas.common.lazy import require
from ant_nas.model.lowered.operations import Affine
from ant_nas.model.modules.layers import n_channels_of
from ant_nas.model.modules.memo import Memo
from ant_nas.model.modules.registry import Shape, register_transformer
from ant_nas.model.torch_state import seeded

BACKBONE = "timm_stages"
_PROBE_SIDE = 64
"""Most networks halve their map five times, which leaves 2 cells of this. A larger probe is only slower."""
_BLANK = {"num_classes": 0, "pretrained": False, "checkpoint_path": None}
"""These overrule the arguments, which come from a file and so must not make timm open another."""

feature_memo = Memo()
"""What frozen stages have given in this process."""


@register_transformer(BACKBONE)
def backbone(
    shape: Shape,
    *,
    model: str = "resnet18",
    arguments: dict[str, Any] | None = None,
    start: int = 0,
    stop: int | None = None,
    frozen: bool = True,
) -> nn.Module:
    """Stages of a timm architecture. `--backbone` places them, and gives them their weights."""
    n_channels_of(shape)
    arguments = arguments or {}
    stages = blank_stages(model, arguments)[start:stop]
    n_channels = arguments.get("in_chans") or 3
    return Stages(copy.deepcopy(stages), frozen, takes_images=start == 0, n_channels=n_channels)


class Stages(nn.Module):
    """Batch norm keeps its pretrained statistics, of which a few small batches would make a poor estimate."""

    origin: Tensor
    """A digest of the pretrained weights that they were given; until then, 0."""
    factor: Tensor
    shift: Tensor
    """These turn standardised images into what the first stage expects."""

    def __init__(self, stages: list[nn.Module], frozen: bool, takes_images: bool, n_channels: int) -> None:
        super().__init__()
        self.stages = nn.Sequential(*stages).requires_grad_(not frozen).eval()
        self.frozen = frozen
        self.takes_images = takes_images
        self.register_buffer("factor", torch.ones(n_channels))
        self.register_buffer("shift", torch.zeros(n_channels))
        self.register_buffer("origin", torch.zeros((), dtype=torch.long))

    def train(self, mode: bool = True) -> "Stages":
        return super().train(False)

    def forward(self, x: Tensor) -> Tensor:
        if self.frozen and feature_memo.applies_to(x) and (origin := int(self.origin)):
            return feature_memo.call(self._compute, origin, x)
        return self._compute(x)

    def _compute(self, x: Tensor) -> Tensor:
        return self.stages(Affine(self.factor, self.shift)(x) if self.takes_images else x)


def timm() -> ModuleType:
    return require("timm", extra="backbones", purpose="A pretrained backbone")


def input_shape(config: dict[str, Any], arguments: dict[str, Any]) -> tuple[int, int, int]:
    """Return the shape that a network was built for. Its arguments overrule timm's description of it."""
    n_channels, *sides = config["input_size"]
    size = (config.get("fixed_input_size") and arguments.get("img_size")) or sides
    height, width = (size, size) if isinstance(size, int) else size
    return arguments.get("in_chans") or n_channels, height, width


def least_side(config: dict[str, Any]) -> int:
    """Return the side of the smallest square that timm's description allows."""
    return max((config.get("min_input_size") or (1, 1))[-2:])


def stages_of(network: Any, arguments: dict[str, Any] | None = None) -> list[nn.Module]:
    """Cut a network without its classifier wherever its map is about to shrink.

    One whose features are not its layers in a row, such as a vision transformer, is a single stage.
    """
    config = network.eval().pretrained_cfg
    shape = input_shape(config, arguments or {})
    side = max(_PROBE_SIDE, least_side(config))
    if not config.get("fixed_input_size") and runs_on(network, small := (shape[0], side, side)):
        shape = small
    with torch.no_grad(), seeded(0):
        x = torch.randn(1, *shape)
        stages = _cut(network, x, network.forward_features(x))
    return stages or [network]


@torch.no_grad()
def runs_on(network: nn.Module, shape: Shape) -> bool:
    """Try an image of this shape, since timm states the limits of few networks, and not Inception's."""
    try:
        network(torch.zeros(1, *shape))
    except (AssertionError, RuntimeError, ValueError):
        return False
    return True


def _cut(network: Any, x: Tensor, features: Tensor) -> list[nn.Module] | None:
    described = getattr(network, "feature_info", [])
    ends = {each["module"] for each in list(described)[:-1]}
    stages: list[nn.Module] = [stage := nn.Sequential()]
    for name, layer in _layers(network):
        try:
            x = layer(x)
        except (AssertionError, TypeError, RuntimeError, ValueError):
            return None
        stage.append(layer)
        if not isinstance(x, Tensor) or x.ndim != 4:
            return None
        if x.shape == features.shape and torch.equal(x, features):
            return stages if x.shape[1] == network.num_features else None
        if name in ends:
            stages.append(stage := nn.Sequential())
    return None


def _layers(network: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    for name, child in network.named_children():
        if type(child) is nn.Sequential and name in ("blocks", "stages", "features"):
            yield from ((f"{name}.{inner}", layer) for inner, layer in child.named_children())
        else:
            yield name, child


def blank_stages(model: str, arguments: dict[str, Any]) -> list[nn.Module]:
    """Return an architecture's stages with random weights. They are shared, so copy them before a change."""
    return _blank_stages(model, json.dumps(arguments))


@cache
def _blank_stages(model: str, arguments: str) -> list[nn.Module]:
    parsed = json.loads(arguments)
    with seeded(0):
        return stages_of(timm().create_model(model, **parsed | _BLANK), parsed)
