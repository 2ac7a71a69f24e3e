"""The choices that a user has in an export."""

from dataclasses import dataclass
from typing import Literal

from ant_nas.model.mixture import Inference
from ant_nas.model.quantisation import Precision

InputForm = Literal["features", "columns"]


@dataclass(frozen=True)
class ExportOptions:
    """`Model.export` describes each."""

    inference: Inference = "single"
    precision: Precision | None = None
    input: InputForm | None = None
    exact: bool = False
    standard_ops: bool = False
