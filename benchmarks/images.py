"""The test error of whole searches on images, beside a plain CNN that gets the same time.

    python benchmarks/images.py mnist --data MNIST --time 10m --out DIR

The CNN trains on the validation rows too, spends none of its time on tuning, and is run once.
"""

from functools import partial
from statistics import fmean
from typing import Any

import plain
import torch
from harness import (
    absolute,
    command_line,
    error_of,
    held_out,
    mean_and_each,
    print_machine,
    print_table,
    run_all,
    search,
    tensors,
)

from ant_nas.common.durations import parse_duration
from ant_nas.config.problem import load_problem


def plain_cnn(
    study: str, path: Any, seconds: float, device: str, width: int, min_macs: float = 0
) -> list[str]:
    """The CNN of `width` or, if that has fewer than `min_macs`, the narrowest one that has as many."""
    problem = load_problem(study, {}, path, on_gpu=device.startswith("cuda"))
    data = problem.data
    shape = problem.data.preprocessing.inputs.shape
    assert problem.test is not None
    (x, y), (test_x, test_y) = (
        [t.to(device) for t in tensors(*splits)] for splits in ([data.train, *held_out(data)], [problem.test])
    )
    torch.manual_seed(0)
    while plain.macs(network := plain.cnn(shape[0], int(y.max()) + 1, width), shape) < min_macs:
        width += 2
    plain.train_cnn(network, (x, y), problem.study.settings.augment, seconds)
    error = (plain.predict(network, test_x).argmax(1) != test_y).float().mean().item()
    n_params = sum(p.numel() for p in network.parameters())
    return ["Plain CNN", "", "", f"{n_params:,}", f"{plain.macs(network, shape):,}", f"{error:.2%}", ""]


def summary(name: str, runs: list[tuple[dict[str, Any], float]], seconds: float) -> list[str]:
    results = [result for result, _ in runs]
    return [
        name,
        f"{max(used for _, used in runs) / seconds:.2f}",
        ", ".join(str(result["best"]["leaves"]) for result in results),
        *(f"{max(r['best'][cost]['max_path'] for r in results):,}" for cost in ("n_params", "macs")),
        mean_and_each([error_of(result) for result in results]),
        f"{fmean(error_of(result, 'multi') for result in results):.2%}",
    ]


if __name__ == "__main__":
    parser = command_line(__doc__, repeats=True)
    parser.add_argument("study")
    parser.add_argument("--data", type=absolute)
    parser.add_argument("--time", required=True)
    parser.add_argument("--device", default="cpu", help="cpu or cuda")
    parser.add_argument(
        "--caps", type=int, nargs="*", default=[], help="also search under these --max-path-params"
    )
    parser.add_argument(
        "--cnn-width", type=int, default=32, help="0: match the search's multiply-accumulates"
    )
    given = parser.parse_args()
    seconds = parse_duration(given.time)
    flags = ["--study", given.study, "--time", given.time, "--device", given.device]
    flags += ["--data", given.data] if given.data else []
    variants = {"Search": [], **{f"Capped at {cap:,}": ["--max-path-params", cap] for cap in given.caps}}
    calls = [
        partial(search, given.out / f"{n}-{seed}", *flags, *more, "--seed", seed)
        for n, more in enumerate(variants.values())
        for seed in range(given.seeds)
    ]
    baseline = partial(plain_cnn, given.study, given.data, seconds, given.device)

    print_machine()
    if given.cnn_width:
        *runs, cnn = run_all([*calls, partial(baseline, given.cnn_width)], given.jobs)
    else:
        runs = run_all(calls, given.jobs)
        cnn = baseline(2, fmean(result["best"]["macs"]["single"] for result, _ in runs[: given.seeds]))
    rows = [summary(name, runs[n * given.seeds :][: given.seeds], seconds) for n, name in enumerate(variants)]
    print_table(
        [
            *(
                "Model",
                "Most of `--time` used",
                "Leaves",
                "Most parameters a path",
                "Most multiply-accumulates",
            ),
            *("Single-path error", "Multi-path error"),
        ],
        [*rows, cnn],
    )
