"""The names by which study files and saved models refer to modules."""

import importlib
import inspect
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, Literal, TypeVar

from torch import nn

from ant_nas.common.errors import InputError, suggest

Role = Literal["router", "transformer", "solver"]
Shape = tuple[int, ...]
"""The shape of one input: (features,), (channels, height, width) or, for signals, (channels, 1, time)."""
Factory = Callable[..., nn.Module]
F = TypeVar("F", bound=Factory)

_RESERVED = tuple(
    f"ant_nas.model.modules.{name}" for name in ("routers", "transformers", "solvers", "experts", "backbones")
)
_REPLACEABLE = tuple(f"ant_nas.model.modules.{name}" for name in ("readable", "signals"))
"""Earlier releases left these names, such as `pooled`, to users. So a user's module keeps its name."""
_BUILT_IN = (*_RESERVED, *_REPLACEABLE)
_factories: dict[tuple[Role, str], Factory] = {}


def register_router(name: str) -> Callable[[F], F]:
    """Make a decorator that registers a router, for study files and search spaces to name.

    The decorated function is `factory(shape, *, options)`, where `shape` is that of one input.
    It returns a module that maps [N, *shape] to the logits of going left, [N, 1].
    Its options' values must be plain JSON.

    Args:
        name: What studies and saved models call the router. It cannot be a built-in name.

    Returns:
        The decorator, which gives the function back unchanged.

    Example:
        >>> from torch import nn
        >>> @ant_nas.register_router("noisy")
        ... def noisy(shape, *, dropout=0.1):
        ...     return nn.Sequential(nn.Dropout(dropout), nn.Linear(shape[0], 1))
    """
    return _registrar("router", name)


def register_transformer(name: str) -> Callable[[F], F]:
    """Make a decorator that registers a transformer, for study files and search spaces to name.

    The decorated function is `factory(shape, *, options)`, where `shape` is that of one input.
    It returns a module that maps [N, *shape] to features of any shape.
    Its options' values must be plain JSON.

    Args:
        name: What studies and saved models call the transformer. It cannot be a built-in name.

    Returns:
        The decorator, which gives the function back unchanged.

    Example:
        >>> from torch import nn
        >>> @ant_nas.register_transformer("gated")
        ... def gated(shape, *, width=32):
        ...     return nn.Sequential(nn.Linear(shape[0], 2 * width), nn.GLU())
    """
    return _registrar("transformer", name)


def register_solver(name: str) -> Callable[[F], F]:
    """Make a decorator that registers a solver, for study files and search spaces to name.

    The decorated function is `factory(shape, n_outputs, *, options)`, where `shape` is that of one input.
    It returns a module that maps [N, *shape] to class logits or the targets' means, [N, n_outputs].
    Its options' values must be plain JSON.

    Args:
        name: What studies and saved models call the solver. It cannot be a built-in name.

    Returns:
        The decorator, which gives the function back unchanged.

    Example:
        >>> from torch import nn
        >>> @ant_nas.register_solver("low_rank")
        ... def low_rank(shape, n_outputs, *, rank=4):
        ...     return nn.Sequential(nn.Linear(shape[0], rank), nn.Linear(rank, n_outputs))
    """
    return _registrar("solver", name)


def _registrar(role: Role, name: str) -> Callable[[F], F]:
    if not isinstance(name, str):
        raise InputError(f'Give the {role} a name: @register_{role}("my_{role}")')

    def register(factory: F) -> F:
        if factory.__module__ in _BUILT_IN:
            _factories.setdefault((role, name), factory)  # A worker may have been handed the user's first.
            return factory
        if name in names(role) and _factories[role, name].__module__ in _RESERVED:
            raise InputError(f"The {role} {name!r} is built in. Choose another name.")
        _factories[role, name] = factory
        return factory

    return register


def names(role: Role) -> list[str]:
    for module in _BUILT_IN:
        importlib.import_module(module)
    return sorted(name for its_role, name in _factories if its_role == role)


def factory(role: Role, name: str) -> Factory:
    if (role, name) not in _factories and name not in names(role):
        raise InputError(f"there is no {role} named {name!r}. {suggest(name, names(role))}")
    return _factories[role, name]


def options(role: Role, name: str) -> dict[str, Any]:
    """A module's options and their defaults; `inspect.Parameter.empty` marks a required one."""
    return {p.name: p.default for p in _parameters(factory(role, name))[2 if role == "solver" else 1 :]}


@cache
def _parameters(function: Factory) -> tuple[inspect.Parameter, ...]:
    return tuple(inspect.signature(function).parameters.values())


def provider(role: Role, name: str) -> str | None:
    """The Python module that registered a name, or None if the name is built in."""
    module = factory(role, name).__module__
    return None if module in _BUILT_IN else module


def is_users(role: Role, name: str) -> bool:
    """Whether a user has registered this name."""
    return (role, name) in _factories and provider(role, name) is not None


def user_entries() -> list[tuple[Role, str, Factory]]:
    """What users have registered, to hand to another process."""
    return [(role, name, f) for (role, name), f in _factories.items() if f.__module__ not in _BUILT_IN]


def restore(entries: Iterable[tuple[Role, str, Factory]]) -> None:
    for role, name, user_factory in entries:
        _factories[role, name] = user_factory
