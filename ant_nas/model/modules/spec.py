"""A module as plain data: its name in the registry and its options."""

import inspect
from typing import Any, Self

from pydantic import ConfigDict, model_validator

from ant_nas.common.errors import InputError, suggest
from ant_nas.common.schema import Schema
from ant_nas.model.modules import registry


class Spec(Schema):
    """`{name: conv, width: 32}`, or just `conv`."""

    model_config = ConfigDict(extra="allow")

    name: str

    @model_validator(mode="before")
    @classmethod
    def _accept_bare_name(cls, data: Any) -> Any:
        return {"name": data} if isinstance(data, str) else data

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    def with_options(self, **options: Any) -> Self:
        return type(self)(name=self.name, **(self.options | options))

    def completed(self, role: registry.Role) -> Self:
        """The spec with every default spelled out, so that a later change of defaults cannot alter it."""
        defaults = registry.options(role, self.name)
        known = [*defaults, "downsample"] if role == "transformer" else list(defaults)
        for key in self.options:
            if key not in known:
                raise InputError(f"the {role} {self.name!r} has no option {key!r}. {suggest(key, known)}")
        options = defaults | self.options
        for key, value in options.items():
            if value is inspect.Parameter.empty:
                raise InputError(f"the {role} {self.name!r} needs the option {key!r}.")
        return self.with_options(**options)
