"""A few made-up inputs with Python's answers, by which a C file proves itself on the user's own board."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.targets import Quantities
from ant_nas.export.c.inputs import c_input
from ant_nas.export.ends import Decoding
from ant_nas.export.graph import Graph
from ant_nas.model.tree import Tree

_N_INPUTS = 3
_MAX_BYTES = 3_000
"""Large inputs would fill a small flash, so of those there is only one."""
_TOLERANCE = 0.05
"""Of a probability, or of a target's standard deviation. A float's last bit can round an int8 value the other
way, and move an answer by a few per cent. A wrong build is off by far more."""
_LEAST_PROBABILITY = 1e-20
"""C's exponential saturates a little below this."""


@dataclass(frozen=True)
class SelfTest:
    bits: np.ndarray
    """The inputs as unsigned integers, [inputs, length]."""
    lowest: np.ndarray
    highest: np.ndarray

    @classmethod
    def of(cls, trees: Sequence[Tree], preprocessing: Preprocessing) -> Self:
        random = np.random.default_rng(0)
        examples = [c_input(preprocessing.inputs).example(random) for _ in range(_N_INPUTS)]
        inputs, encoded = map(np.stack, zip(*examples, strict=True))
        n_inputs = max(1, _MAX_BYTES // inputs[0].nbytes)
        inputs, encoded = inputs[:n_inputs], encoded[:n_inputs]
        targets = preprocessing.targets
        decoding = Decoding.of(targets, exact=False) if isinstance(targets, Quantities) else None
        graph = Graph(trees, preprocessing.inputs.front_end(), decoding, "single").eval()
        with torch.no_grad():
            answers = graph(torch.from_numpy(encoded)).numpy()
        if decoding is None:
            margin = _TOLERANCE * answers + _LEAST_PROBABILITY
        else:
            slope = 1 if decoding.knee is None else np.hypot(answers, decoding.knee)  # That of the sinh.
            margin = _TOLERANCE * decoding.scale * slope + np.abs(np.spacing(answers))
        bounds = ((answers + side * margin).astype(np.float32) for side in (-1, 1))
        return cls(inputs.view(f"u{inputs.itemsize}"), *bounds)
