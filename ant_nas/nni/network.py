"""Keeping NNI's manager, which has no login, off the network."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

NODE_OPTIONS = f"--require {json.dumps(str(Path(__file__).with_suffix('.js')), ensure_ascii=False)}"
"""With this in the environment variable of the same name, `nnictl` starts a manager on 127.0.0.1."""


@contextmanager
def loopback() -> Iterator[None]:
    """NNI managers that start within this block listen on 127.0.0.1, and end when this process does.

    Example:
        >>> with ant_nas.nni.loopback():
        ...     experiment.run(8080)  # doctest: +SKIP
    """
    with environment(
        NODE_OPTIONS=f"{os.environ.get('NODE_OPTIONS', '')} {NODE_OPTIONS}".strip(),
        ANT_NAS_NNI_LAUNCHER=str(os.getpid()),
        no_proxy=f"localhost,127.0.0.1,{os.environ.get('no_proxy', os.environ.get('NO_PROXY', ''))}",
    ):
        yield


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    """NNI takes no environment for the processes that it starts, so they must inherit this one."""
    usual = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in usual.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
