"""Files that each hold one recording: audio, or a table of samples."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd

from ant_nas.common.errors import InputError, count, listing
from ant_nas.data.examples import Examples
from ant_nas.data.readers.limits import check_memory
from ant_nas.data.readers.options import ReadOptions
from ant_nas.data.readers.tables import table_files
from ant_nas.data.signals.arrays import as_int16
from ant_nas.data.signals.cutting import taken
from ant_nas.data.signals.long_tables import JoinedTables
from ant_nas.data.signals.recordings import SIGNALS, Recorded, Recording, resampled
from ant_nas.data.signals.windowing import Sampling
from ant_nas.data.tables.table import Table

log = logging.getLogger(__name__)

AUDIO_SUFFIXES = {".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".au", ".caf"}
TABLE_SUFFIXES = {".csv", ".tsv", ".parquet"}

_MAX_USUAL_RATE = 16_000
"""Speech has little above half of this, and a microcontroller pays for every sample. --rate overrides it."""


@dataclass(frozen=True)
class RecordingFiles:
    """Files that have been listed, and not yet read."""

    kind: ClassVar[str] = SIGNALS

    paths: Sequence[str | Path]
    files: list[str]

    def __len__(self) -> int:
        return len(self.files)

    @property
    def are_audio(self) -> bool:
        return Path(self.files[0]).suffix.lower() in AUDIO_SUFFIXES


def list_files(
    origin: str, paths: Sequence[str | Path], names: list[str], labels: list[str] | None, options: ReadOptions
) -> Examples:
    targets = Table.of(origin, labels, ["class"]) if labels else None
    return Examples(origin, RecordingFiles(paths, names), targets, class_labels=bool(labels))


def read_audio(examples: Examples, options: ReadOptions) -> Recorded:
    """Decode each file to one channel at one rate. Broken ones are named and skipped."""
    import soundfile  # It loads a C library, which only audio needs.

    listed = examples.inputs
    assert isinstance(listed, RecordingFiles)
    headers = {}
    faults = {}
    for row, path in enumerate(listed.paths):
        try:
            headers[row] = soundfile.info(str(path))
        except soundfile.SoundFileError as error:
            faults[row] = _reason(error, path)
    rates = Counter(header.samplerate for header in headers.values())
    usual = min(max(rates, key=rates.__getitem__, default=0), _MAX_USUAL_RATE)
    sampling = options.windowing or Sampling(n_channels=1, rate=options.settings.rate or usual, is_audio=True)
    if sampling.n_channels > 1 or sampling.rate is None:
        raise InputError(f"{examples.origin} is audio, and the model is for other signals, or has no --rate.")
    rate = sampling.rate
    n_samples = sum(header.duration for header in headers.values()) * rate
    check_memory(examples.origin, f"its {n_samples:,.0f} samples", n_samples * np.int16().nbytes)

    recordings = []
    for row in headers:
        try:
            channels, own_rate = soundfile.read(str(listed.paths[row]), dtype="float32", always_2d=True)
        except soundfile.SoundFileError as error:
            faults[row] = _reason(error, listed.paths[row])
            continue
        samples = channels.mean(1, keepdims=True)
        if len(samples) and own_rate != rate and np.isfinite(samples).all():
            samples = resampled(samples, rate / own_rate)
        if not len(samples) or not np.isfinite(samples).all():
            faults[row] = "it has samples that are no numbers" if len(samples) else "it is empty"
            continue
        recordings.append(
            Recording(as_int16(samples) if sampling.is_audio else samples, row, period=1 / rate)
        )
    _announce_faults(examples.origin, listed, faults)
    if slower := sorted(each for each in rates if each < rate):
        log.warning(
            f"{examples.origin} has files at {listing(f'{each:,}' for each in slower)} Hz, which lack "
            f"the highest sounds at {rate:,g} Hz. To treat all alike, search with --rate {slower[0]}."
        )
    return Recorded(recordings, sampling, examples)


def read_tables(examples: Examples, options: ReadOptions) -> Examples:
    """Join the files into one long table. What is known of a file then goes for each of its rows."""
    listed = examples.inputs
    assert isinstance(listed, RecordingFiles)
    tables = {}
    faults = {}
    for row, path in enumerate(listed.paths):
        try:
            (table,) = table_files.read(Path(path), options, whole=True)
        except (InputError, FileNotFoundError) as error:
            faults[row] = str(error).removeprefix(str(path)).strip(" :.")
            continue
        if len(table):
            tables[row] = table
        else:
            faults[row] = "it has no rows"
    _announce_faults(examples.origin, listed, faults)

    first = next(iter(tables.values()))
    frames = []
    for table in tables.values():
        names = [table.require(name, f"as {first.origin} has") for name in first.names]
        frames.append(table.frame[names].set_axis(first.names, axis=1))
    rows = np.repeat(list(tables), [len(frame) for frame in frames])
    conventions = options.settings.model_dump(include={"decimal", "day_first"})
    joined = replace(first, origin=examples.origin, frame=pd.concat(frames), **conventions)
    return replace(
        examples,
        inputs=JoinedTables(joined, [listed.files[row] for row in rows]),
        targets=None if examples.targets is None else taken(examples.targets, rows),
        weights=None if examples.weights is None else examples.weights[rows],
        annotations=None if examples.annotations is None else taken(examples.annotations, rows),
    )


def _reason(error: Exception, path: str | Path) -> str:
    if not Path(path).exists():
        return "it does not exist"
    return str(getattr(error, "error_string", error)).rstrip(".")


def _announce_faults(origin: str, listed: RecordingFiles, faults: dict[int, str]) -> None:
    reasons = listing(f"{listed.files[row]} ({fault})" for row, fault in sorted(faults.items()))
    if len(faults) == len(listed):
        raise InputError(f"{origin}: no recording can be read: {reasons}.")
    if faults:
        log.warning(f"{origin}: skipping {count(len(faults), 'broken recording')}: {reasons}.")
