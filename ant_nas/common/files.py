"""Writing files so that a crash or a full disk leaves the earlier version whole."""

import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import platformdirs

from ant_nas.common.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft's path, and move the draft onto `path` if the block succeeds.

    A link stays a link, and a file keeps its mode. A pipe or a device is written to.
    """
    if path.exists() and not path.is_file() and not path.is_dir():
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder, path.name)
            with Path(folder, path.name).open("rb") as source, path.open("wb") as stream:
                shutil.copyfileobj(source, stream)
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        if target.is_file():
            draft.touch(0o600)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        if error.errno is None or isinstance(error, BrokenPipeError):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def write_file(path: Path, content: bytes | str) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def write_json(path: Path, content: Any) -> None:
    write_file(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def cache_folder() -> Path:
    """Where downloads and decoded images are kept."""
    return Path(os.environ.get("ANT_NAS_CACHE") or platformdirs.user_cache_dir("ant-nas"))


def json_object_in(path: Path) -> dict[str, Any]:
    """The JSON object in a file, or an empty one if the path holds anything else. For recognising files."""
    with suppress(OSError, ValueError):
        if isinstance(content := json.loads(path.read_bytes()), dict):
            return content
    return {}


def refuse_to_replace(path: Path, remedy: str, *, is_own: Callable[[Path], bool] | None = None) -> None:
    """Raise if something is at `path`, unless it is a file that `is_own` recognises as written by ant-nas."""
    if os.path.lexists(path) and not (is_own and path.is_file() and is_own(path)):
        raise InputError(f"{path} exists already, and would be replaced. Move it, or {remedy}.")
