"""A table of image files and their targets."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ant_nas.common.errors import InputError, listing
from ant_nas.data.examples import Examples, Images
from ant_nas.data.readers.options import ReadOptions
from ant_nas.data.readers.pictures import SUFFIXES, read_files
from ant_nas.data.tables.inference import ID_NAME
from ant_nas.data.tables.table import Table

log = logging.getLogger(__name__)

_N_PROBES = 10


def with_images(table: Table, folder: Path, options: ReadOptions) -> Examples:
    """The images that a table names, if it has nothing else to learn from or images are asked for."""
    column = None if options.kind == "table" else _path_column(table)
    if column is None:
        return Examples(table.origin, table)
    targets = [found for name in options.columns if (found := table.find(name))]
    others = [name for name in table.names if name not in (column, *targets) and not ID_NAME.search(name)]
    if options.kind is None and others:
        if targets:
            log.warning(f"{table.origin}: {column!r} names images. To learn from those, add --study images.")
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
    root = _root_of(names, folder, table.origin)
    images = read_files(table.origin, [root / name for name in names], names, None, options).inputs
    assert isinstance(images, Images)
    readable = set(images.files or ())
    table = replace(table, frame=table.frame.loc[[name in readable for name in names]])
    annotations = table.select([name for name in table.names if name not in (column, *targets)])
    return Examples(table.origin, images, table.select(targets) if targets else None, annotations=annotations)


def _path_column(table: Table) -> str | None:
    top = table.frame.head(_N_PROBES).select_dtypes(exclude="number")
    for name in top:
        if sum(Path(str(cell).strip()).suffix.lower() in SUFFIXES for cell in top[name]) > len(top) / 2:
            return name
    return None


def _root_of(names: Sequence[str], folder: Path, origin: str) -> Path:
    """The table's folder, one inside it, or the working directory. train.csv prefers train_images/."""
    stem = Path(origin).name.partition(".")[0]
    inner = sorted(
        (path for path in folder.iterdir() if path.is_dir()), key=lambda p: (stem not in p.name, p)
    )
    probes = names[:: max(1, len(names) // _N_PROBES)]
    found = {root: sum((root / name).is_file() for name in probes) for root in (folder, *inner, Path())}
    root = max(found, key=found.__getitem__)
    if not found[root]:
        raise InputError(f"{origin} names images such as {names[0]!r}, which are not in {folder.resolve()}.")
    return root
