import pytest
import torch

from ant_nas.common.errors import InputError
from ant_nas.export.size import part_size
from ant_nas.model.architecture import Architecture
from ant_nas.model.feature_layout import FeatureLayout
from ant_nas.model.likelihoods import Categorical
from ant_nas.model.modules.lookup import LookupLayer
from ant_nas.model.modules.part import Part
from ant_nas.model.modules.spec import Spec
from ant_nas.model.tree import Tree

WIDTH = 30


def root(name, n_values):
    """Two numbers, a category, a flag, and a category of three values."""
    return Spec(name=name, width=WIDTH, lookup=f"n2 c{n_values} f1 c3"), (n_values + 6,)


@pytest.mark.parametrize(("name", "n_gates"), [("dense", 0), ("periodic", 1), ("ramps", 1)])
def test_more_values_add_to_the_whole_model_and_its_bytes_but_not_to_a_path(name, n_gates):
    def tree(n_values):
        spec, shape = root(name, n_values)
        return Tree(shape, Architecture(edge=[spec], solver="linear").build(shape, Categorical(2)), None)

    few, many = tree(4), tree(104)
    before, after = few.costs([1]), many.costs([1])
    assert before["macs"] == after["macs"]
    assert before["n_params"]["max_path"] == after["n_params"]["max_path"]
    assert after["n_params"]["multi"] == sum(parameter.numel() for parameter in many.parameters())
    assert after["n_params"]["multi"] - before["n_params"]["multi"] == 100 * (WIDTH + n_gates)
    for precision, n_bytes in [("float32", 4), ("int8", 1)]:
        small, large = (part_size(each.root.transformers[0], precision).constants for each in (few, many))
        assert large - small == 100 * (WIDTH * n_bytes + 2), "a row, and the position of its feature"


def test_a_category_and_a_flag_each_cost_one_row_and_get_no_curves():
    numbers_alone = Part("transformer", Spec(name="periodic", width=WIDTH), (2,)).cost
    cost = Part("transformer", *root("periodic", 9)).cost
    assert [cost[name] - numbers_alone[name] for name in ("n_params", "macs")] == [3 * (WIDTH + 1), 3 * WIDTH]


def test_an_unseen_value_counts_as_the_average_of_the_training_rows():
    torch.manual_seed(0)
    layer = LookupLayer(FeatureLayout.parse("n1 c3", 4), 5, curves=None)
    means = torch.tensor([7.0, 0.7, 0.2, 0.1])
    layer.set_shares(means)
    seen = torch.cat([torch.full((3, 1), 8.0), torch.eye(3)], dim=1) - means
    unseen = torch.tensor([[8.0, 0, 0, 0]]) - means
    assert torch.pdist(layer(seen)).min() > 0.1
    assert torch.allclose(layer(unseen)[0], means[1:] @ layer(seen), atol=1e-6)


@pytest.mark.parametrize(
    ("lookup", "message"),
    [("n2 c3", "lays out 5 features"), ("c0 n4", "a layout such as"), (True, "must be 'auto' or")],
)
def test_a_layout_that_does_not_fit_is_refused(lookup, message):
    with pytest.raises(InputError, match=message):
        Part("transformer", Spec(name="ramps", lookup=lookup), (4,))
