"""Groups that a caller gives as an array, as scikit-learn's splitters take them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ant_nas.common.errors import InputError
from ant_nas.data.examples import GIVEN_GROUPS, Examples
from ant_nas.data.tables.table import Table


@dataclass(frozen=True)
class Grouped:
    """Data in any form, with a group for each of its rows."""

    data: Any
    groups: Any

    def attach(self, examples: Examples) -> Examples:
        values = np.asarray(self.groups)
        if values.shape != (len(examples),):
            raise InputError(
                f"groups: expected one for each of the {len(examples):,} rows of {examples.origin}, but got "
                f"the shape {values.shape}. To name a column, give group."
            )
        table = examples.annotations
        if table is None:
            return replace(examples, annotations=Table.of(examples.origin, values, [GIVEN_GROUPS]))
        frame = table.frame.assign(**{GIVEN_GROUPS: values})
        return replace(examples, annotations=replace(table, frame=frame))
