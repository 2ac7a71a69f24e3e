"""The object that `grow` and `load` return."""

import os

from ant_nas.predictor.predictor import Predictor
from ant_nas.report.text import draw_text


class Model(Predictor):
    """One tree, or an ensemble whose predictions are averaged, with the preprocessing it was trained on.

    Wherever a method takes `data`, that is a path, a DataFrame, an array, PIL images, a torch Dataset or
    an (inputs, targets) pair. Of a data set that comes in parts, it takes the test part.
    """

    def __repr__(self) -> str:
        return "\n\n".join(draw_text(member) for member in self._members)


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model's folder or, given a run's folder, its best model."""
    return Model._load(path)
