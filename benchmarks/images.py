"""The test error of whole searches on images, beside a plain CNN or a linear probe.

    python benchmarks/images.py mnist mnist-cnn --mnist MNIST --out DIR

The CNN gets the search's time, spends all of it on training, and trains on the validation rows too.
Each finished run is kept in DIR, and is not run again.
"""

import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import plain
import torch
from harness import (
    absolute,
    command_line,
    error_of,
    held_out,
    kept,
    mean_and_each,
    print_machine,
    print_table,
    run_all,
    search,
    tensors,
)

from ant_nas.common.durations import parse_duration
from ant_nas.config.problem import load_problem

BACKBONE = "resnet18.a1_in1k"
HALF_THE_BACKBONE = 906_000_000
"""Multiply-accumulates, at its own 224 pixels."""
DATA_SETS = ("mnist", "cifar10", "flowers")


@dataclass(frozen=True)
class Setting:
    data: Path | None
    time: str
    device: str
    seed: int
    folder: Path


def searched(flags: tuple[object, ...], setting: Setting) -> dict[str, Any]:
    shutil.rmtree(setting.folder, ignore_errors=True)  # what an interrupted invocation left
    flags += ("--time", setting.time, "--device", setting.device, "--seed", setting.seed)
    result, seconds = search(setting.folder, *flags, *(["--data", setting.data] if setting.data else []))
    best = result["best"]
    costs = {"macs": best["macs"]["single"], "n_params": best["n_params"]["multi"]}
    return {"error": error_of(result), "seconds": seconds, "leaves": best["leaves"], **costs}


def plain_cnn(setting: Setting, study: str, width: int) -> dict[str, Any]:
    on_gpu = setting.device.startswith("cuda")
    problem = load_problem(study, {}, setting.data, on_gpu=on_gpu)
    x, y = (each.to(setting.device) for each in tensors(problem.data.train, *held_out(problem.data)))
    test_x, test_y = (each.to(setting.device) for each in tensors(problem.test))
    torch.manual_seed(setting.seed)
    network = plain.cnn(x.shape[1], int(y.max()) + 1, 3 * width if on_gpu else width)
    seconds = parse_duration(setting.time)
    plain.train_cnn(network, (x, y), problem.study.settings.augment, seconds)
    error = (plain.predict(network, test_x).argmax(1) != test_y).float().mean().item()
    return {"error": error, "seconds": seconds, **_costs(network, x)}


def probe(setting: Setting) -> dict[str, Any]:
    """Logistic regression on the frozen backbone, with the penalty that cross-validation chooses."""
    import timm
    from sklearn.linear_model import LogisticRegressionCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    started = time.perf_counter()
    problem = load_problem(None, {"backbone": BACKBONE}, setting.data)
    network = timm.create_model(BACKBONE, pretrained=True, num_classes=0)
    mean, deviation = (torch.tensor(network.pretrained_cfg[key]) for key in ("mean", "std"))

    def examples(*splits: Any) -> tuple[Any, Any]:
        chunks = (rows.raw(chunk) for rows in splits for chunk in rows.chunks())
        images = (((pixels / 255 - mean) / deviation).permute(0, 3, 1, 2) for pixels in chunks)
        return torch.cat([plain.predict(network, x) for x in images]), torch.cat([rows.y for rows in splits])

    classifier = make_pipeline(StandardScaler(), LogisticRegressionCV(Cs=[0.003, 0.01, 0.03, 0.1, 1]))
    classifier.fit(*examples(problem.data.train, *held_out(problem.data)))
    error = 1 - classifier.score(*examples(problem.test))
    costs = _costs(network, problem.test.x(torch.arange(1)))
    return {"error": error, "seconds": time.perf_counter() - started, **costs}


def _costs(network: torch.nn.Module, x: torch.Tensor) -> dict[str, int]:
    return {
        "macs": plain.macs(network, x.shape[1:]),
        "n_params": sum(p.numel() for p in network.parameters()),
    }


def search_with(*flags: object) -> Callable[[Setting], dict[str, Any]]:
    return partial(searched, flags)


def chain_under(macs: int, *flags: object) -> Callable[[Setting], dict[str, Any]]:
    return search_with(*flags, "--max-path-macs", macs, "--set", "growth.actions=[deepen]")


CASES = {
    "cifar10": ("15m", search_with("--study", "cifar10")),
    "cifar10-cnn": ("15m", partial(plain_cnn, study="cifar10", width=32)),
    "cifar10-capped": ("15m", search_with("--study", "cifar10", "--max-path-macs", 3_000_000)),
    "cifar10-exits": ("4m", search_with("--study", "cifar10", "--max-mean-macs", 1_000_000)),
    "cifar10-chain": ("4m", chain_under(1_000_000, "--study", "cifar10")),
    "cifar10-alone": ("15m", search_with()),
    "mnist": ("10m", search_with("--study", "mnist")),
    "mnist-cnn": ("10m", partial(plain_cnn, study="mnist", width=16)),
    "mnist-alone": ("10m", search_with()),
    "mnist-exits": ("5m", search_with("--study", "mnist", "--max-mean-macs", 130_000)),
    "mnist-chain": ("5m", chain_under(130_000, "--study", "mnist", "--set", "modules.widen=3")),
    "flowers": ("5m", search_with("--backbone", BACKBONE)),
    "flowers-half": ("5m", search_with("--backbone", BACKBONE, "--max-mean-macs", HALF_THE_BACKBONE)),
    "flowers-probe": ("5m", probe),
    "flowers-alone": ("5m", search_with()),
}
"""Each one's time and what it runs. Its name starts with that of its data."""


def row(name: str, runs: list[dict[str, Any]]) -> list[str]:
    return [
        name,
        f"{max(run['seconds'] for run in runs):.0f}",
        ", ".join(str(run.get("leaves", "")) for run in runs),
        *(f"{max(run[cost] for run in runs):,.0f}" for cost in ("n_params", "macs")),
        mean_and_each([run["error"] for run in runs]),
    ]


if __name__ == "__main__":
    parser = command_line(__doc__, repeats=True)
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--time", help="in place of each case's own")
    parser.add_argument("--device", default="cpu", help="cpu or cuda")
    for name in DATA_SETS:
        parser.add_argument(f"--{name}", type=absolute, metavar="PATH")
    given = parser.parse_args()
    calls = []
    for name in given.cases:
        own_time, run = CASES[name]
        for seed in range(given.seeds):
            folder = given.out / f"{name}-{given.time or own_time}-{given.device}-{given.jobs}-{seed}"
            data = getattr(given, name.partition("-")[0])
            setting = Setting(data, given.time or own_time, given.device, seed, folder)
            calls.append(partial(kept, folder.with_name(f"{folder.name}.json"), partial(run, setting)))
    print_machine()
    runs = run_all(calls, given.jobs)
    print_table(
        ["Case", "Seconds", "Leaves", "Parameters", "Mean multiply-accumulates", "Test error"],
        (row(name, runs[n * given.seeds :][: given.seeds]) for n, name in enumerate(given.cases)),
    )
