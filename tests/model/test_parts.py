import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

import ant_nas
from ant_nas.common.errors import InputError
from ant_nas.model.modules.layers import grid_average
from ant_nas.model.modules.part import Part
from ant_nas.model.modules.spec import Spec


@pytest.mark.parametrize("pool_early", [False, True])
@pytest.mark.parametrize(
    ("shape", "pooled"), [((3, 9, 6), (4, 3)), ((1, 1, 8), (1, 4)), ((1, 5, 1), (2, 1)), ((2, 1, 1), (1, 1))]
)
def test_only_sides_that_can_be_halved_are_pooled(shape, pooled, pool_early):
    spec = Spec(name="conv", width=5, layers=2, downsample=True, pool_early=pool_early)
    assert Part("transformer", spec, shape).out_shape == (5, *pooled)


def test_a_users_transformer_gets_its_pool_and_its_costs():
    @ant_nas.register_transformer("pointwise")
    def pointwise(shape, *, width=6):
        return nn.Conv2d(shape[0], width, 1)

    part = Part("transformer", Spec(name="pointwise", downsample=True), (3, 4, 4))
    assert (part.out_shape, part.cost["n_params"], part.cost["macs"]) == ((6, 2, 2), 3 * 6 + 6, 3 * 6 * 16)
    assert part.spec.options == {"width": 6, "downsample": True}


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize(
    ("name", "shape"), [("conv", (3, 7, 5)), ("dense", (9,)), ("periodic", (9,)), ("ramps", (9,))]
)
def test_multiply_accumulates_are_half_of_what_torch_counts(name, shape, mode):
    part = Part("transformer", Spec(name=name), shape).eval()
    with FlopCounterMode(display=False) as counter:
        part(torch.zeros(1, *shape))
    with mode():
        assert 2 * part.cost["macs"] == counter.get_total_flops() > 0


@pytest.mark.parametrize(
    ("role", "spec", "message"),
    [
        ("router", {"name": "lineal"}, "Did you mean 'linear'"),
        ("transformer", {"name": "dense", "widht": 3}, "no option 'widht'. Did you mean 'width'"),
        ("transformer", {"name": "conv"}, r"shape \(4,\): it needs images"),
        ("transformer", {"name": "dense", "width": 0}, "width must be a whole number of at least 1"),
        ("solver", {"name": "mlp", "activation": "rleu"}, "Did you mean 'relu'"),
    ],
)
def test_bad_specs(role, spec, message):
    with pytest.raises(InputError, match=message):
        Part(role, Spec(**spec), (4,))


@pytest.mark.parametrize("shape", [(2, 7, 7), (2, 14, 5), (2, 2, 9), (2, 3, 3), (2, 1, 1)])
def test_a_grid_average_has_its_cells_and_leaves_no_pixel_out(shape):
    average, width = grid_average(shape, 3)
    x = torch.ones(1, *shape, requires_grad=True)
    assert width == 2 * min(3, shape[1]) * min(3, shape[2])
    torch.testing.assert_close(average(x), torch.ones(1, width))
    assert torch.autograd.grad(average(x).sum(), x)[0].all()


def test_a_strided_convolution_halves_the_map_at_a_quarter_of_the_cost():
    pooled, strided = (
        Part("transformer", Spec(name="conv", downsample=True, strided=s), (3, 8, 8)) for s in (False, True)
    )
    assert (strided.out_shape, 4 * strided.cost["macs"]) == (pooled.out_shape, pooled.cost["macs"])


def test_a_router_must_give_one_logit():
    ant_nas.register_router("two_logits")(lambda shape: nn.Linear(shape[0], 2))
    with pytest.raises(InputError, match=r"shape \[N, 1\], but gives \[N, 2\]"):
        Part("router", Spec(name="two_logits"), (4,))


def test_built_in_names_cannot_be_replaced():
    with pytest.raises(InputError, match="built in"):
        ant_nas.register_solver("linear")(lambda shape, n_outputs: nn.Identity())
