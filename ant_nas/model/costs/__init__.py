"""What a model costs to store and to run. A new measure is a file here and an entry in `MEASURES`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from torch import Tensor, nn

from ant_nas.model.costs.macs import MultiplyAccumulates
from ant_nas.model.costs.measure import Measure
from ant_nas.model.costs.parameters import Parameters
from ant_nas.model.costs.terms import Terms

MEASURES: dict[str, Measure] = {
    measure.name: measure for measure in (Parameters(), MultiplyAccumulates(), Terms())
}


@dataclass(frozen=True)
class Cost:
    """A count for each measure, such as `cost["macs"]`."""

    counts: Mapping[str, int] = field(default_factory=dict)

    def __getitem__(self, measure: str) -> int:
        return self.counts.get(measure, 0)

    def __add__(self, other: "Cost") -> "Cost":
        return Cost({name: self[name] + other[name] for name in MEASURES})

    def __str__(self) -> str:
        return " and ".join(f"{self[name]:,} {each.noun}" for name, each in MEASURES.items() if self[name])

    @staticmethod
    def of(module: nn.Module, example: Tensor) -> "Cost":
        return Cost({name: measure.count(module, example) for name, measure in MEASURES.items()})

    @staticmethod
    def total(costs: Iterable["Cost"]) -> "Cost":
        return sum(costs, Cost())
