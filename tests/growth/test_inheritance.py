"""Starting a tree from a cheaper one's weights."""

import pytest
import torch
from torch import nn

import ant_nas
from ant_nas.growth.inheritance import inherited
from ant_nas.growth.machine import Growth
from ant_nas.model.torch_state import seeded
from tests.support.data import problem_of, stripes, waves

WHOLE_CHAIN = {"teacher": "none", "growth.root_transformers": 2, "growth.max_transformers": 2}


def planned(width, images=False, **settings):
    settings = WHOLE_CHAIN | {"modules.transformer.width": width} | settings
    problem = problem_of(stripes(40), **settings) if images else problem_of(waves(60), "y", **settings)
    return problem.study.plan(problem.data), problem.data


def scrambled(plan, architecture=None):
    """No tensor is left at a value that a new tree would have too."""
    with seeded(1), torch.no_grad():
        tree = plan.layout.signature.new_tree(architecture or plan.layout.root())
        for tensor in tree.state_dict().values():
            if tensor.is_floating_point() and tensor.ndim:
                tensor += 0.2 * torch.rand_like(tensor)
    return tree.eval()


def inputs_of(data):
    return data.validation.x(torch.arange(len(data.validation)))


@pytest.mark.parametrize(
    ("widths", "options"),
    [
        ((8, 50), {"modules.root": "ramps"}),  # It gains curves,
        ((30, 50), {"modules.root": "ramps"}),  # or one more of them.
        ((8, 50), {"modules.root": "periodic", "modules.solver": "mlp"}),
        ((8, 50), {"modules.root": "ramps", "modules.transformer.lookup": None}),
        ((8, 50), {"modules.root": "periodic", "modules.transformer.lookup": None}),
        ((4, 7), {"images": True}),
        ((4, 7), {"images": True, "modules.transformer.separable": True, "modules.solver": "linear"}),
    ],
)
def test_a_wider_chain_answers_as_its_parent_does_and_can_learn_with_its_new_units(widths, options):
    narrow, _ = planned(widths[0], **options)
    wide, data = planned(widths[1], **options)
    parent = scrambled(narrow)
    child = inherited(parent, wide.layout, data, seed=0)
    x = inputs_of(data)
    assert child.root.own_cost["n_params"] > parent.root.own_cost["n_params"]
    torch.testing.assert_close(child(x).outputs, parent(x).outputs, atol=1e-4, rtol=1e-4)
    child(x).outputs.sum().backward()
    weight = next(child.root.solver.parameters())
    assert weight.grad[:, -1].abs().sum() > 0


def test_growth_goes_on_from_the_transformers_above_the_parents_routers():
    narrow, _ = planned(8)
    wide, data = planned(12)
    parent = scrambled(narrow, narrow.layout.root().grafted("", narrow.layout.balanced(2)))
    child = inherited(parent, wide.layout, data, seed=0)
    x = inputs_of(data)
    torch.testing.assert_close(child.features("", x)[:, :8], parent.features("", x))
    (root,) = Growth(wide, data, seed=0, origin=child).propose()
    assert root.architecture.depth == 0
    torch.testing.assert_close(root.weights, child.root.state_dict())


@pytest.mark.parametrize("options", [{"width": 4}, {"width": 12, "modules.root": "periodic"}])
def test_nothing_is_inherited_by_a_narrower_layer_or_one_of_another_kind(options):
    plan, data = planned(**options)
    assert inherited(scrambled(planned(8)[0]), plan.layout, data, seed=0) is None


def test_nothing_is_inherited_by_a_module_whose_outputs_widening_would_change():
    @ant_nas.register_transformer("layer_normed")
    def layer_normed(shape, *, width=8, dropout=0.0):
        return nn.Sequential(nn.Linear(shape[0], width), nn.LayerNorm(width))

    options = {"modules.root": "layer_normed"}
    narrow, data = planned(8, **options)
    wide, _ = planned(12, **options)
    assert inherited(scrambled(narrow), narrow.layout, data, seed=0)
    assert inherited(scrambled(narrow), wide.layout, data, seed=0) is None
