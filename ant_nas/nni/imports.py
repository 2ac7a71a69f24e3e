"""Importing NNI, which is an extra."""

from typing import Any

from ant_nas.common.lazy import require


def nni_module(name: str = "nni") -> Any:
    return require(name, extra="nni", purpose="Working with NNI")
