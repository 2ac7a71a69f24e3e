"""What all the fits of one readable tree share: its rows, its loss and the price of a term."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch

from ant_nas.data.dataset import Dataset
from ant_nas.data.rows import Rows
from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.data.tables.knots import evaluate_term
from ant_nas.model.likelihoods import Categorical, Likelihood
from ant_nas.model.terms import Term
from ant_nas.model.torch_state import derive, seeded
from ant_nas.predictor.scoring.evaluation import likelihood_for
from ant_nas.training.settings import TrainingSettings
from ant_nas.training.terms.formulas import Formula, solve, values_of
from ant_nas.training.terms.losses import CrossEntropy, Loss, SquaredError
from ant_nas.training.terms.questions import promising_questions
from ant_nas.training.terms.rounding import Units
from ant_nas.training.terms.stepwise import Stepwise
from ant_nas.training.terms.vocabulary import Sample, Vocabulary

MIN_LEAF_ROWS = 10.0
"""Each side of a question has the weight of at least so many real rows."""
_MAX_ROWS = 12_000
"""Of the synthetic rows, and of the real ones. A leaf of sixteen still has about eighty for each term."""
_MAX_VALUES = 2**23
"""A wide table or many classes get fewer rows, to bound the time and the memory of one pass over them."""
_MAX_COLUMNS = 64
"""Of a wider table, those are kept that say the most by themselves."""
_N_QUESTIONS_TRIED = 6
"""The ranking holds the terms fixed, so the first few get terms of their own before one is chosen."""
_N_SPARE_TERMS = 6
"""A question is ranked with more terms than its leaf has, since each side will choose its own."""
_N_TERMS_FOR_NOISE = 10
"""It does not follow the cap, so that a penalty means the same on all the rungs of a frontier."""
_LEAST_VARIANCE = 1e-4
"""A standardised target that the terms fit exactly must still leave a finite loss."""


class Split(NamedTuple):
    question: Term
    left: Formula
    right: Formula
    gain: float
    """In nats on the training rows, less the penalties of the added terms and of the question."""


@dataclass(frozen=True)
class Task:
    sample: Sample
    loss: Loss
    penalty: float
    """A term or a question must save so many nats."""
    units: Units

    @classmethod
    def of(cls, data: Dataset, training: TrainingSettings, seed: int) -> Self:
        encoding = data.preprocessing.inputs
        assert isinstance(encoding, TableEncoding)
        likelihood = likelihood_for(data.preprocessing)
        with seeded(derive(seed, "sample")):
            inputs, targets, weights = _drawn(data, likelihood, training.synthetic_share)
        vocabulary = Vocabulary.of(encoding, inputs[: min(len(data.train), _MAX_ROWS)])
        if len(vocabulary) > _MAX_COLUMNS:
            vocabulary = _screened(vocabulary.sample(inputs, targets, weights))
        sample = vocabulary.sample(inputs, targets, weights)
        units = Units.of(data.preprocessing.targets, data.train)
        # Each class but one, and each target, has a coefficient of its own that noise can fill.
        n_free = likelihood.n_outputs - isinstance(likelihood, Categorical)
        penalty = training.term_penalty * max(1, n_free)
        if isinstance(likelihood, Categorical):
            return cls(sample, CrossEntropy(), penalty, units)
        return cls(sample, SquaredError(np.ones((len(targets), 1))), penalty, units)._with_noise()

    def _with_noise(self) -> Self:
        """Count squared errors in units of what one formula leaves, so that they are nats as well."""
        sample = self.sample
        errors = self.formula(sample, _N_TERMS_FOR_NOISE)(sample.inputs) - sample.targets
        variances = np.average(np.square(errors), axis=1, weights=sample.weights, keepdims=True)
        return replace(self, loss=SquaredError(variances.clip(_LEAST_VARIANCE)))

    def formula(self, sample: Sample, most: int, near: Formula | None = None) -> Formula:
        """Choose and solve up to `most` terms. The search for them starts from a formula that is `near`."""
        if near is None:
            constant = solve((), sample, self.loss, np.zeros_like(sample.targets))
            # A Newton step from a constant ranks the terms poorly, so they are chosen twice.
            near = self.formula(sample, most, constant)
        outputs = near(sample.inputs)
        weights, responses, _ = self.loss.as_squares(outputs, sample.targets, sample.weights)
        terms = Stepwise(sample, weights, responses, self.penalty).select(most, near.terms).terms
        return solve(terms, sample, self.loss, outputs)

    def solved(self, sample: Sample, terms: Sequence[Term], near: Formula) -> Formula:
        return solve(terms, sample, self.loss, near(sample.inputs))

    def cost(self, sample: Sample, formula: Formula) -> float:
        nlls, _ = self.loss(formula(sample.inputs), sample.targets)
        return nlls @ sample.weights + self.penalty * len(formula.terms)

    def split(self, sample: Sample, formula: Formula, most: int) -> Split | None:
        """Return the best split of a leaf into two of up to `most` terms, if the training rows favour it."""
        weights, responses, _ = self.loss.as_squares(formula(sample.inputs), sample.targets, sample.weights)
        spare = Stepwise(sample, weights, responses, self.penalty).forward(
            most + _N_SPARE_TERMS, formula.terms
        )
        values = values_of(spare.terms if most else (), sample.inputs)
        ranked = promising_questions(sample, values, weights, responses, MIN_LEAF_ROWS)

        trials = []
        for _, question in ranked[:_N_QUESTIONS_TRIED]:
            goes_right = evaluate_term(question, sample.inputs) > 0
            sides = [(sample.take(here), here) for here in (~goes_right, goes_right)]
            chosen = [
                (side, Stepwise(side, weights[here], responses[:, here], self.penalty).forward(most))
                for side, here in sides
            ]
            trials.append((sum(selection.cost for _, selection in chosen), question, chosen))
        if not trials:
            return None
        _, question, chosen = min(trials, key=lambda trial: trial[0])
        gain = self.cost(sample, formula) - self.penalty
        formulas = []
        for side, selection in chosen:
            formulas.append(self.formula(side, most, self.solved(side, selection.terms, formula)))
            gain -= self.cost(side, formulas[-1])
        return Split(question, formulas[0], formulas[1], gain) if gain > 0 else None


def _drawn(data: Dataset, likelihood: Likelihood, synthetic_share: float) -> tuple[np.ndarray, ...]:
    """Return inputs [N, F], targets [K, N] and weights, the real rows first. All weigh as much as those."""
    width = max(data.train.inputs.shape[1] // 2, 16 * likelihood.n_outputs)
    most = min(_MAX_ROWS, _MAX_VALUES // width)

    def arrays(rows: Rows, total: float, *, is_real: bool) -> tuple[np.ndarray, ...]:
        rows = rows.take(torch.randperm(len(rows))[:most])
        targets = likelihood.soften(rows.y) if is_real else rows.y
        weights = rows.relative_weights().double() * total / len(rows)
        tensors = (
            rows.x(torch.arange(len(rows), device=rows.device)),
            targets[:, : likelihood.n_outputs],
            weights,
        )
        return tuple(tensor.numpy(force=True) for tensor in tensors)

    n_rows = len(data.train)
    share = synthetic_share if data.synthetic else 0.0
    # The real rows keep a little weight whatever the share, since the knots are taken from them.
    pieces = [arrays(data.train, max(1 - share, 1e-6) * n_rows, is_real=True)]
    if data.synthetic and share:
        pieces.append(arrays(data.synthetic, share * n_rows, is_real=False))
    inputs, targets, weights = map(np.concatenate, zip(*pieces, strict=True))
    return inputs, np.ascontiguousarray(targets.T, np.float64), weights


def _screened(sample: Sample) -> Vocabulary:
    ranked = promising_questions(
        sample, np.empty((0, len(sample))), sample.weights, sample.targets, MIN_LEAF_ROWS
    )
    return sample.vocabulary.only({question.features[0] for _, question in ranked[:_MAX_COLUMNS]})
