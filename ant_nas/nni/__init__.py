"""ant-nas in NNI experiments. All but `search_space`, `loopback` and `NODE_OPTIONS` need the `nni` extra."""

from typing import TYPE_CHECKING

from ant_nas.common.lazy import lazy_exports

if TYPE_CHECKING:
    from ant_nas.nni.hpo.trials import search_space
    from ant_nas.nni.hpo.tuner import OptunaTuner
    from ant_nas.nni.nas.evaluator import TreeEvaluator
    from ant_nas.nni.nas.model_space import ANTSpace
    from ant_nas.nni.nas.strategy import GrowthStrategy
    from ant_nas.nni.network import NODE_OPTIONS, loopback

__all__ = [
    "NODE_OPTIONS",
    "ANTSpace",
    "GrowthStrategy",
    "OptunaTuner",
    "TreeEvaluator",
    "loopback",
    "search_space",
]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "ant_nas.nni.nas.evaluator": ["TreeEvaluator"],
        "ant_nas.nni.nas.model_space": ["ANTSpace"],
        "ant_nas.nni.nas.strategy": ["GrowthStrategy"],
        "ant_nas.nni.hpo.trials": ["search_space"],
        "ant_nas.nni.hpo.tuner": ["OptunaTuner"],
        "ant_nas.nni.network": ["NODE_OPTIONS", "loopback"],
    },
)
