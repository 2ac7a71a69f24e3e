"""A term: a line, a hinge or a step in one column. Readable routers and leaves consist of these alone."""

from dataclasses import dataclass
from enum import IntEnum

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
