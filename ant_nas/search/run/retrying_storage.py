"""An Optuna storage whose every call goes through a retry policy."""

import abc
from collections.abc import Callable
from functools import partial
from typing import Any

from optuna.storages import BaseStorage

Retry = Callable[[Callable[[], Any]], Any]


def with_retries(backend: BaseStorage, retry: Retry) -> BaseStorage:
    """A proxy that forwards the public methods of `BaseStorage` to `backend`."""

    class RetryingStorage(BaseStorage):
        pass

    def forwarding(method: Callable[..., Any]) -> Callable[..., Any]:
        return lambda _, *args, **kwargs: retry(partial(method, *args, **kwargs))

    for name in dir(BaseStorage):
        if not name.startswith("_"):
            setattr(RetryingStorage, name, forwarding(getattr(backend, name)))
    return abc.update_abstractmethods(RetryingStorage)()  # type: ignore[type-abstract]
