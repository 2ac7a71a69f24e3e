"""The `data`, `split` and `augment` sections of a study file."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from ant_nas.common.schema import Schema
from ant_nas.data.signals.lengths import Length

Task = Literal["classification", "regression"]


def _as_names(value: Any) -> tuple[str, ...]:
    return tuple(map(str, value if isinstance(value, list | tuple) else [value]))


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"there is no encoding named {name!r}. Give one such as utf-8 or cp1252.") from None
    return name


Names = Annotated[tuple[str, ...], BeforeValidator(_as_names)]


class DataSettings(Schema):
    standard: Literal["digits", "mnist", "cifar10", "sarcos", "gestures"] | None = None
    kind: str | None = None
    path: str | None = None
    val_path: str | None = None
    test_path: str | None = None
    target: Names = ()
    task: Task | None = None
    weight: str | None = None
    class_weight: Literal["balanced"] | None = None
    compress_skew: bool = False
    ignore: Names = ()
    keep: Names = ()
    categorical: Names = ()
    match_case: Names = ()
    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = None
    header: bool | None = None
    decimal: Literal["point", "comma"] | None = None
    day_first: bool | None = None
    image_size: int = Field(64, ge=1, le=1024)
    window: Length | None = None
    hop: Length | None = None
    rate: float | None = Field(None, gt=0, le=1e7)
    background: bool = False

    @property
    def describes_signals(self) -> bool:
        return bool(self.window or self.hop or self.rate or self.background)


class SplitSettings(Schema):
    validation: float | None = Field(None, gt=0, lt=1)
    test: float = Field(0.2, ge=0, lt=1)
    seed: int = Field(0, ge=0, lt=2**32)
    group: str | None = None
    time: str | None = None


class AugmentSettings(Schema):
    shift: int = Field(0, ge=0)
    flip: bool = False
    warp: float = Field(0, ge=0, le=0.5)
    slide: float = Field(0, ge=0, le=0.5)
    stretch: float = Field(0, ge=0, le=1)
    gain: float = Field(0, ge=0, le=5)
    noise: float = Field(0, ge=0, le=10)
    tilt: float = Field(0, ge=0, le=1)
    rotate: float = Field(0, ge=0, le=180)
