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
    stages = _blank_stages(model, json.dumps(arguments or {}))[start:stop]
    return Stages(copy.deepcopy(stages), frozen, takes_images=start == 0)


class Stages(nn.Module):
    """Batch norm keeps its pretrained statistics, of which a few small batches would make a poor estimate."""

    origin: Tensor
    """A digest of the pretrained weights that they were given; until then, 0."""
    factor: Tensor
    shift: Tensor
    """These turn standardised images into what the first stage expects."""

    def __init__(self, stages: list[nn.Module], frozen: bool, takes_images: bool) -> None:
        super().__init__()
        self.stages = nn.Sequential(*stages).requires_grad_(not frozen).eval()
        self.frozen = frozen
        self.takes_images = takes_images
        self.register_buffer("factor", torch.ones(3))
        self.register_buffer("shift", torch.zeros(3))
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


def stages_of(network: Any) -> list[nn.Module]:
    """A network without its classifier, cut wherever its map is about to shrink.

    One whose features are not its layers in a row, such as a vision transformer, is a single stage.
    """
    config = network.eval().pretrained_cfg
    size = config["input_size"] if config.get("fixed_input_size") else (3, _PROBE_SIDE, _PROBE_SIDE)
    with torch.no_grad(), seeded(0):
        x = torch.randn(1, *size)
        stages = _cut(network, x, network.forward_features(x))
    return stages or [network]


def _cut(network: Any, x: Tensor, features: Tensor) -> list[nn.Module] | None:
    described = getattr(network, "feature_info", [])
    ends = {each["module"] for each in list(described)[:-1]}
    stages: list[nn.Module] = [stage := nn.Sequential()]
    for name, layer in _layers(network):
        try:
            x = layer(x)
        except (TypeError, RuntimeError, ValueError):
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


@cache
def _blank_stages(model: str, arguments: str) -> list[nn.Module]:
    with seeded(0):
        return stages_of(timm().create_model(model, **json.loads(arguments) | {"num_classes": 0}))
