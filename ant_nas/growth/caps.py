"""Caps: bounds on the cost of every path."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import Field, create_model

from ant_nas.common.schema import Schema
from ant_nas.model.costs import MEASURES, Cost


@dataclass(frozen=True)
class Caps:
    limits: Mapping[str, int]
    """By the name of the measure. A measure without a cap is absent."""

    def __bool__(self) -> bool:
        return bool(self.limits)

    def load(self, cost: Cost) -> float:
        """The largest share of a cap that a cost takes."""
        return max((cost[measure] / limit for measure, limit in self.limits.items()), default=0)

    def allow(self, cost: Cost) -> bool:
        return self.load(cost) <= 1


if TYPE_CHECKING:
    _CapKeys = Schema
else:
    _KEYS: dict[str, Any] = {measure.cap: (int | None, Field(None, ge=1)) for measure in MEASURES.values()}
    _CapKeys = create_model("_CapKeys", __base__=Schema, **_KEYS)


class CapSettings(_CapKeys):
    """One key for each measure, such as `max_path_params`."""

    @property
    def caps(self) -> Caps:
        limits = {name: getattr(self, measure.cap) for name, measure in MEASURES.items()}
        return Caps({name: limit for name, limit in limits.items() if limit is not None})
