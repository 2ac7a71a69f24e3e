"""A table's first layer, in which a category is a row to look up and not an input for each of its values."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ant_nas.model.costs.measure import PartlyRead
from ant_nas.model.feature_layout import CATEGORY, FLAGS, NUMBERS, FeatureLayout
from ant_nas.model.lowered import operations as ops
from ant_nas.model.modules.embeddings import Gates, Ramps, Waves


@dataclass(frozen=True)
class Curves:
    """Describes what a layer does with each number before it weighs it."""

    make: Callable[[int], Ramps | Waves]
    """It takes the count of numbers."""
    size: int


class LookupLayer(nn.Module, PartlyRead):
    """A fully connected layer, [N, F] to [N, width], that gives curves to numbers only.

    The weights that a one-hot value would multiply are its embedding, which is added to the layer's sums. An
    embedding of a few numbers would need a product of its own, so it would cost a path more and express less.
    """

    numbers: Tensor
    features: Tensor
    """Each row of the table belongs to one of these: the flags, and then the categories' values."""
    categories: Tensor
    """Each row is in one of these. The flags are in an extra one, with shares of 0, and stay uncentred."""
    shares: Tensor
    """This says how often each row's value occurred in training, [rows, 1]."""

    def __init__(self, layout: FeatureLayout, width: int, curves: Curves | None) -> None:
        """With `curves`, even of size 0, each row has a gate. Without one, rare values soon overfit."""
        super().__init__()
        numbers = layout.positions(NUMBERS)
        flags = layout.positions(FLAGS)
        features = flags + layout.positions(CATEGORY)
        sizes = layout.category_sizes
        self.n_flags = len(flags)
        self.n_categories = len(sizes)
        categories = [len(sizes)] * len(flags) + [n for n, size in enumerate(sizes) for _ in range(size)]
        for name, values in {"numbers": numbers, "features": features, "categories": categories}.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.long), persistent=False)
        even_shares = [0.0] * len(flags) + [1 / size for size in sizes for _ in range(size)]
        self.register_buffer("shares", torch.tensor(even_shares).unsqueeze(1))

        self.curves = curves.make(len(numbers)) if curves and curves.size and numbers else None
        self.gates = Gates(len(features)) if curves else None
        self.n_dense_inputs = len(numbers) * (1 + (curves.size if curves else 0))
        # One matrix holds the table too, so that it decays and takes Muon's steps as a dense layer does.
        self.linear = nn.Linear(self.n_dense_inputs + len(features), width)

    def set_shares(self, means: Tensor) -> None:
        """Take each value's share of the training rows from the means of all the features, [F]."""
        values = self.features[self.n_flags :]
        self.shares[self.n_flags :, 0] = means.to(self.shares)[values]

    def forward(self, x: Tensor) -> Tensor:
        return ops.run(self.lowered(), x.flatten(1))

    def lowered(self) -> list[ops.Operation]:
        weight, rows = self.linear.weight.split([self.n_dense_inputs, len(self.features)], dim=1)
        numbers = self.numbers if self.n_dense_inputs else None
        lookup = ops.Lookup(self._table(rows.t().contiguous()), self.features, self.n_flags, numbers)
        if numbers is None:
            return [lookup, ops.Constant(self.linear.bias), ops.Add()]
        curves = [self.curves.lowered()] if self.curves else []
        return [lookup, *curves, ops.Dense(weight=weight, bias=self.linear.bias), ops.Add()]

    def _table(self, rows: Tensor) -> Tensor:
        """Centre each category's rows, so that an unseen value, which adds none, counts as the average."""
        if self.gates:
            rows = self.gates(rows)
        means = rows.new_zeros(self.n_categories + 1, rows.shape[1])
        means = means.index_add(0, self.categories, rows * self.shares)
        return rows - means.index_select(0, self.categories)

    @property
    def n_skipped_products(self) -> int:
        return self._n_unread_rows * self.linear.out_features

    @property
    def n_unread_parameters(self) -> int:
        n_gates = self._n_unread_rows if self.gates else 0
        return self.n_skipped_products + n_gates

    @property
    def _n_unread_rows(self) -> int:
        return len(self.features) - self.n_flags - self.n_categories
