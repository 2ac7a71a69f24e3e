"""ant-nas in NNI experiments. All but `search_space`, `loopback` and `NODE_OPTIONS` need the `nni` extra."""

from typing import TYPE_CHECKING

from ant_nas.common.lazy import lazy_exports

if TYPE_CHECKING:
    from ant_nas.api.nni.evaluator import TreeEvaluator
    from ant_nas.api.nni.model_space import ANTSpace
    from ant_nas.api.nni.strategy import GrowthStrategy
    from ant_nas.api.nni.trials import search_space
    from ant_nas.api.nni.tuner import OptunaTuner
    from ant_nas.integrations.nni.loopback import NODE_OPTIONS, loopback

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
    {
        "ant_nas.api.nni.evaluator": ["TreeEvaluator"],
        "ant_nas.api.nni.model_space": ["ANTSpace"],
        "ant_nas.api.nni.strategy": ["GrowthStrategy"],
        "ant_nas.api.nni.trials": ["search_space"],
        "ant_nas.api.nni.tuner": ["OptunaTuner"],
        "ant_nas.integrations.nni.loopback": ["NODE_OPTIONS", "loopback"],
    }
)
