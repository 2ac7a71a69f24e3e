"""What the benchmarks share: running the real command, reading its splits, and printing tables."""

import json
import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from ant_nas.data.rows import Rows


def print_machine(*packages: str) -> None:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    versions = ", ".join(f"{package} {version(package)}" for package in ("torch", "optuna", *packages))
    processor = named[1] if named else platform.processor()
    print(f"{os.cpu_count()} cores of {processor}; Python {platform.python_version()}, {versions}\n")


def search(out: Path, *flags: object, environment: Mapping[str, str] = {}) -> tuple[dict[str, Any], float]:
    """Run a new search with an empty cache. Give its `result.json` and the whole command's seconds."""
    out.mkdir(parents=True)  # one that exists would be resumed
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "ant_nas.search", *map(str, flags), "--out", "."],
        cwd=out,
        env=os.environ | {"ANT_NAS_CACHE": "cache", **environment},
        stdout=sys.stderr,
        check=True,
    )
    return json.loads((out / "result.json").read_text()), time.perf_counter() - started


def arrays(*splits: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The normalised inputs [N, F] and encoded targets of the splits together, for a baseline."""
    x = [rows.x(chunk).flatten(1).numpy() for rows in splits for chunk in rows.chunks()]
    return np.concatenate(x), np.concatenate([rows.y.numpy() for rows in splits])


def absolute(path: str) -> Path:
    return Path(path).expanduser().resolve()


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In Markdown, a row as soon as it is measured."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
