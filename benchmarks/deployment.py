"""The time for one input of trees on letter, in each form, beside four peers.

    pip install ".[benchmarks]"
    python benchmarks/deployment.py --out DIR

It shares its searches with `tables.py`, given the same DIR. Everything has one thread, and all take turns.
The README's picture goes into DIR/frontier.png.
"""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cloudpickle
import frontier
import numpy as np
import onnxruntime
import pandas as pd
import plain
import tables
import torch
from compiled import NATIVE, Compiled, compiled_export
from harness import command_line, held_out, print_machine, print_table, tensors
from specimens import exiting_model
from tabular.catalog import TABLES, csv_file
from tabular.peers import Splits, fitted_realmlp

import ant_nas
from ant_nas.config.problem import Problem

N_LAPS = 15
N_CALLS = 1_000


@dataclass(frozen=True)
class Contestant:
    name: str
    form: str
    """How it runs."""
    classify: Callable[[np.ndarray], np.ndarray]
    """Takes rows, and gives their classes."""
    rows: np.ndarray
    source: ant_nas.Model | None = None
    """The model of ours that it must agree with."""
    timed_rows: np.ndarray | None = None
    """By default the first of `rows`."""


def race(contestants: list[Contestant]) -> list[float]:
    """The median microseconds for an input. An untimed pass before each lap fills the caches."""
    laps = [[] for _ in contestants]
    for _ in range(N_LAPS):
        for each, own in zip(contestants, laps, strict=True):
            rows = each.rows[:N_CALLS] if each.timed_rows is None else each.timed_rows
            each.classify(rows)
            started = time.perf_counter()
            each.classify(rows)
            own.append((time.perf_counter() - started) * 1e6 / len(rows))
    return [statistics.median(own) for own in laps]


def in_onnxruntime(name: str, path: Path, rows: np.ndarray) -> list[Contestant]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)

    def classify(size: int, rows: np.ndarray) -> np.ndarray:
        starts = range(0, len(rows), size)
        return np.concatenate([session.run(None, {"input": rows[n : n + size]})[0] for n in starts]).argmax(1)

    return [
        Contestant(name, f"onnxruntime, {size:,} a call", partial(classify, size), rows)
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
    return in_onnxruntime("MLP of 256-256", path, tensors(problem.test)[0].numpy())


def realmlp(splits: Splits, folder: Path) -> Contestant:
    """Each of its calls starts a Lightning trainer, so it is timed on many rows at once."""
    if not (path := folder / "realmlp.pickle").exists():
        path.write_bytes(cloudpickle.dumps(fitted_realmlp(splits)))
    predict = cloudpickle.loads(path.read_bytes())
    rows = splits.test.to_numpy()
    many = np.tile(rows, (10, 1))
    return Contestant(
        "RealMLP",
        f"torch, {len(many):,} a call",
        lambda rows: predict(pd.DataFrame(rows, columns=splits.test.columns)).argmax(1),
        rows,
        timed_rows=many,
    )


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
        "LightGBM",
        "TL2cgen, 1,000 a call",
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
        "A forest of 30",
        "C by emlearn",
        Compiled(folder / "forest.so", glue, [], ["-O2", f"-I{emlearn.includedir}"]),
        rows,
    )


def capped_tree(model: ant_nas.Model, rows: np.ndarray, folder: Path) -> list[Contestant]:
    name = "ant-nas, capped"
    started = time.perf_counter()
    model.export(folder / "capped.onnx")
    print(f"The export to ONNX took {time.perf_counter() - started:.1f} s.\n")
    columns = [f"x{n}" for n in range(rows.shape[1])]

    def as_dicts(rows: np.ndarray) -> np.ndarray:
        labels = [model.predict(dict(zip(columns, row, strict=True)))[0] for row in rows.tolist()]
        return np.searchsorted(model.labels, labels)

    forms = [
        *(in_c(name, model, rows, folder / "capped.c", flags) for flags in (NATIVE, ("-O2",))),
        *in_onnxruntime(name, folder / "capped.onnx", rows),
        Contestant(name, "`predict` of a dict", as_dicts, rows),
    ]
    return [replace(each, source=model) for each in forms]


def in_c(name: str, model: ant_nas.Model, rows: np.ndarray, path: Path, flags: tuple[str, ...]) -> Contestant:
    model.export(path)
    return Contestant(name, f"C, `{' '.join(flags)}`", compiled_export(path, flags), rows, model)


def letter_contestants(problem: Problem, file: Path, out: Path, folder: Path) -> list[Contestant]:
    def searched(kind: str) -> ant_nas.Model:
        tables.measure("letter", file, 0, kind, "3m", out)
        return ant_nas.load(out / f"runs/letter-0-{kind}")

    train = problem.data.train
    known = train.inputs[train.index].numpy(), train.y.numpy()
    rows = problem.test.inputs[problem.test.index].numpy()
    return [
        *mlp(problem, folder),
        realmlp(Splits.of(problem, file), folder),
        boosting(known, rows, folder),
        forest(known, rows, folder),
        *capped_tree(searched("Capped"), rows, folder),
        in_c("ant-nas, uncapped", searched("Uncapped"), rows, folder / "uncapped.c", NATIVE),
    ]


def print_letter(out: Path, folder: Path) -> None:
    file = csv_file("letter", out, None)
    problem = TABLES["letter"].problem(file, 0)
    contestants = letter_contestants(problem, file, out, folder)
    times = race(contestants)
    lines = []
    points = []
    for each, microseconds in zip(contestants, times, strict=True):
        classes = each.classify(each.rows)
        error = (classes != problem.test.y.numpy()).mean()
        agreement = ""
        if each.source:
            agreement = f"{(classes == each.source.predict_proba(each.rows).argmax(1)).mean():.2%}"
        speed = [f"{microseconds:.3g} µs", f"{microseconds / times[0]:.3g}"]
        lines.append([each.name, each.form, f"{error:.2%}", *speed, agreement])
        points.append(frontier.Point(each.name, microseconds, error, is_ours=bool(each.source)))
    print_table(
        ["Model", "Form", "Test error", "Time a row", "÷ the first row's", "Agrees with Python"], lines
    )
    fastest = {point.label: point for point in sorted(points, key=lambda point: -point.microseconds)}
    title = "letter: 26 classes from 16 columns. Each model is in the fastest form that we timed."
    frontier.draw(list(fastest.values()), title, out / "frontier.png")


def print_exits(folder: Path) -> None:
    model, images = exiting_model()
    model.export(folder / "exits.c")
    compiled = compiled_export(folder / "exits.c", NATIVE, "uint8_t")
    macs = model.explain(images).inputs.macs.to_numpy()
    deepest = images[macs == macs.max()]
    mean, slowest = race([Contestant("", "", compiled, images), Contestant("", "", compiled, deepest)])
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
