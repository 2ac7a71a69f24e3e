"""Searches for int8 under a cap on the bytes, each checked in its compiled C file.

python benchmarks/byte_caps.py --mnist MNIST --out DIR
"""

import re
import shutil
import subprocess
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from compiled import NATIVE, compiled_export
from harness import (
    absolute,
    command_line,
    error_of,
    kept,
    mean_and_each,
    print_machine,
    print_table,
    run_all,
    search,
)
from tabular.catalog import TABLES, csv_file

import ant_nas
from ant_nas.config.problem import load_problem
from ant_nas.data.rows import Rows
from ant_nas.predictor.scoring import scan

LIMITS = {"letter": ("64KB", "5m"), "mnist": ("16KB", "10m")}
CORTEX_M4 = (
    "arm-none-eabi-gcc",
    "-mcpu=cortex-m4",
    "-mthumb",
    "-mfloat-abi=hard",
    "-mfpu=fpv4-sp-d16",
    "-Os",
)


def check_in_c(folder: Path, test: Rows) -> dict[str, Any]:
    """Both data sets have plain numbers, so the encoded rows are what C takes."""
    model = ant_nas.load(folder)
    model.export(source := folder / "model.c")
    (tree,) = model.trees
    (expected,) = scan([tree], test, lambda x, _: [tree(x, "single").outputs[:, 0].argmax(1)])
    rows = np.ascontiguousarray(test.inputs[test.index].numpy())
    classes = compiled_export(source, NATIVE, "uint8_t" if rows.dtype == np.uint8 else "float")(rows)
    subprocess.run([*CORTEX_M4, "-c", "model.c"], cwd=folder, check=True)
    sections = subprocess.check_output(["size", "-A", "model.o"], cwd=folder, text=True)
    sizes = {
        name: sum(map(int, re.findall(rf"^\.{name}\S* +(\d+)", sections, re.MULTILINE)))
        for name in ("rodata", "text")
    }
    return {"agreement": (classes == expected.numpy()).mean(), **sizes}


def run(name: str, data: Path, seed: int, out: Path) -> dict[str, Any]:
    cap, limit = LIMITS[name]
    flags = ["--data", data, "--max-bytes", cap, "--precision", "int8", "--time", limit, "--seed", seed]
    if name == "mnist":
        flags += ["--study", "mnist"]
        problem = load_problem("mnist", {}, data)
    else:
        flags += [f"--set={setting}" for setting in TABLES[name].settings(seed)]
        problem = TABLES[name].problem(data, seed)
    folder = out / "runs" / f"{name}-{seed}-{cap}"
    shutil.rmtree(folder, ignore_errors=True)  # a search that was stopped would get its time twice
    result, _ = search(folder, *flags)
    return {"result": result, **check_in_c(folder, problem.test)}


def row(name: str, runs: list[dict[str, Any]]) -> list[str]:
    best = [run["result"]["best"] for run in runs]
    return [
        f"{name}, {', '.join(LIMITS[name])}",
        mean_and_each([error_of(run["result"]) for run in runs]),
        ", ".join(str(each["leaves"]) for each in best),
        *(f"{max(each[key] for each in best):,}" for key in ("bytes", "working_bytes")),
        *(f"{max(run[key] for run in runs):,}" for key in ("rodata", "text")),
        f"{min(run['agreement'] for run in runs):.2%}",
    ]


if __name__ == "__main__":
    parser = command_line(__doc__, repeats=True)
    parser.add_argument("--mnist", type=absolute, help="without it, only letter runs")
    given = parser.parse_args()
    print_machine()
    files = {"letter": csv_file("letter", given.out, None)} | ({"mnist": given.mnist} if given.mnist else {})
    calls = [
        partial(
            kept,
            given.out / "results" / f"{name}-{seed}-bytes.json",
            partial(run, name, data, seed, given.out),
        )
        for seed in range(given.seeds)
        for name, data in files.items()
    ]
    runs = run_all(calls, given.jobs)
    print_table(
        [
            "Search",
            "Test error",
            "Leaves",
            "Bytes",
            "Working bytes",
            "Constants on an M4",
            "Code on an M4",
            "C agrees",
        ],
        (row(name, runs[n :: len(files)]) for n, name in enumerate(files)),
    )
