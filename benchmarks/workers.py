"""The trials that two workers finish, against one single-threaded worker in the same time.

    python benchmarks/workers.py

The space is empty and there is no final refinement, so that both searches have the same trials to do.
Start-up is included. `--ceiling` shows what the machine itself gives two processes.
"""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
from harness import command_line, print_machine, print_table, search


def finished_trials(n_workers: int, limit: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "run")
        search(
            out,
            *("--study", "digits", "--time", limit, "--workers", n_workers, "--device", "cpu"),
            *("--set", "space={}", "--set", "refinement.final_factor=0"),
            environment={"OMP_NUM_THREADS": str(n_workers)},
        )
        trials = pd.read_csv(out / "trials.csv")
    if (trials["budget_effort"] != 1).any():
        raise SystemExit("The trials were shortened to fit, so they cannot be compared. Give more --time.")
    return int(trials["state"].isin(["complete", "pruned"]).sum())


if __name__ == "__main__":
    parser = command_line(__doc__, out=False)
    parser.add_argument("--time", default="2m", help="of each search")
    parser.add_argument("--ceiling", action="store_true", help="also run two lone searches side by side")
    arguments = parser.parse_args()
    limit = arguments.time
    print_machine()
    counts = {"1": finished_trials(1, limit), "2": finished_trials(2, limit)}
    if arguments.ceiling:
        with ThreadPoolExecutor(2) as threads:
            counts["2 that share nothing"] = sum(threads.map(finished_trials, [1, 1], [limit, limit]))
    print_table(
        ["Workers", f"Trials in {limit}", "Ratio"],
        ([workers, n, f"{n / counts['1']:.2f}"] for workers, n in counts.items()),
    )
