"""A term: a line, a hinge or a step in one column. Readable routers and leaves consist of these alone."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

MAX_VALUES = 4
"""A term or a question names at most so many of a category's values. More are no longer one thought."""
FLAG_KNOT = 0.5
"""A feature of 0 or 1 is set if it is above this."""


class Form(IntEnum):
    """The numbers are stored in models, and the C and ONNX writers test for them."""

    LINE = 0
    HINGE = 1
    STEP = 2


@dataclass(frozen=True, order=True)
class Term:
    """With d = sign × (x − knot), a line is d, a hinge is max(0, d), and a step is 1 where d > 0."""

    features: tuple[int, ...]
    """x is their sum. There are several only for some of a category's values."""
    form: Form
    knot: float
    sign: int = 1

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """Return its value [N] for float32 inputs [N, F]."""
        x = np.sum([inputs[:, feature] for feature in self.features], axis=0, dtype=np.float64)
        distance = self.sign * (x - np.float32(self.knot))
        if self.form == Form.STEP:
            return (distance > 0).astype(np.float64)
        return np.maximum(distance, 0) if self.form == Form.HINGE else distance
