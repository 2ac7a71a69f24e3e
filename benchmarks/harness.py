"""What the benchmarks share: running the real command, reading its splits, and printing tables."""

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ant_nas.data.dataset import Dataset
from ant_nas.data.rows import Rows

MARK = ".benchmark"
"""A file in each run that a benchmark began. No other folder is ever replaced."""


def command_line(
    description: str | None, *, out: bool = True, repeats: bool = False
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    if out:
        parser.add_argument("--out", type=absolute, required=True, help="finished runs in it are kept")
    if repeats:
        parser.add_argument("--seeds", type=int, default=3, help="how many times to repeat each run")
        parser.add_argument("--jobs", type=int, default=1, help="runs at a time, which share the cores")
    return parser


def run_all(calls: Sequence[Callable[[], Any]], n_jobs: int) -> list[Any]:
    """The results of `calls`, of which `n_jobs` run at a time, each on its share of the cores."""
    if n_jobs == 1:
        return [call() for call in calls]
    os.environ["OMP_NUM_THREADS"] = str(max(1, torch.get_num_threads() // n_jobs))
    with ProcessPoolExecutor(n_jobs, get_context("spawn")) as pool:
        return [future.result() for future in [pool.submit(call) for call in calls]]


def machine(*packages: str) -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    versions = ", ".join(f"{package} {version(package)}" for package in ("torch", "optuna", *packages))
    processor = named[1] if named else platform.processor()
    processor += f" with {torch.backends.cpu.get_cpu_capability()}"
    return f"{os.cpu_count()} cores of {processor}; Python {platform.python_version()}, {versions}\n"


def search(out: Path, *flags: object, environment: Mapping[str, str] = {}) -> tuple[dict[str, Any], float]:
    """Run a new search with an empty cache. Give its `result.json` and the whole command's seconds."""
    if (out / MARK).exists():
        shutil.rmtree(out)  # An interrupted search would be resumed, and so get its time twice.
    out.mkdir(parents=True)
    (out / MARK).touch()
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "ant_nas.search", *map(str, flags), "--out", "."],
        cwd=out,
        env=os.environ | {"ANT_NAS_CACHE": "cache", **environment},
        stdout=sys.stderr,
        check=True,
    )
    return json.loads((out / "result.json").read_text()), time.perf_counter() - started


def kept(path: Path, measure: Callable[[], Any]) -> Any:
    """What `measure` gives, from a JSON file if an earlier invocation got that far."""
    if not path.exists():
        content = json.dumps(measure())
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
    return json.loads(path.read_text())


def held_out(data: Dataset) -> list[Rows]:
    return [data.validation] + ([] if data.selection is data.validation else [data.selection])


def tensors(*splits: Rows) -> tuple[torch.Tensor, torch.Tensor]:
    """The normalised inputs and encoded targets of the splits together, for a baseline."""
    x = [rows.x(chunk) for rows in splits for chunk in rows.chunks()]
    return torch.cat(x), torch.cat([rows.y for rows in splits])


def error_of(result: dict[str, Any], inference: str = "single") -> float:
    """The test error, or mean squared error, in a `result.json`."""
    return result["best"]["test"][inference]["mse" if result["task"] == "regression" else "error"]


def mean_and_each(values: Sequence[float], pattern: str = "{:.2%}") -> str:
    each = f" ({', '.join(map(pattern.format, values))})" if len(values) > 1 else ""
    return pattern.format(np.mean(values)) + each


def absolute(path: str) -> Path:
    return Path(path).expanduser().resolve()


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In Markdown, a row as soon as it is measured."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
