"""The caps on a tree, which are met before it trains. A new one is a `Cap` here and an entry in `CAPS`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from pydantic import Field, create_model

from ant_nas.common.schema import Schema
from ant_nas.growth.limits.cap import Cap, Site
from ant_nas.growth.limits.caps import ByteCap, MeanCap, PathCap, RamCap
from ant_nas.model.costs import MEASURES, Cost
from ant_nas.model.nodes import Node
from ant_nas.predictor.signature import Signature
from ant_nas.training.settings import FitSettings

CAPS: dict[str, type[Cap]] = {
    **{measure.cap: PathCap for measure in MEASURES.values()},
    "max_bytes": ByteCap,
    "max_ram": RamCap,
    "max_mean_macs": MeanCap,
}
"""Each is listed under its key in a study."""

if TYPE_CHECKING:

    class CapSettings(Schema):
        max_bytes: int | None
        max_ram: int | None
        max_terms: int | None

else:
    _KEYS: dict[str, Any] = {key: (cap.value_type | None, Field(None, ge=1)) for key, cap in CAPS.items()}
    CapSettings = create_model("CapSettings", __base__=Schema, **_KEYS)


class Excess(NamedTuple):
    """The reason for which a subtree is not admitted."""

    cap: Cap
    usage: int

    @property
    def ratio(self) -> float:
        return self.usage / self.cap.limit

    def __str__(self) -> str:
        return f"{self.usage:,} {self.cap.noun}, which is over the cap of {self.cap.limit:,}"


@dataclass(frozen=True)
class Limits:
    """All the caps that a study sets."""

    caps: tuple[Cap, ...]

    @classmethod
    def of(cls, settings: FitSettings, signature: Signature) -> Self:
        given = {key: limit for key in CAPS if (limit := getattr(settings, key))}
        return cls(
            tuple(CAPS[key](key, limit, settings.precision, signature) for key, limit in given.items())
        )

    def __bool__(self) -> bool:
        return bool(self.caps)

    @property
    def peaks(self) -> "Limits":
        return Limits(tuple(cap for cap in self.caps if cap.is_peak))

    def excess(self, subtree: Node, site: Site) -> Excess | None:
        """Return the cap that the subtree exceeds the most, if it exceeds any."""
        usages = [Excess(cap, cap.usage(subtree, site)) for cap in self.caps]
        return max((each for each in usages if each.ratio > 1), key=lambda each: each.ratio, default=None)

    def admits(self, subtree: Node, site: Site) -> bool:
        return self.excess(subtree, site) is None

    def share_of(self, cost: Cost) -> float:
        """Return the largest share of a cap that one more module on a path takes."""
        return max((cap.share_of(cost) for cap in self.caps), default=0.0)
