"""Ranking the questions that could split a node. Each is a step, and a row goes right where it is 1."""

from collections.abc import Callable

import numpy as np

from ant_nas.model.terms import FLAG_KNOT, MAX_VALUES, Form, Term
from ant_nas.training.terms.vocabulary import Sample

Score = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""It rates splits by the sums [..., J] of some statistics over their left and their right rows."""

_RIDGE = 1e-4
"""As a share of a term's variance at the node. On one side of a split, a term may be constant."""


def best_questions(
    sample: Sample, statistics: np.ndarray, score: Score, min_support: float
) -> list[tuple[float, Term]]:
    """Return each column's best question with its score, the best first. `statistics` are [N, J]."""
    vocabulary = sample.vocabulary
    statistics = np.column_stack([sample.weights, statistics])
    total = statistics.sum(0)

    def rated(left: np.ndarray, is_tried: np.ndarray | bool = True) -> np.ndarray:
        right = total - left
        is_fine = is_tried & (np.minimum(left[..., 0], right[..., 0]) >= min_support)
        scores = np.full(is_fine.shape, -np.inf)
        scores[is_fine] = score(left[is_fine][:, 1:], right[is_fine][:, 1:])
        return scores

    found = []
    above, _ = sample.sums_by_knot(statistics)
    # A knot that has no rows between it and the one before would make the same split.
    is_new = np.diff(above[..., 0], prepend=np.inf) < 0
    for number, scores in zip(vocabulary.numbers, rated(total - above, is_new), strict=True):
        if np.isfinite(scores.max()):
            knot = float(number.knots[scores.argmax()])
            found.append(
                (scores.max(), Term((number.feature,), Form.STEP, knot, -1 if number.is_flag else 1))
            )

    for features, by_value in zip(vocabulary.categories, sample.sums_by_value(statistics), strict=True):
        best, values = _best_values(by_value, rated)
        if values:
            found.append((best, Term(tuple(sorted(features[n] for n in values)), Form.STEP, FLAG_KNOT, -1)))
    return sorted(found, reverse=True)


def _best_values(
    by_value: np.ndarray, rated: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> tuple[float, list[int]]:
    """Send one more of a category's values left, for as long as that helps."""
    is_free = by_value[:, 0] > 0
    values: list[int] = []
    best = -np.inf
    while len(values) < MAX_VALUES:
        scores = rated(by_value + by_value[values].sum(0), is_free)
        if scores.max() <= best or np.isclose(scores.max(), best):
            break
        best = scores.max()
        values.append(int(scores.argmax()))
        is_free[values] = False
    return best, values


def promising_questions(
    sample: Sample, values: np.ndarray, weights: np.ndarray, responses: np.ndarray, min_support: float
) -> list[tuple[float, Term]]:
    """Rank the questions by how well the same terms, which have these `values`, can fit each side."""
    shares = weights / weights.sum()
    centred = values - values @ shares[:, None]
    deviations = np.sqrt(np.square(centred) @ shares)[:, None]
    design = np.vstack([np.ones(len(sample)), centred / np.where(deviations > 0, deviations, 1)])
    size = len(design)
    rows, columns = np.triu_indices(size)
    weighted = design * weights
    with_responses = (weighted[:, None] * responses).reshape(-1, len(sample))
    statistics = np.vstack([weighted[rows] * design[columns], with_responses]).T

    def explained(sums: np.ndarray) -> np.ndarray:
        gram = np.empty((len(sums), size, size))
        gram[:, rows, columns] = gram[:, columns, rows] = sums[:, : len(rows)]
        gram += _RIDGE * gram[:, :1, :1] * np.eye(size)
        products = sums[:, len(rows) :].reshape(len(sums), size, len(responses))
        return (products * np.linalg.solve(gram, products)).sum((1, 2)) / 2

    whole = explained(statistics.sum(0, keepdims=True))
    return best_questions(
        sample, statistics, lambda left, right: explained(left) + explained(right) - whole, min_support
    )
