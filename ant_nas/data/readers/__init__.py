"""Recognising a user's data, and reading it."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ant_nas.common.errors import InputError, suggest
from ant_nas.data.examples import Examples, Source
from ant_nas.data.readers import archives, folders, in_memory, pictures, torchvision_roots
from ant_nas.data.readers.file_lists import with_files
from ant_nas.data.readers.groups import Grouped
from ant_nas.data.readers.options import ReadOptions
from ant_nas.data.readers.recording_files import AUDIO_SUFFIXES, list_files
from ant_nas.data.readers.signals import as_windows
from ant_nas.data.readers.tables import table_files
from ant_nas.data.signals.recordings import SIGNALS
from ant_nas.data.tables.table import Table
from ant_nas.data.weights import Weighted

__all__ = ["ReadOptions", "read", "read_pieces"]


def read(data: Any, options: ReadOptions) -> Source:
    """Read a file, a folder, or data that is in memory already."""
    return as_windows(_read_whole(data, options), options)


def _read_whole(data: Any, options: ReadOptions) -> Source:
    if isinstance(data, Weighted | Grouped):
        source = _read_whole(data.data, options)
        attached = data.attach(source.part("train"))
        return replace(source, train=attached) if source.train else Source(attached)
    (source,) = _sources(data, options, whole=True)
    return source


def read_pieces(data: Any, options: ReadOptions) -> Iterator[Source]:
    """As `read`, but a table's file comes in pieces of bounded size."""
    if options.kind == SIGNALS:  # Windows would be lost between the pieces.
        return iter([read(data, options)])
    return _sources(data, options, whole=False)


def _sources(data: Any, options: ReadOptions, *, whole: bool) -> Iterator[Source]:
    if isinstance(data, str | os.PathLike):
        sources = _read_path(Path(data).expanduser(), options, whole)
    else:
        sources = iter([Source(in_memory.read(data, options))])
    for source in sources:
        yield source.map(lambda part: _with_conventions(part, options))


def _read_path(path: Path, options: ReadOptions, whole: bool) -> Iterator[Source]:
    if not path.exists():
        neighbours = [p.name for p in path.parent.iterdir()] if path.parent.is_dir() else []
        hint = suggest(path.name, neighbours)
        raise InputError(f"{path} does not exist.{' ' + hint if hint.startswith('Did') else ''}")
    suffix = path.suffix.lower()
    try:
        if path.is_dir():
            yield (
                torchvision_roots.read(path, options)
                or archives.read_sarcos_folder(path)
                or folders.read_folder(path, options)
            )
        elif suffix in archives.READERS:
            yield archives.READERS[suffix](path, options)
        elif suffix in pictures.SUFFIXES:
            yield Source(pictures.read_files(str(path), [path], [path.name], None, options))
        elif suffix in AUDIO_SUFFIXES:
            yield Source(list_files(str(path), [path], [path.name], None, options))
        else:
            for table in table_files.read(path, options, whole=whole):
                yield Source(with_files(table, path.parent, options))
    except PermissionError as error:
        raise InputError(f"{error.filename or path} cannot be read: permission denied.") from error


def _with_conventions(examples: Examples, options: ReadOptions) -> Examples:
    if not len(examples):
        raise InputError(f"{examples.origin} has no rows.")
    conventions: dict[str, Any] = options.settings.model_dump(include={"decimal", "day_first"})
    if examples.annotations:
        examples = replace(examples, annotations=replace(examples.annotations, **conventions))
    if isinstance(examples.inputs, Table):
        examples = replace(examples, inputs=replace(examples.inputs, **conventions))
    return examples
