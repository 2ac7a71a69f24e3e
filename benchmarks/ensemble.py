"""An ensemble of 8 seeds on MNIST, against its own members.

python benchmarks/ensemble.py --data MNIST --out DIR
"""

import statistics

from harness import absolute, command_line, print_machine, print_table, search

import ant_nas

MODES = ("single", "multi")

if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("--data", type=absolute, required=True)
    parser.add_argument("--time", default="16m")
    arguments = parser.parse_args()
    print_machine()
    result, _ = search(
        arguments.out,
        *("--study", "mnist", "--data", arguments.data, "--time", arguments.time, "--workers", 2),
        *("--set", "ensemble.size=8", "--set", "ensemble.of=seeds"),
    )
    best = result["best"]
    members = [ant_nas.load(arguments.out / model).evaluate(arguments.data) for model in best["models"]]
    alone = [statistics.mean(scores[mode]["error"] for scores in members) for mode in MODES]
    together = [best["test"][mode]["error"] for mode in MODES]
    n_params = best["n_params"]["single"]
    print_table(
        ["Model", "Single-path", "Multi-path", "Parameters an input"],
        [
            ["A member, on average", *(f"{e:.2%}" for e in alone), f"{n_params / len(members):,.0f}"],
            [f"The ensemble of {len(members)}", *(f"{e:.2%}" for e in together), f"{n_params:,.0f}"],
        ],
    )
