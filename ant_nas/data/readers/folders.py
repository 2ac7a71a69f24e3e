"""Folders of images or of recordings: their parts, their classes and their files."""

import logging
import os
import re
import unicodedata
from collections import Counter
from dataclasses import replace
from pathlib import Path

from ant_nas.common.errors import InputError, count, listing
from ant_nas.data.examples import Examples, Images, Source
from ant_nas.data.images.pixels import Sizing
from ant_nas.data.readers.media import AUDIO, PICTURES, TABLES, Medium, media_for
from ant_nas.data.readers.options import ReadOptions

log = logging.getLogger(__name__)

_UNSUPPORTED = {".heic", ".heif", ".avif", ".dcm", ".cr2", ".nef", ".dng", ".svg", ".psd"}
_UNSUPPORTED_AUDIO = {".m4a", ".aac", ".wma", ".amr", ".3gp", ".webm"}
_INPUT_SUFFIXES = {*PICTURES.suffixes, *AUDIO.suffixes}
_PARTS = {
    "train": ("train", "training"),
    "validation": ("val", "valid", "validation"),
    "test": ("test", "testing"),
}


def read_folder(folder: Path, options: ReadOptions) -> Source:
    folder = _unwrapped(folder)
    if not (parts := _find_parts(folder)):
        _refuse_unlabelled_parts(folder, options)
        return Source(_read_classes(folder, options))
    if options.only in parts:
        parts = {options.only: parts[options.only]}
    n_files = sum(len(files) for path in parts.values() for _, _, files in os.walk(path))
    options = replace(options, sizing=options.sizing.for_count(n_files))
    found: dict[str, Examples | None] = {"train": None}
    for part, path in parts.items():
        examples = _read_classes(path, options)
        has_labels = examples.targets is not None or (options.columns and examples.inputs.kind != "images")
        if not has_labels and part != "train" and options.only is None:
            log.warning(f"Leaving out {path}, whose {examples.inputs.kind} are not in class folders.")
            continue
        found[part] = examples
        if isinstance(examples.inputs, Images):
            _, height, width, n_channels = examples.inputs.pixels.shape
            options = replace(options, sizing=Sizing((n_channels, height, width)))
    if all(examples is None for examples in found.values()):
        raise InputError(f"{folder} has no images or recordings in class folders.")
    return Source(**found)


def _unwrapped(folder: Path) -> Path:
    """An unpacked archive often has one folder that holds all the others."""
    while len(inner := _subfolders(folder)) == 1 and _subfolders(inner[0]):
        if _find_parts(folder) or any(
            path.suffix.lower() in _INPUT_SUFFIXES for each in (folder, *inner) for path in each.iterdir()
        ):
            break
        folder = inner[0]
    return folder


def _refuse_unlabelled_parts(folder: Path, options: ReadOptions) -> None:
    """train_images/ and test_images/ are no classes."""
    inner = _subfolders(folder)
    named = {part for path in inner for part, names in _PARTS.items() if set(_words(path)) & set(names)}
    if options.only is None and "train" in named and len(named) > 1:
        tables = [path for path in sorted(folder.glob("*.csv")) if "test" not in _words(path)]
        remedy = (
            f"give the table of files and labels: --data {tables[-1]} --target COLUMN"
            if tables
            else "list the files and labels in a CSV file"
        )
        raise InputError(
            f"{folder} is split into {listing(path.name for path in inner)}, which have no class folders. "
            f"Put each class in a folder of its own, or {remedy}."
        )


def _words(path: Path) -> list[str]:
    return re.split(r"[\W_]+", path.name.lower())


def _find_parts(folder: Path) -> dict[str, Path]:
    """Folders such as train, test_set or seg_val. Beside other classes, a flat train/ is a class too."""
    inner = _subfolders(folder)
    parts = {}
    for path in sorted(inner, key=lambda path: -len(path.name)):  # so that train wins over train_extra
        for part, names in _PARTS.items():
            if path.name.lower() in names or (set(_words(path)) & set(names) and _subfolders(path)):
                parts[part] = path / path.name if _subfolders(path) == [path / path.name] else path
    is_split = len(parts) == len(inner) or ("train" in parts and _subfolders(parts["train"]))
    return {part: parts[part] for part in _PARTS if part in parts} if is_split else {}


def _subfolders(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        return sorted(Path(entry.path) for entry in entries if entry.is_dir() and not _is_hidden(entry.name))


def _read_classes(folder: Path, options: ReadOptions) -> Examples:
    medium, names = _list_inputs(folder, options)
    loose = [name for name in names if "/" not in name]
    if loose and len(loose) < len(names) and options.only is None:
        log.warning(
            f"{folder}: leaving out {count(len(loose), medium.noun)} in no class folder: {listing(loose)}."
        )
        names = [name for name in names if "/" in name]
        loose = []
    below = Counter(folders[1] for folders in {tuple(n.split("/")[:2]) for n in names if n.count("/") > 1})
    if options.only is None and (shared := sorted(name for name, n in below.items() if n > 1)):
        log.warning(
            f"{folder}: several class folders have the subfolders {listing(shared)}. If those are the "
            "classes, name the folders above them train and test."
        )
    labels = None if loose else [unicodedata.normalize("NFC", name.partition("/")[0]) for name in names]
    return medium.read(str(folder), [f"{folder}/{name}" for name in names], names, labels, options)


def _list_inputs(folder: Path, options: ReadOptions) -> tuple[Medium, list[str]]:
    """Return what the folder holds, and the paths of those files relative to it, sorted."""
    suffixes: dict[str, str] = {}
    for parent, folders, files in os.walk(folder, followlinks=True):
        here = Path(parent).resolve()
        folders[:] = [
            f for f in folders if not _is_hidden(f) and not here.is_relative_to((here / f).resolve())
        ]
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        suffixes |= {prefix + file: file[file.rfind(".") :].lower() for file in files if not _is_hidden(file)}
    if unsupported := sorted(name for name, suffix in suffixes.items() if suffix in _UNSUPPORTED):
        log.warning(f"{folder}: skipping {listing(unsupported)}. Convert such files to PNG or JPEG.")
    if unsupported := sorted(name for name, suffix in suffixes.items() if suffix in _UNSUPPORTED_AUDIO):
        log.warning(f"{folder}: skipping {listing(unsupported)}. Convert such files to WAV or FLAC.")

    found = {
        medium: sorted(name for name, suffix in suffixes.items() if suffix in medium.suffixes)
        for medium in media_for(options)
    }
    if len(found.get(AUDIO, ())) > len(found.get(PICTURES, ())):  # An album's cover is no input.
        found.pop(PICTURES, None)
    for medium, names in found.items():
        # Unless signals are asked for, only class folders show that tables are recordings.
        if names and (medium is not TABLES or options.kind or all("/" in name for name in names)):
            return medium, names
    wanted = f"images, {'' if options.kind else 'recordings, '}IDX files, CIFAR-10 batches or SARCOS files"
    if options.kind == AUDIO.kind:
        wanted = "audio files or tables of samples"
    raise InputError(f"{folder} holds no {wanted}. For a table, give its file.")


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")
