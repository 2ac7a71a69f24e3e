"""The test error and the time for one row of trees on letter, in each form, beside four peers.

Everything has one thread, and all take turns. A picture goes into --out as latency.png.
"""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cloudpickle
import numpy as np
import onnxruntime
import pandas as pd
import torch
from sklearn.model_selection import train_test_split

import ant_nas
from benchmarks import plain
from benchmarks.deployment import picture
from benchmarks.deployment.compiled import NATIVE, Compiled, compiled_export
from benchmarks.harness import command_line, machine, print_table
from benchmarks.tables.catalog import LETTER
from benchmarks.tables.peers import fit_realmlp
from benchmarks.tables.table import Table

CAP = ("--max-path-params", 1200)
SEARCHES = {
    "capped": CAP,
    "chain": (*CAP, "--set", "growth.actions=[deepen]"),
    "16KB": ("--max-bytes", "16KB", "--precision", "int8"),
    "uncapped": (),
}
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


def mlp(known: tuple[np.ndarray, np.ndarray], rows: np.ndarray, folder: Path) -> list[Contestant]:
    """Its inputs come standardised already."""
    mean, deviation = known[0].mean(0), known[0].std(0)
    if not (path := folder / "mlp.onnx").exists():
        parts = train_test_split((known[0] - mean) / deviation, known[1], test_size=0.1, random_state=0)
        x, held_x, y, held_y = map(torch.from_numpy, parts)
        torch.manual_seed(0)
        network = plain.tuned_mlp((x, y), (held_x, held_y), int(y.max()) + 1)
        network = network.append(torch.nn.Softmax(1)).eval()
        shapes = [{0: "batch"}]
        torch.onnx.export(
            network, (x[:2],), path, input_names=["input"], dynamic_shapes=shapes, verbose=False
        )
    return in_onnxruntime("MLP of 256-256", path, (rows - mean) / deviation)


def realmlp(table: Table, folder: Path) -> Contestant:
    """Each of its calls starts a Lightning trainer, so it is timed on many rows at once."""
    if not (path := folder / "realmlp.pickle").exists():
        path.write_bytes(cloudpickle.dumps(fit_realmlp(table)))
    model = cloudpickle.loads(path.read_bytes())
    frame = table.read("test")[0]
    many = np.tile(frame.to_numpy(), (8, 1))
    return Contestant(
        "RealMLP",
        f"torch, {len(many):,} a call",
        lambda rows: model.predict_proba(pd.DataFrame(rows, columns=frame.columns)).argmax(1),
        frame.to_numpy(),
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


def other_forms(model: ant_nas.Model, rows: np.ndarray, folder: Path) -> list[Contestant]:
    name = "ant-nas, capped"
    model.export(folder / "capped.onnx")
    columns = [f"x{n}" for n in range(rows.shape[1])]

    def as_dicts(rows: np.ndarray) -> np.ndarray:
        labels = [model.predict(dict(zip(columns, row, strict=True)))[0] for row in rows.tolist()]
        return np.searchsorted(model.labels, labels)

    forms = [
        in_c(name, model, rows, folder / "capped.c", ("-O2",)),
        *in_onnxruntime(name, folder / "capped.onnx", rows),
        Contestant(name, "`predict` of a dict", as_dicts, rows),
    ]
    return [replace(each, source=model) for each in forms]


def in_c(name: str, model: ant_nas.Model, rows: np.ndarray, path: Path, flags: tuple[str, ...]) -> Contestant:
    model.export(path)
    return Contestant(name, f"C, `{' '.join(flags)}`", compiled_export(path, flags), rows, model)


def contestants_of(table: Table, out: Path) -> list[Contestant]:
    """Train whichever of them is not in `out` yet."""
    (folder := out / "built").mkdir(exist_ok=True)
    x, y = table.read("train")
    known = np.ascontiguousarray(x, np.float32), y
    rows = np.ascontiguousarray(table.read("test")[0], np.float32)
    models = {}
    for name, flags in SEARCHES.items():
        table.searched(("--time", "2m", *flags), out / name)
        models[name] = ant_nas.load(out / name)
    return [
        *mlp(known, rows, folder),
        realmlp(table, folder),
        boosting(known, rows, folder),
        forest(known, rows, folder),
        *(
            in_c(f"ant-nas, {name}", model, rows, folder / f"tree_{name.lower()}.c", NATIVE)
            for name, model in models.items()
        ),
        *other_forms(models["capped"], rows, folder),
    ]


def main() -> None:
    out = command_line(__doc__).parse_args().out
    torch.set_num_threads(1)
    table = LETTER.written(out / "data")
    truth = table.read("test")[1]
    contestants = contestants_of(table, out)
    times = race(contestants)

    lines = []
    points = []
    for each, microseconds in zip(contestants, times, strict=True):
        classes = each.classify(each.rows)
        error = (classes != truth).mean()
        agreement = ""
        if each.source:
            agreement = f"{(classes == each.source.predict_proba(each.rows).argmax(1)).mean():.2%}"
        speed = [f"{microseconds:.3g} µs", f"{microseconds / times[0]:.3g}"]
        lines.append([each.name, each.form, f"{error:.2%}", *speed, agreement])
        label = each.name.removeprefix("ant-nas, ")
        points.append(picture.Point(label, microseconds, error, is_ours=bool(each.source)))
    print(machine("onnxruntime"))
    header = ["Model", "Form", "Test error", "Time a row", "÷ the first row's", "Agrees with Python"]
    print_table(header, lines)

    fastest = {point.label: point for point in sorted(points, key=lambda point: -point.microseconds)}
    title = "ant-nas (orange) and its peers on letter, each in the fastest form that we timed"
    picture.draw(list(fastest.values()), title, out / "latency.png")


if __name__ == "__main__":
    main()
