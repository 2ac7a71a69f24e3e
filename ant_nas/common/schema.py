"""The base of all validated plain data, with errors that name the key."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from ant_nas.common.errors import InputError, suggest


class _UnknownKey(ValueError):
    def __init__(self, key: object, hint: str) -> None:
        super().__init__(f"unknown key. {hint}")
        self.key = key


class Schema(BaseModel):
    """Frozen data that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, Mapping) and cls.model_config["extra"] == "forbid":
            for key in data:
                if key not in cls.model_fields:
                    raise _UnknownKey(key, suggest(key, cls.model_fields))
        return data

    @classmethod
    def parse(cls, data: Any, source: object) -> Self:
        """Validate `data`, and blame `source` for its first fault."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise InputError(f"{source}: {_describe(error.errors()[0])}") from None


def one_of(choices: Collection[str]) -> Callable[[str], str]:
    """A validator for the names in a registry, which a `Literal` would have to repeat."""

    def check(name: str) -> str:
        if name not in choices:
            raise ValueError(f"{name!r} is not allowed. {suggest(name, choices)}")
        return name

    return check


def _describe(fault: Mapping[str, Any]) -> str:
    keys = list(fault["loc"])
    context = fault.get("ctx", {})
    if cause := context.get("error"):
        keys += [cause.key] if isinstance(cause, _UnknownKey) else []
        message = str(cause)
    elif fault["type"] == "literal_error" and "'" in context["expected"]:
        choices = context["expected"].split("'")[1::2]
        message = f"{fault['input']!r} is not allowed. {suggest(fault['input'], choices)}"
    elif fault["type"] == "missing":
        message = "this key is required."
    elif fault["type"] == "model_type":
        message = f"expected keys and values, got {fault['input']!r}."
    else:
        message = f"{fault['msg'].replace('Input should', 'should')}, got {fault['input']!r}."
    return f"{'.'.join(map(str, keys))}: {message}" if keys else message
