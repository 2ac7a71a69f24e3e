"""A search space: which of a study's settings vary, and over what."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

from optuna.distributions import BaseDistribution

from ant_nas.common.errors import InputError
from ant_nas.common.schema import Schema
from ant_nas.config.dimensions import Dimension, parse_dimensions
from ant_nas.config.nesting import flatten, merge, nest, with_section
from ant_nas.growth.settings import MODULE_ROLES, NO_TEACHER, TreeSettings
from ant_nas.model.modules import registry


class SpaceOrigin(Schema):
    """What a space was parsed from."""

    content: dict[str, Any]
    fixed: tuple[str, ...]


@dataclass(frozen=True)
class Space:
    settings: TreeSettings
    """The values of all that does not vary, and the starting point for all that does."""
    dimensions: tuple[Dimension, ...]
    origin: SpaceOrigin
    variants: tuple[dict[str, Any], ...] = ()
    """Each is a change to `settings` that is known to do well on some data."""

    @classmethod
    def parse(
        cls, content: Mapping[str, Any], settings: TreeSettings, fixed: Collection[str], source: object
    ) -> Self:
        """Validate a space against a study. The `fixed` keys keep the study's values."""
        origin = SpaceOrigin(content=dict(content), fixed=tuple(sorted(fixed)))
        content = with_section(content, "taught", settings.teacher != NO_TEACHER, source)
        variants = _parse_variants(content.pop("portfolio", None) or [], fixed, source)
        space = cls(settings, tuple(parse_dimensions(content, settings, fixed, source)), origin, variants)
        for variant in variants:
            space._apply(variant, f"{source}: portfolio")
        for dimension in space.dimensions:
            for value in dimension.extremes():
                under = dimension.given.get(value, ())
                choice = {dimension.key: value} | {option.key: option.extremes()[0] for option in under}
                space._apply(choice, source)
        return space

    def start(self) -> dict[str, Any]:
        """The parameters of the study's own configuration."""
        return self._nearest({})

    def portfolio(self) -> list[dict[str, Any]]:
        """Return the parameters of the first trials: the study's own, and each variant that differs."""
        distinct: list[dict[str, Any]] = []
        for params in map(self._nearest, ({}, *self.variants)):
            if params not in distinct:
                distinct.append(params)
        return distinct

    def _nearest(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """Return the point of the space that is nearest to the study's settings with these changes."""
        values = merge(self.settings.model_dump(), nest(changes))
        own = flatten(values)
        values = merge(values, nest({d.key: d.nearest(own.get(d.key)) for d in self.dimensions if d.given}))
        for key, role in MODULE_ROLES.items():
            if spec := values["modules"][key]:
                values["modules"][key] = registry.options(role, spec["name"]) | spec
        completed = flatten(values)
        return self.draw(lambda dimension: dimension.nearest(completed.get(dimension.key)))

    def starting_settings(self) -> TreeSettings:
        return self.configure(self.start())

    def draw(self, choose: Callable[[Dimension], Any]) -> dict[str, Any]:
        """Parameters by name. A dimension of one value is not a parameter."""
        return {d.name: value for d, value in self._walk(choose) if not d.distribution.single()}

    def distributions(self, params: Mapping[str, Any]) -> dict[str, BaseDistribution]:
        return {d.name: d.distribution for d, _ in self._walk(lambda d: params[d.name]) if d.name in params}

    def configure(self, params: Mapping[str, Any]) -> TreeSettings:
        return self._apply(
            {d.key: value for d, value in self._walk(lambda d: params[d.name])}, "the search space"
        )

    def distributions_by_name(self) -> dict[str, BaseDistribution]:
        return {dimension.name: dimension.distribution for dimension in self.every_dimension()}

    def every_dimension(self) -> Iterator[Dimension]:
        """The modules' options too."""
        for dimension in self.dimensions:
            yield dimension
            for options in dimension.given.values():
                yield from options

    def _walk(self, choose: Callable[[Dimension], Any]) -> Iterator[tuple[Dimension, Any]]:
        pending = list(self.dimensions)
        while pending:
            dimension = pending.pop(0)
            value = dimension.extremes()[0] if dimension.distribution.single() else choose(dimension)
            pending[:0] = dimension.given.get(value, ())
            yield dimension, value

    def _apply(self, values: Mapping[str, Any], source: object) -> TreeSettings:
        own = self.settings.model_dump(include=set(TreeSettings.model_fields))
        return TreeSettings.parse(merge(own, nest(values)), source)


def _parse_variants(entries: Any, fixed: Collection[str], source: object) -> tuple[dict[str, Any], ...]:
    if not isinstance(entries, list | tuple) or not all(isinstance(each, Mapping) for each in entries):
        raise InputError(
            f"{source}: portfolio: expected a list of settings, such as [{{'modules.router': 'mlp'}}], "
            f"got {entries!r}."
        )
    return tuple({key: value for key, value in each.items() if key not in fixed} for each in entries)
