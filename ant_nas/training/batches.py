"""What training draws its batches from. Sources wrap each other, so the loop has no special cases."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from ant_nas.data.encoding import Augmentation
from ant_nas.data.rows import Rows
from ant_nas.model.likelihoods import Likelihood
from ant_nas.training.settings import TrainingSettings


class Surroundings(NamedTuple):
    """The frozen rest of a tree, as a subtree sees it."""

    log_reach: Tensor
    """log π of the subtree, [N]."""
    log_rest: Tensor
    """log Σ π p over the leaves outside it, [N]."""


class Batch(NamedTuple):
    inputs: Tensor
    targets: Tensor
    """Class numbers [N], class probabilities [N, K], quantities [N, T], or means and variances [N, 2T]."""
    weights: Tensor | None = None
    """How much each row counts in a score, [N], or for each of a teacher's networks, [M, N].

    A tree trains without them, since its rows are drawn by weight.
    """
    surroundings: Surroundings | None = None
    """For a subtree, where other leaves have a say in these rows."""


class BatchSource(Protocol):
    def draw(self) -> Batch:
        """The next batch of an endless series."""


class ShuffledRows:
    def __init__(self, rows: Rows, batch_size: int) -> None:
        self._rows = rows
        self._positions = shuffled_positions(rows, batch_size)

    def draw(self) -> Batch:
        positions = next(self._positions)
        return Batch(self._rows.x(positions), self._rows.y.index_select(0, positions))


class Augmented:
    def __init__(self, source: BatchSource, augmentation: Augmentation) -> None:
        self._source = source
        self._augmentation = augmentation

    def draw(self) -> Batch:
        batch = self._source.draw()
        return batch._replace(inputs=self._augmentation(batch.inputs))


class Mixed:
    """Each batch is one of real rows, joined to one of rows that a teacher has labelled."""

    def __init__(self, real: BatchSource, synthetic: BatchSource, likelihood: Likelihood) -> None:
        self._real = real
        self._synthetic = synthetic
        self._likelihood = likelihood

    def draw(self) -> Batch:
        real = self._real.draw()
        synthetic = self._synthetic.draw()
        surroundings = None
        if real.surroundings and synthetic.surroundings:
            surroundings = Surroundings(
                *map(torch.cat, zip(real.surroundings, synthetic.surroundings, strict=True))
            )
        return Batch(
            torch.cat([real.inputs, synthetic.inputs]),
            torch.cat([self._likelihood.soften(real.targets), synthetic.targets]),
            surroundings=surroundings,
        )


def mixed_source(
    real: Callable[[int], BatchSource],
    synthetic: Callable[[int], BatchSource] | None,
    settings: TrainingSettings,
    likelihood: Likelihood,
) -> BatchSource:
    """`real` and `synthetic` make a source for a batch size."""
    n_synthetic = round(settings.synthetic_share * settings.batch_size)
    if synthetic is None or not n_synthetic:
        return real(settings.batch_size)
    if n_synthetic == settings.batch_size:
        return synthetic(n_synthetic)
    return Mixed(real(settings.batch_size - n_synthetic), synthetic(n_synthetic), likelihood)


def shuffled_positions(rows: Rows, batch_size: int) -> Iterator[Tensor]:
    """Endless batches of positions, all of one size, because batch norm cannot use a short last one.

    A weighted row comes as often as its weight calls for. That has the same mean gradient as weighting its
    loss, and less noise.
    """
    n_rows = len(rows)
    size = min(batch_size, n_rows)
    n_used = n_rows - n_rows % size
    edges = None if rows.weights is None else _cumulative(rows.weights)
    while True:
        order = torch.randperm(n_rows, device=rows.device)
        if edges is not None:
            order = _systematic_sample(edges).to(rows.device)[order]
        yield from order[:n_used].split(size) if n_rows > 1 else [order.repeat(2)]


def _cumulative(weights: Tensor) -> Tensor:
    """The sums stay on a GPU, so that the host never waits for it. Apple's has no double precision."""
    return (weights.cpu() if weights.device.type == "mps" else weights).double().cumsum(0)


def _systematic_sample(edges: Tensor) -> Tensor:
    """Draw as many positions as there are rows. Each comes its due number of times, rounded up or down."""
    n_rows = len(edges)
    offset = torch.rand((), device=edges.device)
    points = (torch.arange(n_rows, dtype=torch.float64, device=edges.device) + offset) * edges[-1] / n_rows
    return torch.searchsorted(edges, points).clamp(max=n_rows - 1)
