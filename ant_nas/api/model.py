"""The object that `grow` and `load` return."""

import os
from numbers import Integral
from pathlib import Path
from typing import Any

import pandas as pd

from ant_nas.common.errors import InputError
from ant_nas.common.files import write_file
from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.export.options import ExportOptions, InputForm
from ant_nas.export.writer import export
from ant_nas.migrations import pickles
from ant_nas.model.mixture import Inference
from ant_nas.model.quantisation import Precision
from ant_nas.model.torch_state import torch_defaults
from ant_nas.predictor.explaining.importance import permutation_importance
from ant_nas.predictor.predictor import Predictor, check_inference
from ant_nas.report.tree.picture import draw
from ant_nas.report.tree.profile import Profile
from ant_nas.report.tree.text import draw_text


class Model(Predictor):
    """One tree, or an ensemble whose predictions are averaged, with the preprocessing it was trained on.

    Wherever a method takes `data`, that is a path, a table of pandas, polars or Arrow, a dict, a list of
    dicts, an array, PIL images, a torch Dataset or an (inputs, targets) pair. Of a data set that comes in
    parts, it takes the test part.

    Example:
        >>> model = ant_nas.grow(data=wine, target="target")
        >>> labels = model.predict(wine)
    """

    __module__ = "ant_nas"  # so that pickles name no private module

    def __setstate__(self, state: dict[str, Any]) -> None:
        if pickles.holds_objects(state):
            vars(self).update(pickles.rebuilt_attributes(state))
        else:
            super().__setstate__(state)

    @torch_defaults()
    def importance(self, data: Any, *, inference: Inference = "single", repeats: int = 5) -> pd.DataFrame:
        """Measure how much the model relies on each column of a table, by shuffling one column at a time.

        Args:
            data: Inputs with their targets, best of all ones that the model was not trained on. Of more than
                10,000 rows, an even sample is used.
            inference: "single" follows one path, and "multi" mixes all the leaves.
            repeats: How often each column is shuffled. The shuffles are seeded.

        Returns:
            A row for each column, indexed by its name, the most important first. `importance` is the mean
            rise in NLL, `std` its deviation over the shuffles, and `error_increase` or `mse_increase` the
            mean rise in error. Columns that the model does not read have zeros.

        Example:
            >>> list(model.importance(wine))
            ['importance', 'std', 'error_increase']
        """
        check_inference(inference)
        preprocessing = self._preprocessing
        if not isinstance(preprocessing.inputs, TableEncoding):
            raise InputError(
                f"importance ranks a table's columns, and this model is for {preprocessing.inputs.noun}. "
                "To see which inputs go where, use model.draw(path, data=...) or model.explain(data)."
            )
        if not isinstance(repeats, Integral) or repeats < 1:
            raise InputError(f"repeats must be a whole number of at least 1, got {repeats!r}.")
        rows = preprocessing.labelled(preprocessing.read(data))
        if len(rows) < 2:
            raise InputError("importance shuffles each column among the rows, so it needs at least two.")
        return permutation_importance(self.trees, preprocessing.inputs, rows, inference, repeats)

    @torch_defaults()
    def export(
        self,
        path: str | os.PathLike[str],
        *,
        inference: Inference = "single",
        precision: Precision | None = None,
        input: InputForm | None = None,
        exact: bool = False,
        standard_ops: bool = False,
    ) -> Path:
        """Write the model in a form that runs without ant-nas.

        Args:
            path: FILE.c for C, FILE.zip for an Arduino library, FILE.onnx for ONNX, or FILE.pt2 for
                `torch.export`. A file of that name is replaced. The header or JSON file beside it is
                replaced only if an export wrote it.
            inference: "single" follows one path, and "multi" mixes all the leaves.
            precision: "float32" or "int8". By default the one that the model was trained and scored for.
            input: For ONNX: "features" is one encoded matrix, which is the default, and "columns" is an
                input for each of a table's columns.
            exact: Whether numbers that float32 cannot hold, such as Unix times, go in and come out less an
                origin, which the JSON file states. A C file always has a function for each way.
            standard_ops: For ONNX: whether to keep to the standard operators, as OpenVINO needs. A table's
                graph is then a little slower in onnxruntime, and takes categories as codes.

        Returns:
            The file beside it that describes its input and output: the C header, or a JSON file. An
            Arduino library has its header inside, and is itself returned.

        Example:
            >>> model.export("wine.c").name
            'wine.h'
        """
        check_inference(inference)
        options = ExportOptions(inference, precision, input, exact, standard_ops)
        return export(self._members, self._preprocessing, Path(path).expanduser(), options)

    @torch_defaults()
    def draw(self, path: str | os.PathLike[str], *, data: Any = None, tree: int = 0) -> None:
        """Save a picture of a tree.

        Args:
            path: FILE.svg or FILE.png.
            data: Inputs with their targets. The picture then shows where they go.
            tree: Which tree of an ensemble, counted from 0.

        Example:
            >>> model.draw("wine.svg", data=wine)
        """
        path = Path(path).expanduser()
        member = self._member(tree)
        preprocessing = self._preprocessing
        if path.suffix.lower() not in (".svg", ".png"):
            raise InputError(f"{path}: the name must end in .svg or .png.")
        rows = None if data is None else preprocessing.labelled(preprocessing.read(data))
        profile = None if rows is None else Profile.of(member.tree, preprocessing, rows)
        canvas = draw(member, preprocessing, profile)
        write_file(path, canvas.svg() if path.suffix.lower() == ".svg" else canvas.png())

    @torch_defaults()
    def __repr__(self) -> str:
        return "\n\n".join(draw_text(member, self._preprocessing) for member in self._members)

    @torch_defaults()
    def _repr_svg_(self) -> str:
        return draw(self._members[0], self._preprocessing).svg()


def load(path: str | os.PathLike[str]) -> Model:
    """Open a saved model.

    Args:
        path: A model's folder, or a run's folder for its best model.

    Returns:
        The model, on the CPU.

    Example:
        >>> model.save("wine-model")
        >>> ant_nas.load("wine-model").labels
        [0, 1, 2]
    """
    return Model._load(path)
