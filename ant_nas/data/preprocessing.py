"""All that a model must remember about its data."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, SerializeAsAny

from ant_nas.common.errors import InputError, count, listing
from ant_nas.common.schema import Schema
from ant_nas.data.encoding import Encoding
from ant_nas.data.examples import Examples
from ant_nas.data.kinds import kind_named
from ant_nas.data.readers import ReadOptions, read, read_pieces
from ant_nas.data.rows import Rows
from ant_nas.data.settings import DataSettings, SplitSettings
from ant_nas.data.splits import Method
from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.data.tables.table import Table
from ant_nas.data.targets import Quantities, Targets, from_one_hot
from ant_nas.data.weights import Weighting, counted

log = logging.getLogger(__name__)


def _as_encoding(stored: Any) -> Any:
    return kind_named(str(stored.get("kind"))).model_validate(stored) if isinstance(stored, dict) else stored


class SplitRecord(Schema):
    """The `split` of `result.json`. docs/formats.md explains each key."""

    method: Method
    group: str | None = None
    time: str | None = None
    seed: int
    given: tuple[str, ...] = ()
    """The user gave these splits apart, so the method did not draw them."""
    left_out: dict[str, str] = Field(default_factory=dict)
    """Each column that is no feature has its reason here."""
    warnings: tuple[str, ...] = ()
    """They say why scores on these splits may flatter."""


class Preprocessing(Schema):
    inputs: Annotated[SerializeAsAny[Encoding], BeforeValidator(_as_encoding)]
    targets: Targets
    weighting: Weighting = Weighting()
    split: SplitRecord | None = None
    """Models before format 3 do not say."""

    @property
    def is_compressed(self) -> bool:
        return isinstance(self.targets, Quantities) and self.targets.compression is not None

    def encodes_as(self, other: "Preprocessing") -> bool:
        return (self.inputs, self.targets, self.weighting) == (other.inputs, other.targets, other.weighting)

    def read(
        self,
        data: Any,
        *,
        part: str = "test",
        settings: DataSettings | None = None,
        split: SplitSettings | None = None,
    ) -> Examples:
        """Read new data for this model. Of a data set that comes in parts, take `part`."""
        if isinstance(data, Examples):
            return data
        options = replace(self.read_options(settings), only=part, split=split or SplitSettings())
        return self._recognised(read(data, options).part(part), options)

    def read_pieces(self, data: Any, settings: DataSettings | None = None) -> Iterator[Examples]:
        """As `read`, but a table's file comes in pieces of bounded size."""
        if isinstance(data, Examples):
            return iter([data])
        options = replace(self.read_options(settings), only="test")
        return (self._recognised(source.part("test"), options) for source in read_pieces(data, options))

    def read_options(self, settings: DataSettings | None) -> ReadOptions:
        targets = self.targets.columns
        settings = settings or DataSettings()
        own = {"target": settings.target or targets, "task": self.targets.task}
        options = ReadOptions(
            columns=targets,
            text_columns=targets if self.targets.task == "classification" else (),
            kind=self.inputs.kind,
            settings=settings.model_copy(update=own),
        )
        return self.inputs.read_options(options)

    def _recognised(self, examples: Examples, options: ReadOptions) -> Examples:
        """Numbers that named the training table's columns, its targets too, are names and not positions."""
        table = examples.inputs
        if isinstance(table, Table) and isinstance(self.inputs, TableEncoding) and not table.named:
            is_whole = {*self.inputs.order, *self.targets.columns} <= set(table.names)
            are_positions = table.names == [str(n) for n in range(len(table.names))]
            if is_whole or (not are_positions and all(table.find(c.name) for c in self.inputs.columns)):
                return replace(examples, inputs=replace(table, named=True))
        return self.inputs.arranged(examples, options.settings)

    def unlabelled(self, examples: Examples) -> Rows:
        return Rows.of(self.inputs.encode(examples), None, self.inputs.front_end())

    def target_table(self, examples: Examples) -> Table | None:
        table = examples.inputs
        names = self.targets.columns
        if (given := examples.targets) is not None:
            given = from_one_hot(given) if self.targets.task == "classification" else given
            if (n_given := len(given.names)) != len(names):
                raise InputError(
                    f"{examples.origin} has {count(n_given, 'target')}; the model has {len(names)}."
                )
            return given.select(names) if set(given.names) == set(names) else given
        if isinstance(table, Table) and table.named and all(table.find(name) for name in names):
            return table.select([table.require(name, "a target") for name in names])
        return None

    def exact_targets(self, table: Table) -> np.ndarray | None:
        """Return `Rows.exact_y` for a table of targets. Classes have none, since their numbers are exact."""
        return self.targets.values(table) if isinstance(self.targets, Quantities) else None

    def labelled(self, examples: Examples) -> Rows:
        """The rows that have a target, with their weights."""
        inputs = self.inputs.encode(examples)
        table = self.target_table(examples)
        if table is None:
            columns = listing(map(repr, self.targets.columns))
            has_columns = isinstance(examples.inputs, Table) or examples.annotations is not None
            needed = f"the column {columns}" if has_columns else "a folder for each class"
            raise InputError(f"{examples.origin} has no targets to compare with: it needs {needed}.")
        present = self.targets.present(table)
        announce_missing_targets(examples, int(present.sum()))
        weights = self.weighting.of_rows(examples)
        rows = Rows.of(inputs, self.targets.encode(table), self.inputs.front_end())
        rows = replace(rows, exact_y=self.exact_targets(table))
        return self.weighting.applied(rows, weights).take(
            counted(examples.origin, present.nonzero()[0], weights)
        )


def announce_missing_targets(examples: Examples, n_present: int) -> None:
    origin, n_rows = examples.origin, len(examples)
    if not n_present:
        raise InputError(f"{origin}: no {examples.noun} has a target.")
    if n_present < n_rows:
        log.warning(f"{origin}: leaving out {count(n_rows - n_present, examples.noun)} without a target.")
