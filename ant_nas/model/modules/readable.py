"""The modules of a readable tree. They take a table's features in the user's own units."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ant_nas.model.costs.terms import MadeOfTerms
from ant_nas.model.lowered import operations as ops
from ant_nas.model.modules.layers import at_least
from ant_nas.model.modules.registry import Shape, register_router, register_solver
from ant_nas.model.terms import FLAG_KNOT, MAX_VALUES, Form, Term

QUESTION = "question"
TERMS = "terms"
_SURE = 100.0
"""This is the size of a question's logit. The other side's probability is then 0, or nearly, in float32."""
_NO_BOUND = 1e30


@register_router(QUESTION)
def question(shape: Shape) -> nn.Module:
    """A question about one column. `--max-terms` chooses it."""
    return Question()


@register_solver(TERMS)
def terms(shape: Shape, n_outputs: int, *, count: int = 10) -> nn.Module:
    """A constant plus up to `count` lines, hinges and steps, each in one column. `--max-terms` chooses it."""
    at_least(0, count=count)
    return Sum(count, n_outputs)


class _Terms(nn.Module, ops.Lowerable, MadeOfTerms):
    features: Tensor
    signs: Tensor
    """Both are [terms, MAX_VALUES]. A place that a term does not use has the sign 0."""
    forms: Tensor

    def __init__(self, count: int) -> None:
        super().__init__()
        self.register_buffer("features", torch.zeros(count, MAX_VALUES, dtype=torch.long))
        self.register_buffer("signs", torch.zeros(count, MAX_VALUES))
        self.register_buffer("forms", torch.zeros(count, dtype=torch.long))
        self.knots = nn.Parameter(torch.zeros(count))
        self.terms = [Term((0,), Form.STEP, FLAG_KNOT)] * count

    def forward(self, x: Tensor) -> Tensor:
        return self.lowered()(x)

    @property
    def n_terms(self) -> int:
        return len(self.knots)

    @property
    def terms(self) -> list[Term]:
        rows = zip(self.features, self.signs, self.forms.tolist(), self.knots.tolist(), strict=True)
        return [
            Term(tuple(features[signs != 0].tolist()), Form(form), knot, int(signs[0]))
            for features, signs, form, knot in rows
        ]

    @terms.setter
    def terms(self, terms: Sequence[Term]) -> None:
        with torch.no_grad():
            self.signs.zero_()
            for n, term in enumerate(terms):
                self.features[n, : len(term.features)] = self.features.new_tensor(term.features)
                self.signs[n, : len(term.features)] = term.sign
                self.forms[n] = int(term.form)
                self.knots[n] = term.knot

    def _summed(self, weight: Tensor, bias: Tensor, low: Tensor, high: Tensor) -> ops.Operation:
        offsets = -self.signs[:, 0] * self.knots
        return ops.Terms(self.features, self.signs, offsets, self.forms, weight, bias, low, high)


class Question(_Terms):
    """An input goes right where its one step is 1."""

    def __init__(self) -> None:
        super().__init__(1)

    def lowered(self) -> ops.Operation:
        sure = self.knots.new_full((1,), _SURE)
        return self._summed(-2 * sure.unsqueeze(1), sure, -sure, sure)


class Sum(_Terms):
    bounds: Tensor
    """A line goes on for ever, so a quantity's answers are kept between these, [2, outputs]."""
    means: Tensor
    """Each term has this mean over the leaf's training rows. Contributions are counted from it."""
    share: Tensor
    """So many of the tree's training rows came here."""
    temperature: Tensor
    """The coefficients have been divided by this, for calibration. A refit does the same to its own."""

    def __init__(self, count: int, n_outputs: int) -> None:
        super().__init__(count)
        self.weight = nn.Parameter(torch.zeros(n_outputs, count))
        self.bias = nn.Parameter(torch.zeros(n_outputs))
        self.register_buffer("bounds", torch.tensor([[-_NO_BOUND], [_NO_BOUND]]).repeat(1, n_outputs))
        self.register_buffer("means", torch.zeros(count))
        self.register_buffer("share", torch.ones(()))
        self.register_buffer("temperature", torch.ones(()))

    def lowered(self) -> ops.Operation:
        low, high = self.bounds
        if not self.n_terms:
            return ops.Constant(self.bias.clamp(low, high))
        return self._summed(self.weight, self.bias, low, high)
