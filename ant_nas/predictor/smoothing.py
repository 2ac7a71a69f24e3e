"""Steadying the answers for a recording, as a C file's stream does."""

from numbers import Real

import numpy as np

from ant_nas.common.errors import InputError
from ant_nas.data.examples import Examples
from ant_nas.data.signals.recordings import Windows


def smoothed(answers: np.ndarray, examples: Examples, n_windows: float) -> np.ndarray:
    """Move each answer 1 / `n_windows` of the way from the last to its own. Each recording starts afresh."""
    if not isinstance(n_windows, Real) or not 1 <= n_windows < np.inf:
        raise InputError(f"smoothing is a number of windows, of at least 1; got {n_windows!r}.")
    if n_windows == 1:
        return answers
    if not isinstance(examples.inputs, Windows):
        raise InputError("smoothing is for the windows of a recording, and this model is not for signals.")
    from scipy.signal import lfilter  # It takes a second to import.

    kept = 1 - 1 / n_windows
    recordings = np.split(answers, np.flatnonzero(np.diff(examples.inputs.recordings)) + 1)
    means = [lfilter([1 - kept], [1, -kept], each, axis=0, zi=kept * each[:1])[0] for each in recordings]
    return np.concatenate(means).astype(answers.dtype)
