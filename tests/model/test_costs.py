import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from ant_nas.model.costs import Cost
from ant_nas.model.costs.macs import OwnMacs
from ant_nas.model.modules import registry
from ant_nas.model.modules.experts import TEACHER
from ant_nas.model.modules.part import Part
from ant_nas.model.modules.spec import Spec

BUILT_IN = [
    (role, name)
    for role in ("router", "transformer", "solver")
    for name in registry.names(role)
    if registry.provider(role, name) is None and name != TEACHER
]
SHAPES = {
    **dict.fromkeys(["question", "terms"], (7,)),
    **dict.fromkeys(["samples", "statistics", "log_mel", "temporal", "pooled"], (3, 1, 64)),
    "second_look": (5 + 3 * 64,),
}


@pytest.mark.parametrize(("role", "name"), BUILT_IN)
def test_a_built_in_module_has_the_multiply_accumulates_that_torch_counts(role, name):
    shape = SHAPES.get(name, (3, 9, 6))
    options = {"channels": 3, "window": 64} if name == "second_look" else {}
    part = Part(
        role, Spec(name=name).with_options(**options), shape, n_outputs=4 if role == "solver" else 1
    ).eval()

    def counted(module):
        with FlopCounterMode(display=False) as counter:
            module(torch.zeros(1, *shape))
        return counter.get_total_flops() // 2

    # A front end states what C does. torch sees no FFT, and sums the bands by a dense product.
    front_ends = [layer for layer in part.modules() if isinstance(layer, OwnMacs) and layer.n_macs]
    correction = sum(layer.n_macs - counted(layer) for layer in front_ends)
    assert part.cost["macs"] == counted(part) + correction


def test_products_that_no_built_in_module_uses_are_counted_too():
    with torch.inference_mode():
        cost = Cost.of(nn.Sequential(nn.Conv1d(2, 3, 4)), torch.zeros(1, 2, 10))
    assert (cost["macs"], cost["n_params"]) == (7 * 3 * 2 * 4, 3 * 2 * 4 + 3)
