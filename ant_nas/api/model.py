"""The object that `grow` and `load` return."""

import os
from pathlib import Path
from typing import Any

from ant_nas.common.errors import InputError
from ant_nas.common.files import write_file
from ant_nas.integrations.export import export
from ant_nas.model.mixture import Inference
from ant_nas.predictor.predictor import Predictor, check_inference
from ant_nas.report.picture import draw
from ant_nas.report.profile import Profile
from ant_nas.report.text import draw_text


class Model(Predictor):
    """One tree, or an ensemble whose predictions are averaged, with the preprocessing it was trained on.

    Wherever a method takes `data`, that is a path, a DataFrame, an array, PIL images, a torch Dataset or
    an (inputs, targets) pair. Of a data set that comes in parts, it takes the test part.
    """

    def export(self, path: str | os.PathLike[str], *, inference: Inference = "single") -> Path:
        """Write FILE.onnx or FILE.pt2, and return the JSON file beside it that describes the graph."""
        check_inference(inference)
        return export(self.trees, self._preprocessing, Path(path).expanduser(), inference)

    def draw(self, path: str | os.PathLike[str], *, data: Any = None, tree: int = 0) -> None:
        """Save a tree as FILE.svg or FILE.png. Given labelled `data`, the picture shows where it goes."""
        path, member, preprocessing = Path(path).expanduser(), self._member(tree), self._preprocessing
        if path.suffix.lower() not in (".svg", ".png"):
            raise InputError(f"{path}: the name must end in .svg or .png.")
        rows = None if data is None else preprocessing.labelled(preprocessing.read(data))
        canvas = draw(member, None if rows is None else Profile.of(member.tree, preprocessing, rows))
        write_file(path, canvas.svg() if path.suffix.lower() == ".svg" else canvas.png())

    def __repr__(self) -> str:
        return "\n\n".join(draw_text(member) for member in self._members)

    def _repr_svg_(self) -> str:
        return draw(self._members[0]).svg()


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model's folder or, given a run's folder, its best model."""
    return Model._load(path)
