"""The kinds of input. A new one is a package with an `Encoding`, and an entry in `KINDS`."""

from collections.abc import Mapping
from typing import TypeVar

from ant_nas.common.errors import InputError, suggest
from ant_nas.data.encoding import Encoding
from ant_nas.data.images.encoding import ImageEncoding
from ant_nas.data.signals.encoding import SignalEncoding
from ant_nas.data.tables.encoding import TableEncoding

T = TypeVar("T")

KINDS: dict[str, type[Encoding]] = {
    "images": ImageEncoding,
    "signals": SignalEncoding,
    "table": TableEncoding,
}


def kind_named(name: str) -> type[Encoding]:
    if name not in KINDS:
        raise InputError(f"there is no kind of input named {name!r}. {suggest(name, KINDS)}")
    return KINDS[name]


def entry_for(encoding: Encoding, table: Mapping[str, T], feature: str) -> T:
    """Look a kind up in a higher layer's table. One that is missing must not pass for another."""
    if encoding.kind not in table:
        raise InputError(f"ant-nas has no {feature} for {encoding.noun}.")
    return table[encoding.kind]
