"""The kinds of file that class folders hold, and that a table may list."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from ant_nas.data.examples import Examples
from ant_nas.data.readers import pictures
from ant_nas.data.readers.options import ReadOptions
from ant_nas.data.readers.recording_files import AUDIO_SUFFIXES, TABLE_SUFFIXES, list_files
from ant_nas.data.signals.recordings import SIGNALS


@dataclass(frozen=True, eq=False)
class Medium:
    noun: str
    kind: str
    """Such files are inputs of this kind, which is also the name of its study."""
    suffixes: Collection[str]
    read: Callable[[str, Sequence[str | Path], list[str], list[str] | None, ReadOptions], Examples]
    """It takes the data's name, the files' paths, their names, and any labels."""


PICTURES = Medium("image", "images", pictures.SUFFIXES, pictures.read_files)
AUDIO = Medium("recording", SIGNALS, AUDIO_SUFFIXES, list_files)
TABLES = Medium("recording", SIGNALS, TABLE_SUFFIXES, list_files)


def media_for(options: ReadOptions) -> list[Medium]:
    """List what to look for, in order. Tables come last, since they also lie beside other files."""
    if options.kind == SIGNALS:
        return [TABLES, AUDIO] if options.windowing and options.windowing.channels else [AUDIO, TABLES]
    return [PICTURES, AUDIO, TABLES] if options.kind is None else [PICTURES]
