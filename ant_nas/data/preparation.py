"""From what the user gave to the splits of a study."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from ant_nas.common.errors import InputError, count, listing
from ant_nas.data.dataset import Dataset
from ant_nas.data.dependence import Dependence, with_dependence
from ant_nas.data.examples import Examples, Inputs, Source
from ant_nas.data.flattery.audit import split_warnings
from ant_nas.data.inheritance import inherit_preprocessing, settings_to_inherit
from ant_nas.data.kinds import KINDS
from ant_nas.data.preprocessing import Preprocessing, SplitRecord, announce_missing_targets
from ant_nas.data.rows import Rows
from ant_nas.data.settings import DataSettings, SplitSettings
from ant_nas.data.splits import Splitter
from ant_nas.data.tables.leaks import repeated_targets
from ant_nas.data.tables.table import Table
from ant_nas.data.targets import Classes, Quantities, from_one_hot, infer_task, labels_in
from ant_nas.data.weights import Weighting, counted

log = logging.getLogger(__name__)

MIN_ROWS = 5
_MIN_ROWS_TO_HALVE = 2_000
"""From this many validation rows on, half of them are kept from growth, to rank trees on."""
_MAX_VALIDATION_ROWS = 20_000


def prepare(
    source: Source,
    settings: DataSettings,
    split: SplitSettings,
    *,
    val_data: Any = None,
    test_data: Any = None,
    saved: Preprocessing | None = None,
    begun_with: Preprocessing | None = None,
    keep_tables: bool = False,
) -> tuple[Dataset, Rows | None]:
    """Split the data, and give the test split separately.

    The preprocessing is fitted on the training rows, unless there is a `saved` one to take over, or one
    that a resumed run was `begun_with`.
    """
    examples = source.part("train")
    if source.train is None:  # a lone test file is all the data there is
        source = Source(examples)
    if saved:
        settings = settings_to_inherit(saved, settings, has_own_targets=examples.targets is not None)

    # `rows` begin as the positions of all that have a target and a weight.
    inputs, targets = _separate_targets(examples, settings)
    if settings.task == "classification":
        targets = from_one_hot(targets)
    task = settings.task or ("classification" if examples.class_labels else infer_task(targets))
    rows = (Classes if task == "classification" else Quantities).present(targets).nonzero()[0]
    announce_missing_targets(examples, len(rows))
    if settings.class_weight and task != "classification":
        raise InputError("--class-weight is for classification. To weight rows, name a column with --weight.")
    weighting = Weighting.by_column(replace(examples, inputs=inputs), settings.weight)
    weights = weighting.of_rows(examples)
    rows = counted(examples.origin, rows, weights)
    if len(rows) < MIN_ROWS:
        noun = "sample" if examples.places is None else "labelled window"
        raise InputError(f"{examples.origin} has {count(len(rows), noun)}; at least {MIN_ROWS} are needed.")
    classes = Classes.fit(targets) if task == "classification" and not saved else None

    # Groups and times decide how the rows are split. A split that the user gave apart is not drawn.
    examples = replace(examples, inputs=inputs)
    dependence = Dependence.read(examples, rows, split)
    rows = dependence.apart(rows)
    strata = labels_in(targets)[0] if task == "classification" else None
    splitter = Splitter(
        split.seed, strata, dependence.groups, dependence.times, are_blocks=bool(dependence.blocks)
    )
    reserved = _reserved_columns(inputs, settings, dependence, weighting)
    if isinstance(inputs, Table) and not saved:
        reserved |= dict.fromkeys(repeated_targets(inputs, targets), "it repeats the target")
    val_data = source.validation if val_data is None else val_data
    test_data = source.test if test_data is None else test_data
    test_rows = val_rows = rows[:0]
    if test_data is None and split.test:
        rows, test_rows = splitter.split(rows, split.test)
    if val_data is None:
        rows, val_rows = splitter.split(rows, split.validation or validation_share(len(rows)))

    # From here on, `rows` are the training rows, to which the preprocessing is fitted.
    if preprocessing := begun_with or (
        saved and inherit_preprocessing(saved, targets, rows, draws_test=len(test_rows) > 0)
    ):
        encoded = preprocessing.inputs.encode(examples)
    else:
        encoding, encoded = KINDS[inputs.kind].fit(inputs, rows, settings, list(reserved))
        compression = None
        if settings.compress_skew and not classes and isinstance(inputs, Table):
            unlabelled = dependence.applied(Rows.of(encoded, None, encoding.front_end()))
            compression = Quantities.compression_for(targets, unlabelled.take(rows))
        fitted_targets = (
            classes.with_minority_as_positive(targets, rows)
            if classes
            else Quantities.fit(targets, rows, compression)
        )
        preprocessing = Preprocessing(inputs=encoding, targets=fitted_targets)
    y = preprocessing.targets.encode(targets)
    everything = dependence.applied(Rows.of(encoded, y, preprocessing.inputs.front_end()))
    everything = replace(everything, exact_y=preprocessing.exact_targets(targets))
    if settings.class_weight and isinstance(preprocessing.targets, Classes):
        train = weighting.applied(everything, weights).take(rows)
        weighting = weighting.balanced(train, len(preprocessing.targets.labels))
    preprocessing = preprocessing.model_copy(update={"weighting": weighting})
    everything = weighting.applied(everything, weights)
    preprocessing.inputs.announce_leaks(everything.take(rows))
    if keep_tables and isinstance(inputs, Table):
        everything = replace(everything, table=inputs)

    held_out = everything
    test = everything.take(test_rows) if len(test_rows) else None
    if test_data is not None:
        test = _read_apart(test_data, "test", preprocessing, settings, split, keep_tables)
    if val_data is not None:
        held_out = _read_apart(val_data, "validation", preprocessing, settings, split, keep_tables)
        val_rows = np.arange(len(held_out))
    val_splitter = splitter if val_data is None else held_out.splitter(split.seed)
    validation, selection = halves(held_out, val_rows, val_splitter, preprocessing.inputs.groups_to_halve)
    train = everything.take(rows)
    log.info(
        f"{_describe(preprocessing)}: {len(rows):,} rows for training, "
        f"{len(val_rows):,} for validation and {len(test or ()):,} for the test."
        + ("" if settings.task or examples.class_labels else " The task was inferred; --task overrides it.")
    )

    unused = preprocessing.inputs.unused_columns()
    record = SplitRecord(
        method=splitter.method,
        group=dependence.group_column,
        time=dependence.time_column,
        seed=split.seed,
        given=tuple(
            name for name, data in [("validation", val_data), ("test", test_data)] if data is not None
        ),
        left_out={name: reserved.get(name, reason) for name, reason in unused.items()},
        warnings=split_warnings(
            examples, preprocessing.inputs, splitter, train, held_out.take(val_rows), test
        ),
    )
    for sentence in record.warnings:
        log.warning(sentence)
    recorded = preprocessing.model_copy(update={"split": record})
    return Dataset(recorded, train, validation, selection, val_data is None), test


def _read_apart(
    data: Any,
    part: str,
    preprocessing: Preprocessing,
    settings: DataSettings,
    split: SplitSettings,
    keep_tables: bool,
) -> Rows:
    """Read validation or test rows that the user gave apart from the training data."""
    examples = preprocessing.read(data, part=part, settings=settings, split=split)
    rows = with_dependence(preprocessing.labelled(examples), examples, split)
    if keep_tables and isinstance(examples.inputs, Table):
        return replace(rows, table=examples.inputs)
    return rows


def _reserved_columns(
    inputs: Inputs, settings: DataSettings, dependence: Dependence, weighting: Weighting
) -> dict[str, str]:
    """Return the columns that have another use than as features, each with that use."""
    if not isinstance(inputs, Table):
        return {}
    uses = {dependence.group_column: "the group", weighting.column: "the weight"}
    if dependence.time_column not in map(inputs.find, settings.keep):
        uses[dependence.time_column] = "the time"
    return {name: use for name, use in uses.items() if name}


def halves(held_out: Rows, positions: np.ndarray, splitter: Splitter, n_groups: int = 0) -> tuple[Rows, Rows]:
    """Return the rows that steer growth and those that rank trees, which on small data are one object."""
    are_few = splitter.groups is not None and len(np.unique(splitter.groups[positions])) < n_groups
    if len(positions) < _MIN_ROWS_TO_HALVE or are_few or not splitter.can_split(positions):
        whole = held_out.take(positions)
        return whole, whole
    first, second = splitter.split(positions, 0.5)
    return held_out.take(first), held_out.take(second)


def _describe(preprocessing: Preprocessing) -> str:
    targets = preprocessing.targets
    shape = "×".join(map(str, preprocessing.inputs.front_end().in_shape))
    goal = (
        f"{len(targets.labels):,} classes: {listing(targets.labels, 4)}"
        if isinstance(targets, Classes)
        else listing(map(repr, targets.columns)) + (", on a logarithmic scale" if targets.compression else "")
    )
    return f"{targets.task.capitalize()} ({goal}) from inputs of shape {shape}"


def validation_share(n_rows: int) -> float:
    """A fifth of small data, falling to a tenth of large data."""
    share = max(0.1, min(0.2, _MIN_ROWS_TO_HALVE / n_rows))
    return min(share, _MAX_VALIDATION_ROWS / n_rows)


def _separate_targets(examples: Examples, settings: DataSettings) -> tuple[Inputs, Table]:
    inputs = examples.inputs
    if examples.targets is not None:
        if settings.target and [examples.targets.find(n) for n in settings.target] != examples.targets.names:
            raise InputError(f"{examples.origin} brings its own targets, so leave --target out.")
        return inputs, examples.targets
    if not isinstance(inputs, Table):
        raise InputError(
            f"{examples.origin} has {inputs.kind} but no labels. Put each class in a folder of its own."
        )
    if not settings.target:
        raise InputError(
            f"Say which column of {examples.origin} to predict, with --target. "
            f"It has: {listing(inputs.names, 30)}."
        )
    names = list(dict.fromkeys(inputs.require(name, "--target") for name in settings.target))
    return inputs.select([name for name in inputs.names if name not in names]), inputs.select(names)
