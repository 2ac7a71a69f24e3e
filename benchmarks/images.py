"""The test error of whole searches on images, beside a plain CNN or a linear probe.

The CNN gets the search's time, spends all of it on training, and trains on the validation rows too.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from ant_nas.common.durations import parse_duration
from ant_nas.common.files import cache_folder
from ant_nas.config.problem import load_problem
from benchmarks import plain
from benchmarks.harness import (
    absolute,
    command_line,
    error_of,
    held_out,
    kept,
    machine,
    mean_and_each,
    print_table,
    run_all,
    search,
    tensors,
)

BACKBONE = "resnet18.a1_in1k"
DATA_SETS = ("mnist", "cifar10", "flowers")


@dataclass(frozen=True)
class Setting:
    data: Path | None
    time: str
    device: str
    seed: int
    folder: Path


def searched(flags: tuple[object, ...], setting: Setting) -> dict[str, Any]:
    flags += ("--time", setting.time, "--device", setting.device, "--seed", setting.seed)
    if setting.data:
        result, seconds = search(setting.folder, *flags, "--data", setting.data)
    else:  # The user's own cache keeps the download.
        result, seconds = search(setting.folder, *flags, environment={"ANT_NAS_CACHE": str(cache_folder())})
    best = result["best"]
    costs = {"macs": best["macs"]["single"], "n_params": best["n_params"]["multi"]}
    return {"error": error_of(result), "seconds": seconds, "leaves": best["leaves"], **costs}


def plain_cnn(setting: Setting) -> dict[str, Any]:
    """On a GPU it is three times as wide, as the search is."""
    on_gpu = setting.device.startswith("cuda")
    problem = load_problem("cifar10", {}, setting.data, on_gpu=on_gpu)
    x, y = (each.to(setting.device) for each in tensors(problem.data.train, *held_out(problem.data)))
    test_x, test_y = (each.to(setting.device) for each in tensors(problem.test))
    torch.manual_seed(setting.seed)
    network = plain.cnn(x.shape[1], int(y.max()) + 1, 96 if on_gpu else 32)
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
    "cifar10": ("4m", search_with("--study", "cifar10")),
    "cifar10-cnn": ("4m", plain_cnn),
    "mnist-exits": ("2m", search_with("--study", "mnist", "--max-mean-macs", 130_000)),
    "mnist-chain": ("2m", chain_under(130_000, "--study", "mnist", "--set", "modules.widen=3")),
    "flowers": ("3m", search_with("--backbone", BACKBONE)),
    "flowers-probe": ("3m", probe),
}
"""Each one's time and what it runs. Its name starts with that of its data."""
HEADER = ("Case", "Seconds", "Leaves", "Parameters", "Mean multiply-accumulates", "Test error")


def row(name: str, runs: list[dict[str, Any]]) -> list[str]:
    return [
        name,
        f"{max(run['seconds'] for run in runs):.0f}",
        ", ".join(str(run.get("leaves", "")) for run in runs),
        *(f"{max(run[cost] for run in runs):,.0f}" for cost in ("n_params", "macs")),
        mean_and_each([run["error"] for run in runs]),
    ]


def main() -> None:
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
    print(machine())
    runs = run_all(calls, given.jobs)
    print_table(
        HEADER,
        (row(name, runs[n * given.seeds :][: given.seeds]) for n, name in enumerate(given.cases)),
    )


if __name__ == "__main__":
    main()
