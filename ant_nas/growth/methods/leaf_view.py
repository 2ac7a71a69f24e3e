"""The data as one leaf sees it, with the rest of the tree frozen.

For the true target, the tree's likelihood is rest + π p: the other leaves' weighted sum, plus this leaf's
weight times the likelihood of whatever stands in its place. With the leaf's features, π and the rest at
hand, a candidate's effect on the whole tree's NLL is exact, and nothing else needs to run.
"""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from ant_nas.data.encoding import Augmentation
from ant_nas.data.rows import Rows
from ant_nas.model.mixture import Inference
from ant_nas.model.modules.part import evaluating
from ant_nas.model.nodes import Node, NodePath
from ant_nas.model.tree import Tree
from ant_nas.training.batches import (
    Augmented,
    Batch,
    BatchSource,
    ShuffledRows,
    Surroundings,
    shuffled_positions,
)


class LeafView:
    rows: Rows
    """The rows that can reach the leaf: under single-path inference, only those routed to it."""
    n_all: int
    """How many rows were looked at to find them."""
    n_bytes: int
    """The size of the cached features; 0 if they are recomputed for each batch."""

    def __init__(
        self,
        tree: Tree,
        path: NodePath,
        rows: Rows,
        inference: Inference,
        *,
        max_bytes: float = math.inf,
        enough: float = math.inf,
        augmentation: Augmentation | None = None,
        after_chunk: Callable[[], None] = lambda: None,
    ) -> None:
        """Scan `rows` until `enough` of them have reached the leaf. Augmented rows are never cached."""
        self._tree = tree.eval()
        self._path = path
        self._inference = inference
        self._augmentation = augmentation
        reached = []
        log_reach = []
        log_rest = []
        features = list[Tensor]()
        self.n_all = self.n_bytes = n_reached = 0
        self._log_elsewhere = 0.0
        caching = self._augmentation is None
        weights = rows.relative_weights()
        for chunk in rows.chunks():
            x = rows.x(chunk)
            reach, rest = self._surroundings(x, rows.y[chunk])
            here = reach > -math.inf
            self._log_elsewhere += (rest * weights[chunk])[~here].sum().item()
            reached.append(chunk[here])
            log_reach.append(reach[here])
            log_rest.append(rest[here])
            if caching and len(reached[-1]):
                features.append(self._compute_features(x[here]))
                self.n_bytes += features[-1].nbytes
                if self.n_bytes > max_bytes:
                    caching = False
                    features = []
                    self.n_bytes = 0
            self.n_all += len(chunk)
            n_reached += len(reached[-1])
            after_chunk()
            if n_reached >= enough:
                break
        self.rows = rows.take(torch.cat(reached))
        self._weights = weights[torch.cat(reached)]
        self._log_reach = torch.cat(log_reach)
        self._log_rest = torch.cat(log_rest)
        self._features = _join(features) if features else None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def share(self) -> float:
        """The share of all rows that reaches the leaf."""
        return self._log_reach.exp().sum().item() / self.n_all

    def features(self, positions: Tensor) -> Tensor:
        if self._features is None:
            return self._compute_features(self.rows.x(positions))
        return self._features[positions].movedim(-1, 1)

    def source(self, batch_size: int) -> BatchSource:
        """Batches of the leaf's features, for training what would replace it."""
        if self._augmentation is None:
            return _ViewedRows(self, batch_size)
        return _AtLeaf(self, Augmented(ShuffledRows(self.rows, batch_size), self._augmentation))

    def batch(self, positions: Tensor) -> Batch:
        """Some of `rows`, as the leaf sees them."""
        surroundings = None
        if self._is_shared:
            surroundings = Surroundings(self._log_reach[positions], self._log_rest[positions])
        return Batch(self.features(positions), self.rows.y[positions], surroundings=surroundings)

    def scored_batches(self) -> Iterator[Batch]:
        """All of `rows` once, with their weights."""
        for chunk in self.rows.chunks() if len(self) else []:
            yield self.batch(chunk)._replace(weights=self._weights[chunk])

    def descend(self, batch: Batch) -> Batch:
        """A batch of the tree's inputs, as the leaf sees it."""
        features = self._compute_features(batch.inputs)
        surroundings = self._surroundings(batch.inputs, batch.targets) if self._is_shared else None
        return batch._replace(inputs=features, surroundings=surroundings)

    @property
    def _is_shared(self) -> bool:
        """Whether other leaves have a say in the rows that reach this one."""
        return self._inference == "multi" and self._path != ""

    def log_probs(self, subtree: Node) -> Tensor:
        """Each of `rows`' weighted log-likelihood under the whole tree, if `subtree` replaced the leaf."""
        if not len(self):
            return self._log_rest
        likelihood = self._tree.likelihood
        with evaluating(subtree):
            own = [
                subtree.mixture(self.features(chunk), self._inference).log_prob(
                    likelihood, self.rows.y[chunk]
                )
                for chunk in self.rows.chunks()
            ]
        return self._weights * torch.logaddexp(self._log_rest, self._log_reach + torch.cat(own))

    def nll(self, log_probs: Tensor) -> float:
        """The whole tree's NLL on all the rows, from `log_probs`."""
        return -(log_probs.cpu().double().sum().item() + self._log_elsewhere) / self.n_all

    @torch.no_grad()
    def _compute_features(self, x: Tensor) -> Tensor:
        return self._tree.features(self._path, x)

    @torch.no_grad()
    def _surroundings(self, x: Tensor, y: Tensor) -> Surroundings:
        tree = self._tree
        zero = x.new_zeros(len(x))
        if not self._path:
            return Surroundings(zero, zero - math.inf)
        column = list(tree.leaves()).index(self._path)
        if self._inference == "single":
            leaves, outputs = tree.root.route(x)
            log_p = tree.likelihood.log_prob(outputs.unsqueeze(1), y)[:, 0]
            here = leaves == column
            return Surroundings(zero.masked_fill(~here, -math.inf), log_p.masked_fill(here, -math.inf))
        log_reach, outputs = tree.root(x)
        joint = log_reach + tree.likelihood.log_prob(outputs, y)
        joint[:, column] = -math.inf
        return Surroundings(log_reach[:, column], joint.logsumexp(1))


class _ViewedRows:
    def __init__(self, view: LeafView, batch_size: int) -> None:
        self._view = view
        self._positions = shuffled_positions(view.rows, batch_size)

    def draw(self) -> Batch:
        return self._view.batch(next(self._positions))


class _AtLeaf:
    def __init__(self, view: LeafView, source: BatchSource) -> None:
        self._view = view
        self._source = source

    def draw(self) -> Batch:
        return self._view.descend(self._source.draw())


def _join(chunks: list[Tensor]) -> Tensor:
    """Concatenate with the channels last, freeing each chunk on the way so that memory never doubles."""
    end = sum(map(len, chunks))
    joined = chunks[0].new_empty(end, *chunks[0].movedim(1, -1).shape[1:])
    while chunks:
        chunk = chunks.pop()
        joined[end - len(chunk) : end] = chunk.movedim(1, -1)
        end -= len(chunk)
    return joined
