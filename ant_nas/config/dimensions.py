"""The dimensions of a search space, and reading them from a space's file."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from pydantic import model_validator

from ant_nas.common.errors import InputError, suggest
from ant_nas.common.schema import Schema
from ant_nas.config.nesting import flatten
from ant_nas.growth.settings import MODULE_ROLES, TreeSettings

EXAMPLE_SPACE = {"modules": {"router": ["linear", "mlp"]}, "training": {"batch_size": [64, 128]}}
_SECTIONS = ("modules", "training", "growth", "augment")
_GROWTH_KEYS = ("max_depth", "max_leaves", "max_transformers", "exit_reach")
"""The other keys of `growth` would give trials unequal budgets."""


class _Range(Schema):
    low: int | float
    high: int | float
    log: bool = False
    step: int | float | None = None

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        self.distribution(whole=True)
        return self

    def distribution(self, whole: bool) -> BaseDistribution:
        if whole and not any(isinstance(value, float) for value in (self.low, self.high, self.step)):
            return IntDistribution(int(self.low), int(self.high), self.log, int(self.step or 1))
        return FloatDistribution(self.low, self.high, self.log, self.step)


@dataclass(frozen=True)
class Dimension:
    name: str
    """The parameter's name in Optuna."""
    key: str
    """The study's key that it sets."""
    distribution: BaseDistribution
    given: Mapping[Any, tuple["Dimension", ...]] = field(default_factory=dict)
    """For a choice of module: the dimensions that exist under each choice."""

    def nearest(self, value: Any) -> Any:
        """`value` if it is in this dimension, and else something near it that is."""
        d = self.distribution
        if isinstance(d, CategoricalDistribution):
            return value if value in d.choices else d.choices[0]
        assert isinstance(d, IntDistribution | FloatDistribution)
        value = min(max(value, d.low), d.high) if isinstance(value, int | float) else d.low
        if d.step:
            value = min(d.high, round(d.low + round((value - d.low) / d.step) * d.step, 12))
        return type(d.low)(value)

    def extremes(self) -> tuple[Any, ...]:
        d = self.distribution
        if isinstance(d, CategoricalDistribution):
            return tuple(d.choices)
        assert isinstance(d, IntDistribution | FloatDistribution)
        return d.low, d.high


def parse_dimensions(
    content: Mapping[str, Any], settings: TreeSettings, fixed: Collection[str], source: object
) -> Iterator[Dimension]:
    current = flatten(settings.model_dump())
    for section, entries in content.items():
        if section not in _SECTIONS:
            raise InputError(
                f"{source}: {section}: a search space has no such section. {_place_of(section, current)}"
            )
        for name, entry in _mapping(entries, section, source).items():
            key = f"{section}.{name}"
            if section == "growth" and name not in _GROWTH_KEYS:
                raise InputError(
                    f"{source}: {key}: this key cannot be searched. {suggest(name, _GROWTH_KEYS)}"
                )
            if key in fixed or (section == "training" and not settings.training.tune):
                continue
            if section == "modules" and name in MODULE_ROLES:
                yield _module_choice(name, entry, current, fixed, source)
            else:
                whole = not isinstance(current.get(key), float)
                yield Dimension(key.removeprefix("modules."), key, _distribution(entry, key, source, whole))


def _place_of(key: str, current: Collection[str]) -> str:
    """Where a key belongs that was written at the top of a space, with or without its section."""
    for known in current:
        section, _, name = known.partition(".")
        name = name.partition(".")[0]
        if section in _SECTIONS and key in (name, f"{section}.{name}"):
            return f"Nest it under its section, as in {{{section!r}: {{{name!r}: [...]}}}}."
    return f"{suggest(key, _SECTIONS)} A whole space looks like {EXAMPLE_SPACE}."


def _module_choice(
    slot: str, entry: Any, current: Mapping[str, Any], fixed: Collection[str], source: object
) -> Dimension:
    key = f"modules.{slot}"
    names = [entry] if isinstance(entry, str) else entry
    modules = (
        dict.fromkeys(map(str, names)) if isinstance(names, list | tuple) else _mapping(names, key, source)
    )
    if isinstance(modules.get("name"), str | list):
        raise InputError(
            f"{source}: {key}: a space lists modules, each with its options under its name, as in "
            f"{{{slot!r}: {{'mlp': {{'width': [16, 32]}}}}}}. To fix one module, set {key} outside the space."
        )
    if any(name.startswith(f"{key}.") for name in fixed):
        # Options were fixed for the study's module, so no other module can stand in for it.
        modules = {current[f"{key}.name"]: modules.get(current[f"{key}.name"])}
    if not modules:
        raise InputError(f"{source}: {key}: name at least one module.")
    given = {
        module: tuple(
            Dimension(
                f"{slot}.{module}.{option}",
                f"{key}.{option}",
                _distribution(e, f"{key}.{module}.{option}", source),
            )
            for option, e in _mapping(options, f"{key}.{module}", source).items()
            if f"{key}.{option}" not in fixed
        )
        for module, options in modules.items()
    }
    return Dimension(slot, f"{key}.name", CategoricalDistribution(list(modules)), given)


def _distribution(entry: Any, key: str, source: object, whole: bool = True) -> BaseDistribution:
    if isinstance(entry, Mapping):
        return _Range.parse(entry, f"{source}: {key}").distribution(whole)
    choices = list(entry) if isinstance(entry, list | tuple) else [entry]
    if not choices or not all(isinstance(choice, bool | int | float | str | None) for choice in choices):
        raise InputError(
            f"{source}: {key}: expected a value, a list of values or {{low: ..., high: ...}}, got {entry!r}."
        )
    return CategoricalDistribution(choices)


def _mapping(entry: Any, key: str, source: object) -> Mapping[str, Any]:
    if entry is not None and not isinstance(entry, Mapping):
        raise InputError(f"{source}: {key}: expected keys and values, got {entry!r}.")
    return entry or {}
