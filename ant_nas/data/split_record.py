"""How a model's rows were split, which its results and its exports say."""

from pydantic import Field

from ant_nas.common.schema import Schema
from ant_nas.data.splits import Method


class SplitRecord(Schema):
    """The `split` of `result.json`. docs/formats.md explains each key."""

    method: Method
    group: str | None = None
    time: str | None = None
    seed: int
    given: tuple[str, ...] = ()
    """The user gave these splits apart, so the method did not draw them."""
    left_out: dict[str, str] = Field(default_factory=dict)
    """Each column that is no feature has its reason here."""
    warnings: tuple[str, ...] = ()
    """They say why scores on these splits may flatter."""
