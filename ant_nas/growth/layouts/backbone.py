"""A pretrained network, whose stages take the place of the study's transformers."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn

from ant_nas.common.errors import InputError, suggest
from ant_nas.data.dataset import Dataset
from ant_nas.data.images.encoding import ImageEncoding
from ant_nas.growth.layouts.backbone_weights import Loading, weights_in
from ant_nas.growth.layouts.trunks import Trunk
from ant_nas.growth.settings import TreeSettings
from ant_nas.model.architecture import weights_of
from ant_nas.model.modules.backbones import (
    BACKBONE,
    Stages,
    blank_stages,
    feature_memo,
    input_shape,
    least_side,
    runs_on,
    stages_of,
    timm,
)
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
    _tried_sizes: dict[tuple[int, int], bool] = field(default_factory=dict, repr=False, compare=False)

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
    def shape(self) -> tuple[int, int, int]:
        """These are the channels, height and width of the images that it was built for."""
        return input_shape(self.config, self.arguments)

    @property
    def least_side(self) -> int:
        return least_side(self.config)

    @property
    def takes_any_size(self) -> bool:
        return not self.config.get("fixed_input_size")

    def runs_at(self, height: int, width: int) -> bool:
        """Tell whether the stages can compute images of this size. Each size is tried once."""
        if (height, width) not in self._tried_sizes:
            shape = self.shape[0], height, width
            self._tried_sizes[height, width] = runs_on(nn.Sequential(*self.stages), shape)
        return self._tried_sizes[height, width]


class BackboneTrunk(Trunk):
    """The last stages come one by one, and first all those before them, whose large maps are never cached."""

    is_required = True
    is_pretrained = True
    remedy = ", choose a smaller backbone, or raise growth.max_transformers so that fewer stages come first"

    def __init__(self, settings: TreeSettings, signature: Signature, backbone: Backbone) -> None:
        super().__init__(settings, signature)
        self._backbone = backbone
        if not settings.growth.max_transformers:
            raise InputError("A backbone's stages are transformers, so growth.max_transformers cannot be 0.")
        # A saved model brings its own shape of images. Grey ones are spread over any number of channels.
        n_channels, height, width = signature.shape
        if n_channels not in (1, backbone.shape[0]) or not backbone.runs_at(height, width):
            raise InputError(
                f"--backbone {settings.backbone} cannot take images of the shape {tuple(signature.shape)}. "
                f"Its own is {backbone.shape}."
            )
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
        mean, deviation = (torch.tensor(self._backbone.config[key]).float() for key in ("mean", "std"))
        if mean.numel() != len(module.factor):
            # A network for other channels often keeps the figures for RGB. timm's loader averages them too.
            mean, deviation = mean.mean(), deviation.mean()
        center = (torch.tensor(encoding.center) - encoding.black) / span
        module.factor.copy_(torch.tensor(encoding.scale) / span / deviation)
        module.shift.copy_((center - mean) / deviation)


def cache_frozen_features(settings: TreeSettings, data: Dataset) -> None:
    """Cache the frozen stages' outputs until the training rows are freed."""
    feature_memo.hold_for(data.train.inputs, settings.growth.cache_mb * 2**20)


@lru_cache(maxsize=1)
def _load(source: str, weights: str | None, _stamps: tuple[int, ...]) -> Backbone:
    timm()  # a missing extra is no fault of the weights
    is_folder = Path(source).is_dir()
    model, arguments = _read_config(Path(source)) if is_folder else (_known_architecture(source), {})
    if weights and not Path(weights).is_file():
        raise InputError(f"backbone_weights: there is no file {weights}.")
    file = Path(weights) if weights else None
    if is_folder and file is None:
        file = weights_in(Path(source))
    try:
        with seeded(0):
            loading = Loading.of(f"local-dir:{source}" if is_folder else source, file)
        config = loading.network.pretrained_cfg
        arguments = _with_input_arguments(model, arguments, config)
        stages = stages_of(loading.network, arguments)
        loading.check(stages, is_published=file is None)
        if _shapes(stages) != _shapes(blank_stages(model, arguments)):
            raise InputError("a saved model could not be rebuilt from the model_args in its config.json")
    except Exception as error:  # timm, the hub and safetensors each have their own
        place, remedy = (f" from {file}", "") if file else ("", _OFFLINE_REMEDY)
        raise InputError(
            f"--backbone {source}: its weights cannot be loaded{place} ({describe_failure(error)}).{remedy}"
        ) from error
    return Backbone(model, arguments, config, stages)


def _shapes(stages: list[nn.Module]) -> dict[str, torch.Size]:
    return {key: tensor.shape for key, tensor in nn.Sequential(*stages).state_dict().items()}


def _with_input_arguments(model: str, arguments: dict[str, Any], config: dict[str, Any]) -> dict[str, Any]:
    """Add what timm took from a tag or a folder's config, since a saved model is rebuilt without those."""
    n_channels, *sides = config["input_size"]
    usual = timm().models.get_pretrained_cfg(model)
    implied: dict[str, Any] = {}
    if n_channels != 3:
        implied["in_chans"] = n_channels
    if config.get("fixed_input_size") and not (usual and list(usual.input_size[1:]) == sides):
        implied["img_size"] = sides
    return implied | arguments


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
