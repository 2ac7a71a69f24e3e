"""A table of files, which are images or recordings, and their targets."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ant_nas.common.errors import InputError, listing
from ant_nas.data.examples import Examples
from ant_nas.data.readers.media import PICTURES, Medium, media_for
from ant_nas.data.readers.options import ReadOptions
from ant_nas.data.tables.inference import ID_NAME
from ant_nas.data.tables.table import Table

log = logging.getLogger(__name__)

_N_PROBES = 10


def with_files(table: Table, folder: Path, options: ReadOptions) -> Examples:
    """The files that a table names, if it has nothing else to learn from or their kind is asked for."""
    found_paths = None if options.kind == "table" else _path_column(table, options)
    if found_paths is None:
        return Examples(table.origin, table)
    column, medium = found_paths
    targets = [found for name in options.columns if (found := table.find(name))]
    others = [name for name in table.names if name not in (column, *targets) and not ID_NAME.search(name)]
    if options.kind is None and others:
        if targets:
            log.warning(
                f"{table.origin}: {column!r} names {medium.noun}s. "
                f"To learn from those, add --study {medium.kind}."
            )
        return Examples(table.origin, table)
    if options.only is None:
        if not options.columns:
            raise InputError(
                f"Say which column of {table.origin} to predict, with --target: {listing(others)}."
            )
        targets = [table.require(name, "--target") for name in options.columns]
    elif not targets and len(others) == len(options.columns):
        targets = others
    names = [str(cell).strip().replace("\\", "/") for cell in table.frame[column]]
    root = _root_of(names, folder, table.origin, medium)
    inputs = medium.read(table.origin, [root / name for name in names], names, None, options).inputs
    readable = set(inputs.files or ())
    table = replace(table, frame=table.frame.loc[[name in readable for name in names]])
    annotations = table.select([name for name in table.names if name not in (column, *targets)])
    return Examples(table.origin, inputs, table.select(targets) if targets else None, annotations=annotations)


def _path_column(table: Table, options: ReadOptions) -> tuple[str, Medium] | None:
    top = table.frame.head(_N_PROBES).select_dtypes(exclude="number")
    for medium in media_for(options):
        for name in top:
            suffixes = [Path(str(cell).strip()).suffix.lower() for cell in top[name]]
            # A table of samples may say which file each came from, in row after row.
            is_list = medium is PICTURES or top[name].nunique() > len(top) / 2
            if is_list and sum(suffix in medium.suffixes for suffix in suffixes) > len(top) / 2:
                return name, medium
    return None


def _root_of(names: Sequence[str], folder: Path, origin: str, medium: Medium) -> Path:
    """The table's folder, one inside it, or the working directory. train.csv prefers train_images/."""
    stem = Path(origin).name.partition(".")[0]
    inner = sorted(
        (path for path in folder.iterdir() if path.is_dir()), key=lambda p: (stem not in p.name, p)
    )
    probes = names[:: max(1, len(names) // _N_PROBES)]
    found = {root: sum((root / name).is_file() for name in probes) for root in (folder, *inner, Path())}
    root = max(found, key=found.__getitem__)
    if not found[root]:
        raise InputError(
            f"{origin} names {medium.noun}s such as {names[0]!r}, which are not in {folder.resolve()}."
        )
    return root
