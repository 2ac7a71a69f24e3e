"""Nested settings and their dotted keys."""

from collections.abc import Mapping
from typing import Any

from ant_nas.common.errors import InputError
from ant_nas.growth.settings import MODULE_ROLES

_CONDITIONAL_KEYS = (
    "modules",
    "training",
    "growth",
    "refinement",
    "augment",
    "experimental",
    "portfolio",
    "taught",
)
"""`taught` is applied last, so another section may add to it."""


def nest(dotted: Mapping[str, Any]) -> dict[str, Any]:
    """{"a.b": 1} to {"a": {"b": 1}}."""
    nested: dict[str, Any] = {}
    for key, value in dotted.items():
        for part in reversed(str(key).split(".")):
            value = {part: value}
        nested = merge(nested, value)
    return nested


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"a": {"b": 1}} to {"a.b": 1}."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Lay `changes` over `base`. A module that changes its name loses the other module's options."""
    merged = dict(base)
    for key, change in changes.items():
        value = {"name": change} if key in MODULE_ROLES and isinstance(change, str) else change
        if isinstance(value, Mapping):
            old = merged[key] if isinstance(merged.get(key), Mapping) else {}
            is_renamed = "name" in old and "name" in value and old["name"] != value["name"]
            value = merge({} if is_renamed else old, value)
        merged[key] = value
    return merged


def with_sections(layer: Mapping[str, Any], conditions: Mapping[str, bool], source: object) -> dict[str, Any]:
    """Each condition is the name of a section, and whether it applies. Later ones prevail."""
    for name, applies in conditions.items():
        layer = with_section(layer, name, applies, source)
    return dict(layer)


def with_section(layer: Mapping[str, Any], name: str, applies: bool, source: object) -> dict[str, Any]:
    """A study's layer or a space, with a section such as `on_gpu` laid over the rest, or dropped."""
    rest = {key: value for key, value in layer.items() if key != name}
    section = layer.get(name) or {}
    if not isinstance(section, dict) or not set(section) <= set(_CONDITIONAL_KEYS):
        raise InputError(
            f"{source}: {name}: expected keys among {', '.join(_CONDITIONAL_KEYS)}, got {section!r}."
        )
    return merge(rest, section) if applies else rest
