"""Loading a timm model's weights, so that no stage stays random and no saved layer is left out."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_module_registration_hook

from ant_nas.common.errors import InputError, listing
from ant_nas.model.modules.backbones import timm
from ant_nas.training.failures import describe_failure

_FILE_PATTERNS = (
    *("model.safetensors", "pytorch_model.bin", "pytorch_model.pth", "model.pth"),
    *("*.safetensors", "*.pth", "*.pth.tar", "*.bin", "*.pt", "*.ckpt"),
)
"""These are a folder's weights, with the names that timm prefers first."""
_CLASSIFIER_WORDS = ("head", "fc", "classif", "logits", "aux", "last_linear")
"""timm and torchvision name their classifiers with these, including those that only training uses."""
_N_KEYS_SHOWN = 3
"""Keys are long, and a few show what is wrong."""


@dataclass(frozen=True)
class Loading:
    """A network, and the keys that did not match when timm loaded it."""

    network: Any
    missing: list[str]
    unused: list[str]

    @staticmethod
    def of(name: str, file: Path | None) -> "Loading":
        """Build timm's model `name` with the weights in `file`, or else with its published ones."""
        if file is None:
            return _create(name, {})
        weights = _read(file)
        keys = timm().create_model(name, num_classes=0).state_dict().keys()
        # An empty source stops timm from reading a folder itself. Having a class to drop makes it
        # tolerate keys that do not match, so that `check` can name them.
        overlay = {"state_dict": _unwrapped(weights, keys), "source": "", "num_classes": 1}
        loading = _create(name, overlay | {"custom_load": False})
        loading.network.pretrained_cfg.pop("state_dict")  # a second copy of the weights
        return loading

    def check(self, stages: list[nn.Module], is_published: bool) -> None:
        """Refuse weights that are not those of the stages. Published ones may have spare layers."""
        needed = nn.Sequential(*stages).state_dict(keep_vars=True).values()
        identities = set(map(id, needed))
        tensors = self.network.state_dict(keep_vars=True)
        if missing := [key for key in self.missing if id(tensors.get(key)) in identities]:
            raise InputError(f"it lacks {listing(missing, _N_KEYS_SHOWN)}")
        # A deeper network of the same family has every key of a shallower one.
        unused = [key for key in self.unused if not _is_of_a_classifier(key)]
        if unused and not is_published:
            raise InputError(f"the architecture has no place for {listing(unused, _N_KEYS_SHOWN)}")
        if any(tensor.isnan().any() for tensor in needed):
            raise InputError("some of its values are NaN")


def weights_in(folder: Path) -> Path:
    """Find the weights in a backbone's folder."""
    for pattern in _FILE_PATTERNS:
        if files := sorted(folder.glob(pattern)):
            return files[0]
    raise InputError(f"--backbone {folder}: it has no weights, such as a model.safetensors.")


def _create(name: str, overlay: dict[str, Any]) -> Loading:
    """Let timm load the weights, since only it can convert other libraries' names and shapes.

    It does not return the keys that did not match, so every new module is asked to report them.
    """
    reports: dict[nn.Module, Any] = {}
    with ExitStack() as hooks:

        def watch(parent: nn.Module, *_: object) -> None:
            hooks.enter_context(parent.register_load_state_dict_post_hook(reports.__setitem__))

        hooks.enter_context(register_module_module_registration_hook(watch))
        try:
            network = timm().create_model(
                name, pretrained=True, pretrained_cfg_overlay=overlay, num_classes=0
            )
        except RuntimeError as error:
            # torch says which shapes differ only after the first line.
            if wrong := [line for line in str(error).splitlines() if "size mismatch" in line]:
                raise InputError(wrong[0].strip(" \t.")) from error
            raise
    if network not in reports:  # a few published files have a format and a loader of their own
        return Loading(network, [], [])
    return Loading(network, reports[network].missing_keys, reports[network].unexpected_keys)


def _read(file: Path) -> dict[str, Tensor]:
    try:
        saved = timm().models.load_state_dict(str(file), weights_only=True)
    except Exception as error:  # torch and safetensors each have their own
        if "weights_only" in str(error):
            raise InputError(
                "it holds something other than tensors, which is unsafe to unpickle; save a state_dict alone"
            ) from error
        raise InputError(describe_failure(error)) from error
    if weights := dict(_tensors(saved)):
        return weights
    raise InputError("it holds no tensors")


def _tensors(saved: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Tensor]]:
    """Flatten a checkpoint, so that the name of an entry such as "model_state_dict" is one more prefix."""
    for key, value in saved.items():
        if isinstance(value, Mapping):
            yield from _tensors(value, f"{prefix}{key}.")
        elif isinstance(value, Tensor):
            yield f"{prefix}{key}", value


def _unwrapped(weights: dict[str, Tensor], keys: Collection[str]) -> dict[str, Tensor]:
    """Take the network out of whatever held it, by the prefix under which most of its keys are found."""
    n_found = Counter(prefix for key in weights for prefix in _prefixes(key) if key[len(prefix) :] in keys)
    most = max(n_found.values(), default=0)
    if most <= len(keys) / 2:
        # These are another library's names, which match by chance. timm may know them.
        shared = set.intersection(*(set(_prefixes(key)) for key in weights))
        return _under(max(shared, key=len), weights)
    prefixes = sorted(prefix for prefix, n in n_found.items() if n == most)
    first, *others = (_under(prefix, weights) for prefix in prefixes)
    if any(not torch.equal(first[key], other[key]) for other in others for key in first.keys() & other):
        raise InputError(f"it holds several networks, under {listing(map(repr, prefixes))}; save one alone")
    return first


def _prefixes(key: str) -> list[str]:
    return ["", *(key[: n + 1] for n, letter in enumerate(key) if letter == ".")]


def _under(prefix: str, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): value for key, value in weights.items() if key.startswith(prefix)}


def _is_of_a_classifier(key: str) -> bool:
    outermost = key.partition(".")[0].lower()
    return any(word in outermost for word in _CLASSIFIER_WORDS)
