"""A pretrained network, whose stages take the place of the study's transformers."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn

from ant_nas.common.errors import InputError, suggest
from ant_nas.data.dataset import Dataset
from ant_nas.data.images.encoding import ImageEncoding
from ant_nas.growth.layouts.trunks import Trunk
from ant_nas.growth.settings import TreeSettings
from ant_nas.model.architecture import weights_of
from ant_nas.model.modules.backbones import BACKBONE, Stages, feature_memo, stages_of, timm
from ant_nas.model.modules.spec import Spec
from ant_nas.model.nodes import Node
from ant_nas.model.torch_state import seeded
from ant_nas.predictor.signature import Signature
from ant_nas.training.failures import describe_failure


@dataclass(frozen=True)
class Backbone:
    model: str
    arguments: dict[str, Any]
    """With `model`, what timm builds the architecture from."""
    config: dict[str, Any]
    """timm's description of the inputs that it was trained on."""
    stages: list[nn.Module]

    @staticmethod
    def of(settings: TreeSettings) -> "Backbone | None":
        if not settings.backbone:
            return None
        # A process may outlive a change to the files, so their times are part of the cache's key.
        files = [Path(settings.backbone_weights or ""), *Path(settings.backbone).glob("*")]
        stamps = tuple(file.stat().st_mtime_ns for file in files if file.is_file())
        return _load(settings.backbone, settings.backbone_weights, stamps)

    @cached_property
    def digest(self) -> str:
        """This tells these weights from any others, wherever they lie."""
        digest = hashlib.sha256()
        for tensor in weights_of(nn.Sequential(*self.stages)).values():
            digest.update(tensor.numpy().tobytes())
        return digest.hexdigest()

    @property
    def side(self) -> int:
        return self.config["input_size"][-1]

    @property
    def takes_any_size(self) -> bool:
        return not self.config.get("fixed_input_size")


class BackboneTrunk(Trunk):
    """The last stages come one by one, and first all those before them, whose large maps are never cached."""

    is_required = True
    remedy = ", choose a smaller backbone, or raise growth.max_transformers so that fewer stages come first"

    def __init__(self, settings: TreeSettings, signature: Signature, backbone: Backbone) -> None:
        super().__init__(settings, signature)
        self._backbone = backbone
        if not settings.growth.max_transformers:
            raise InputError("A backbone's stages are transformers, so growth.max_transformers cannot be 0.")
        n_stages = len(backbone.stages)
        n_in_first = max(1, n_stages - settings.growth.max_transformers + 1)
        n_frozen = max(n_in_first, n_stages - settings.modules.tuned_stages)
        spec = Spec(name=BACKBONE).with_options(model=backbone.model, arguments=backbone.arguments)
        self._stages = [
            spec.with_options(start=0 if stop == n_in_first else stop - 1, stop=stop, frozen=stop <= n_frozen)
            for stop in range(n_in_first, n_stages + 1)
        ]

    def transformer(self, index: int, scale: float) -> Spec | None:
        return self._stages[index] if index < len(self._stages) else None

    def scales(self, n_transformers: int) -> list[float]:
        """Pretrained stages cannot be narrowed."""
        return [1.0]

    @torch.no_grad()
    def initialise(self, subtree: Node) -> None:
        for part in (part for part in subtree.parts if part.spec.name == BACKBONE):
            options = part.spec.options
            (module,) = (each for each in part.modules() if isinstance(each, Stages))
            pretrained = nn.Sequential(*self._backbone.stages[options["start"] : options["stop"]])
            module.stages.load_state_dict(pretrained.state_dict())
            if options["start"] == 0:
                self._renormalise(module)
            digest = hashlib.sha256(safetensors.torch.save(weights_of(module))).digest()
            module.origin.fill_(int.from_bytes(digest[:7]))
        for leaf in subtree.leaves().values():
            if leaf.transformers:  # a random solver's first gradients would only disturb the stages
                for parameter in list(leaf.solver.parameters())[-2:]:
                    parameter.zero_()

    def _renormalise(self, module: Stages) -> None:
        """Go from the data's own standardisation to the one that the network was trained with."""
        encoding = self.signature.preprocessing and self.signature.preprocessing.inputs
        assert isinstance(encoding, ImageEncoding)
        span = encoding.white - encoding.black or 1.0
        mean = torch.tensor(self._backbone.config["mean"])
        deviation = torch.tensor(self._backbone.config["std"])
        center = (torch.tensor(encoding.center) - encoding.black) / span
        module.factor.copy_(torch.tensor(encoding.scale) / span / deviation)
        module.shift.copy_((center - mean) / deviation)


def cache_frozen_features(settings: TreeSettings, data: Dataset) -> None:
    """Cache the frozen stages' outputs until the training rows are freed."""
    feature_memo.hold_for(data.train.inputs, settings.growth.cache_mb * 2**20)


@lru_cache(maxsize=1)
def _load(source: str, weights: str | None, _stamps: tuple[int, ...]) -> Backbone:
    is_folder = Path(source).is_dir()
    model, arguments = _read_config(Path(source)) if is_folder else (_known_architecture(source), {})
    if weights and not Path(weights).is_file():
        raise InputError(f"backbone_weights: there is no file {weights}.")
    try:
        with seeded(0):
            network = timm().create_model(
                f"local-dir:{source}" if is_folder else source,
                pretrained=True,
                pretrained_cfg_overlay={"file": weights} if weights else None,
                num_classes=0,
            )
    except InputError:
        raise
    except Exception as error:  # timm, the hub and safetensors each have their own
        remedy = "" if is_folder or weights else _OFFLINE_REMEDY
        raise InputError(
            f"--backbone {source}: its weights cannot be loaded ({describe_failure(error)}).{remedy}"
        ) from error
    return Backbone(model, arguments, network.pretrained_cfg, stages_of(network))


_OFFLINE_REMEDY = (
    " They come from the Hugging Face Hub. Without a network, give a folder with the model's "
    "config.json and model.safetensors, or add --set backbone_weights=FILE."
)


def _known_architecture(name: str) -> str:
    names = timm().list_pretrained()
    architecture, _, tag = name.partition(".")
    if not (name in names if tag else timm().is_model(name)):
        raise InputError(f"--backbone: {name!r} is neither a folder nor a timm model. {suggest(name, names)}")
    return architecture


def _read_config(folder: Path) -> tuple[str, dict[str, Any]]:
    try:
        config = json.loads((folder / "config.json").read_bytes())
        return config["architecture"], config.get("model_args") or {}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"--backbone {folder}: it needs the config.json of a timm model ({describe_failure(error)})."
        ) from None
