"""The time for one input of a capped tree on letter, in each form, beside three peers.

    pip install ".[benchmarks]"
    python benchmarks/deployment.py --out DIR

It shares its search with `tables.py`, given the same DIR. Everything has one thread, and all take turns.
"""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import plain
import tables
import torch
from compiled import NATIVE, Compiled, compiled_export
from harness import command_line, held_out, print_machine, print_table, tensors
from specimens import exiting_model
from tabular.catalog import TABLES, csv_file

import ant_nas
from ant_nas.config.problem import Problem

N_LAPS = 15
N_CALLS = 1_000


@dataclass(frozen=True)
class Contestant:
    name: str
    classify: Callable[[np.ndarray], np.ndarray]
    """Takes rows, and gives their classes."""
    rows: np.ndarray
    is_ours: bool = False


def race(contestants: list[Contestant]) -> list[float]:
    """The median microseconds for an input. An untimed pass before each lap fills the caches."""
    laps = [[] for _ in contestants]
    for _ in range(N_LAPS):
        for each, own in zip(contestants, laps, strict=True):
            each.classify(each.rows[:N_CALLS])
            started = time.perf_counter()
            each.classify(each.rows[:N_CALLS])
            own.append((time.perf_counter() - started) * 1e6 / len(each.rows[:N_CALLS]))
    return [statistics.median(own) for own in laps]


def in_onnxruntime(name: str, path: Path, rows: np.ndarray, *, is_ours: bool) -> list[Contestant]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)

    def classify(size: int, rows: np.ndarray) -> np.ndarray:
        starts = range(0, len(rows), size)
        return np.concatenate([session.run(None, {"input": rows[n : n + size]})[0] for n in starts]).argmax(1)

    return [
        Contestant(f"{name} in onnxruntime, {size:,} a call", partial(classify, size), rows, is_ours)
        for size in (1, 1_000)
    ]


def mlp(problem: Problem, folder: Path) -> list[Contestant]:
    """Its inputs come normalised already."""
    if not (path := folder / "mlp.onnx").exists():
        torch.manual_seed(0)
        network = plain.tuned_mlp(tensors(problem.data.train), tensors(*held_out(problem.data)), 26)
        network = network.append(torch.nn.Softmax(1)).eval()
        torch.onnx.export(
            network,
            (torch.zeros(2, 16),),
            path,
            input_names=["input"],
            dynamic_shapes=[{0: "batch"}],
            verbose=False,
        )
    return in_onnxruntime("MLP of 256-256", path, tensors(problem.test)[0].numpy(), is_ours=False)


def boosting(known: tuple[np.ndarray, np.ndarray], rows: np.ndarray, folder: Path) -> Contestant:
    import lightgbm
    import tl2cgen
    import treelite

    if not (library := folder / "lightgbm.so").exists():
        booster = lightgbm.LGBMClassifier(verbose=-1).fit(*known).booster_
        model = treelite.frontend.from_lightgbm(booster)
        tl2cgen.export_lib(model, "gcc", library, {"parallel_comp": 32, "quantize": 1}, options=list(NATIVE))
    predictor = tl2cgen.Predictor(library, nthread=1)
    return Contestant(
        "LightGBM by TL2cgen, 1,000 a call",
        lambda rows: predictor.predict(tl2cgen.DMatrix(rows))[:, 0].argmax(1),
        rows,
    )


def forest(known: tuple[np.ndarray, np.ndarray], rows: np.ndarray, folder: Path) -> Contestant:
    import emlearn
    from sklearn.ensemble import RandomForestClassifier

    if not (header := folder / "forest.h").exists():
        fitted = RandomForestClassifier(30, random_state=0).fit(*known)
        emlearn.convert(fitted, method="inline", dtype="float").save(name="forest", file=header)
    glue = '#include "forest.h"\nstatic int classify(const float *row) { return forest_predict(row, 16); }'
    return Contestant(
        "A forest of 30 by emlearn, in C",
        Compiled(folder / "forest.so", glue, [], ["-O2", f"-I{emlearn.includedir}"]),
        rows,
    )


def tree(model: ant_nas.Model, rows: np.ndarray, folder: Path) -> list[Contestant]:
    started = time.perf_counter()
    model.export(folder / "tree.onnx")
    print(f"The export to ONNX took {time.perf_counter() - started:.1f} s.\n")
    model.export(folder / "tree.c")
    names = [f"x{n}" for n in range(rows.shape[1])]

    def as_dicts(rows: np.ndarray) -> np.ndarray:
        labels = [model.predict(dict(zip(names, row, strict=True)))[0] for row in rows.tolist()]
        return np.searchsorted(model.labels, labels)

    return [
        *(
            Contestant(
                f"The tree in C, `{' '.join(flags)}`", compiled_export(folder / "tree.c", flags), rows, True
            )
            for flags in (NATIVE, ("-O2",))
        ),
        *in_onnxruntime("The tree", folder / "tree.onnx", rows, is_ours=True),
        Contestant("The tree's `predict` of a dict", as_dicts, rows, True),
    ]


def print_letter(out: Path, folder: Path) -> None:
    file = csv_file("letter", out, None)
    tables.measure("letter", file, 0, "Capped", "3m", out)
    model = ant_nas.load(out / "runs/letter-0-Capped")
    problem = TABLES["letter"].problem(file, 0)
    train, test = problem.data.train, problem.test
    rows = test.inputs[test.index].numpy()
    known = train.inputs[train.index].numpy(), train.y.numpy()
    ours = tree(model, rows, folder)
    contestants = [*mlp(problem, folder), boosting(known, rows, folder), forest(known, rows, folder), *ours]
    times = race(contestants)
    expected = model.predict_proba(rows).argmax(1)
    lines = []
    for each, microseconds in zip(contestants, times, strict=True):
        classes = each.classify(each.rows)
        error = f"{(classes != test.y.numpy()).mean():.2%}"
        agreement = f"{(classes == expected).mean():.2%}" if each.is_ours else ""
        lines.append(
            [each.name, error, f"{microseconds:.3g} µs", f"{microseconds / times[0]:.3g}", agreement]
        )
    print_table(["Model", "Test error", "Time an input", "÷ the first row's", "Agrees with Python"], lines)


def print_exits(folder: Path) -> None:
    model, images = exiting_model()
    model.export(folder / "exits.c")
    compiled = compiled_export(folder / "exits.c", NATIVE, "uint8_t")
    macs = model.explain(images).inputs.macs.to_numpy()
    deepest = images[macs == macs.max()]
    mean, slowest = race([Contestant("", compiled, images), Contestant("", compiled, deepest)])
    saving = macs.max() / macs.mean()
    print_table(
        ["Mean input", "Deepest path", "Speed-up", "Saving in multiply-accumulates", "Speed-up ÷ saving"],
        [
            [
                f"{mean:.0f} µs",
                f"{slowest:.0f} µs",
                *(f"{x:.2f}" for x in (slowest / mean, saving, slowest / mean / saving)),
            ]
        ],
    )


if __name__ == "__main__":
    given = command_line(__doc__).parse_args()
    torch.set_num_threads(1)
    (folder := given.out / "deployment").mkdir(parents=True, exist_ok=True)
    print_machine("onnxruntime")
    print_letter(given.out, folder)
    print()
    print_exits(folder)
