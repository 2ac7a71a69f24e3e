import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from ant_nas.model.costs import Cost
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


@pytest.mark.parametrize(("role", "name"), BUILT_IN)
def test_a_built_in_module_has_the_multiply_accumulates_that_torch_counts(role, name):
    shape = (7,) if name in ("question", "terms") else (3, 9, 6)
    part = Part(role, Spec(name=name), shape, n_outputs=4 if role == "solver" else 1).eval()
    with FlopCounterMode(display=False) as counter:
        part(torch.zeros(1, *shape))
    assert part.cost["macs"] == counter.get_total_flops() // 2


def test_products_that_no_built_in_module_uses_are_counted_too():
    with torch.inference_mode():
        cost = Cost.of(nn.Sequential(nn.Conv1d(2, 3, 4)), torch.zeros(1, 2, 10))
    assert (cost["macs"], cost["n_params"]) == (7 * 3 * 2 * 4, 3 * 2 * 4 + 3)
