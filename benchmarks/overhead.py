"""Where the wall time of a search goes, from samples of its stack.

    python benchmarks/overhead.py --study mnist --data MNIST --time 10m --out DIR

The flags are those of `ant-nas search`, with one worker.
"""

import signal
import sys
import time
from collections import Counter
from types import FrameType

STORAGE = "Optuna, storage and checkpoints"
PLACES = {
    STORAGE: (
        "/optuna/",
        "/sqlalchemy/",
        "/filelock/",
        "growth/checkpoint.py",
        "predictor/store.py",
        "search/run/",
    ),
    "Pictures and the report": ("ant_nas/report/",),
    "Reading the data": ("config/problem.py",),
    "Training and scoring": ("ant_nas/training/", "ant_nas/growth/", "predictor/scoring.py"),
}
"""A sample counts for the first of these that is anywhere on the stack, unless it is within an import."""


def place_of(frame: FrameType | None) -> str:
    files = []
    while frame:
        files.append(frame.f_code.co_filename)
        frame = frame.f_back
    if any("importlib" in file for file in files):
        return "Imports"
    return next(
        (name for name, marks in PLACES.items() if any(m in f for m in marks for f in files)), "Other"
    )


if __name__ == "__main__":
    seconds = Counter[str]()
    last = time.perf_counter()

    def sample(_: int, frame: FrameType | None) -> None:
        """A signal waits for a call into C to end, so each sample stands for all the time since the last."""
        global last
        now = time.perf_counter()
        seconds[place_of(frame)] = seconds[place_of(frame)] + now - last
        last = now

    signal.signal(signal.SIGALRM, sample)
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
    from harness import print_machine, print_table

    from ant_nas.cli import main

    code = main(["search", *sys.argv[1:], "--workers", "1"])
    signal.setitimer(signal.ITIMER_REAL, 0)
    print_machine()
    print_table(
        ["Work", "Share"], ([name, f"{s / seconds.total():.1%}"] for name, s in seconds.most_common())
    )
    sys.exit(code)
