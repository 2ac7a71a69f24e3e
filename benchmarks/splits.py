"""What splits buy under a cap: a search, beside the same search that may only deepen.

    python benchmarks/splits.py --out DIR --study mnist --data MNIST --max-path-params 2500 --time 10m

Flags that are not listed below go to `ant-nas search`. The baseline's transformers get the whole cap.
"""

from functools import partial
from statistics import fmean

from harness import (
    absolute,
    command_line,
    error_of,
    mean_and_each,
    print_machine,
    print_table,
    run_all,
    search,
)

VARIANTS = {"Splits and deepenings": "[split, deepen]", "Deepenings only": "[deepen]"}

if __name__ == "__main__":
    parser = command_line(__doc__, repeats=True)
    parser.add_argument("--data", type=absolute)
    given, flags = parser.parse_known_args()
    flags += ["--data", given.data] if given.data else []
    print_machine()
    calls = [
        partial(
            search, given.out / f"{n}-{seed}", *flags, "--seed", seed, "--set", f"growth.actions={actions}"
        )
        for seed in range(given.seeds)
        for n, actions in enumerate(VARIANTS.values())
    ]
    results = [result for result, _ in run_all(calls, given.jobs)]
    groups = {name: results[n :: len(VARIANTS)] for n, name in enumerate(VARIANTS)}
    print_table(
        [
            "Growth",
            "Leaves",
            "Most parameters a path",
            "Single-path error",
            "Multi-path error",
            "Single-path ratio",
        ],
        (
            [
                name,
                ", ".join(str(result["best"]["leaves"]) for result in group),
                f"{max(result['best']['n_params']['max_path'] for result in group):,}",
                mean_and_each([error_of(result) for result in group]),
                f"{fmean(error_of(result, 'multi') for result in group):.2%}",
                f"{fmean(map(error_of, group)) / fmean(map(error_of, groups['Deepenings only'])):.2f}",
            ]
            for name, group in groups.items()
        ),
    )
