"""Caps: bounds on the cost of every path, and on the bytes of the whole tree."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import ByteSize, Field, create_model

from ant_nas.common.schema import Schema
from ant_nas.export.size import part_bytes
from ant_nas.model.costs import MEASURES, Cost
from ant_nas.model.modules.part import Part
from ant_nas.model.quantisation import Precision


@dataclass(frozen=True)
class Caps:
    limits: Mapping[str, int]
    """By the name of the measure. A measure without a cap is absent."""

    def __bool__(self) -> bool:
        return bool(self.limits)

    def load(self, cost: Cost) -> float:
        """The largest share of a cap that a cost takes."""
        return max((cost[measure] / limit for measure, limit in self.limits.items()), default=0)

    def tightened(self, measure: str, limit: int | None) -> "Caps":
        if limit is None:
            return self
        return Caps({**self.limits, measure: min(limit, self.limits.get(measure, limit))})

    def allow(self, cost: Cost) -> bool:
        return self.load(cost) <= 1


@dataclass(frozen=True)
class ByteCap:
    """Unlike a path's costs, bytes are shared: what one leaf takes is not there for the others."""

    limit: int | None
    precision: Precision
    fixed: int = 0
    """What the model needs besides its tree."""

    def __bool__(self) -> bool:
        return self.limit is not None

    def bytes_of(self, *parts: Part) -> int:
        """Without a limit nothing is counted, so any module will do."""
        return sum(part_bytes(part, self.precision) for part in parts) if self else 0

    def room(self, *parts: Part) -> float:
        """The bytes that are left beside these parts."""
        return math.inf if self.limit is None else self.limit - self.fixed - self.bytes_of(*parts)


if TYPE_CHECKING:
    _CapKeys = Schema
else:
    _KEYS: dict[str, Any] = {measure.cap: (int | None, Field(None, ge=1)) for measure in MEASURES.values()}
    _CapKeys = create_model("_CapKeys", __base__=Schema, **_KEYS)


class CapSettings(_CapKeys):
    """One key for each measure, such as `max_path_params`, and one for the bytes."""

    max_bytes: ByteSize | None = Field(None, ge=1)

    @property
    def caps(self) -> Caps:
        limits = {name: getattr(self, measure.cap) for name, measure in MEASURES.items()}
        return Caps({name: limit for name, limit in limits.items() if limit is not None})
