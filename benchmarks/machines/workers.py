"""The trials that two workers finish on one device, against one worker in the same time.

Each has one thread, and start-up is included.
"""

import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.harness import command_line, machine, print_table, search

ALIKE = ("space={}", "refinement.final_factor=0", "experimental.trial_share=1")
"""With nothing to vary, no final refinement and no trial shortened, both searches have the same work."""


def finished_trials(n_workers: int, limit: str, device: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "run")
        flags = ["--study", "digits", "--time", limit, "--workers", n_workers, "--device", device]
        flags += [f"--set={setting}" for setting in ALIKE]
        search(out, *flags, environment={"OMP_NUM_THREADS": str(n_workers)})
        trials = pd.read_csv(out / "trials.csv")
    if (trials["budget_effort"] != 1).any():
        raise RuntimeError("The trials were shortened to fit, so they cannot be compared. Give more time.")
    return int(trials["state"].isin(["complete", "pruned"]).sum())


def compare(limit: str, device: str) -> None:
    counts = {n_workers: finished_trials(n_workers, limit, device) for n_workers in (1, 2)}
    print_table(
        [f"Workers on {device}", f"Trials in {limit}", "Ratio"],
        ([n_workers, n, f"{n / counts[1]:.2f}"] for n_workers, n in counts.items()),
    )


if __name__ == "__main__":
    parser = command_line(__doc__, out=False)
    parser.add_argument("--time", default="2m", help="of each search")
    parser.add_argument("--device", default="cpu")
    given = parser.parse_args()
    print(machine())
    compare(given.time, given.device)
