"""Held-out rows that have a copy, or nearly one, among the training rows."""

import math

import torch
from torch import Tensor

from ant_nas.data.encoding import Encoding
from ant_nas.data.flattery.sketches import sketch, sketch_width
from ant_nas.data.rows import Rows

_N_PROBES = 300
"""So many held-out rows give a share to within 3 points."""
_MAX_VALUES = 2**23
_MAX_ROWS = 50_000
"""These bound the training rows that are searched, so that the check takes a fraction of a second."""
_MAX_COPIES = 32
"""A larger crowd of equal rows is a common case, which new data will have too."""
_GAP = 0.2
"""Twins are nearer than this share of the way to the next row. By chance, in d dimensions, 0.2^d are."""
_ROUNDING = 1e-3
"""Distances below this share of the usual one are float32's noise, and count as equal."""
_MIN_Z_SCORE = 3.0
"""Every search runs this check, so it must seldom fire by chance."""


def share_with_twins(train: Rows, held: Rows, encoding: Encoding) -> float:
    """Estimate the share of `held` that has near-duplicates in `train`, beyond what chance gives.

    A table of few or coarse columns repeats itself without any copying. Rows whose columns are shuffled
    apart show how often.
    """
    known = sketch(train.thinned(min(_MAX_ROWS, _MAX_VALUES // sketch_width(train))))
    probes = sketch(held.thinned(_N_PROBES))
    share = _share_before_a_gap(probes, known)
    chance = 0.0
    if columns := encoding.column_slices().values():
        generator = torch.Generator().manual_seed(0)
        shuffled = [probes[torch.randperm(len(probes), generator=generator), each] for each in columns]
        chance = _share_before_a_gap(torch.cat(shuffled, dim=1), known)
    standard_error = math.sqrt((share * (1 - share) + chance * (1 - chance)) / len(probes))
    return share - chance if share - chance > _MIN_Z_SCORE * standard_error else 0.0


def _share_before_a_gap(probes: Tensor, known: Tensor) -> float:
    """Return the share of the probes whose nearest few rows are far nearer than all the others."""
    center = known.mean(0)
    distances = torch.cdist(probes - center, known - center)
    nearest = distances.topk(min(_MAX_COPIES + 1, len(known) // 10), largest=False).values
    nearest = nearest.clamp(min=_ROUNDING * distances.mean().item())
    return (nearest[:, :-1] < _GAP * nearest[:, 1:]).any(1).float().mean().item()
