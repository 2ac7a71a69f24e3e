"""The architecture of a chain with exits, and what it is likely to cost."""

from collections.abc import Sequence

from ant_nas.model.architecture import Architecture
from ant_nas.model.modules.routers import MARGIN
from ant_nas.model.modules.spec import Spec
from ant_nas.model.nodes import Node


def cascade(first: Sequence[Spec], later: Sequence[Spec], solver: Spec) -> Architecture:
    """The `first` transformers, and then each `later` one behind an exit."""
    if not later:
        return Architecture(edge=tuple(first), solver=solver)
    return Architecture(
        edge=tuple(first),
        router=Spec(name=MARGIN).with_options(solver=solver.completed("solver").model_dump()),
        left=Architecture(solver=solver),
        right=cascade(later[:1], later[1:], solver),
    )


def forecast_macs(node: Node, reach: float) -> float:
    """A cascade's mean multiply-accumulates, if each exit passes on the share `reach` of its inputs."""
    mean = 0.0
    for path, cost in node.path_costs().items():
        arriving = reach ** path.count("R")
        staying = 1 - reach if path.endswith("L") else 1
        mean += arriving * staying * cost["macs"]
    return mean
