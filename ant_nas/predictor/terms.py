"""A term's values in NumPy, in which readable trees are fitted and explained."""

import numpy as np

from ant_nas.model.terms import Form, Term


def evaluate_term(term: Term, inputs: np.ndarray) -> np.ndarray:
    """Return its values [N] for float32 inputs [N, F]."""
    x: np.ndarray = np.add.reduce([inputs[:, feature] for feature in term.features], dtype=np.float64)
    distance = term.sign * (x - np.float32(term.knot))
    if term.form == Form.STEP:
        return (distance > 0).astype(np.float64)
    return np.maximum(distance, 0) if term.form == Form.HINGE else distance
