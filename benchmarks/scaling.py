"""The time and peak memory of one CIFAR-10 trial, on all the training images and on a tenth of them.

    python benchmarks/scaling.py --data CIFAR --out DIR

The data is a folder with train/ and test/ in class folders. Both trials train for the same number of epochs.
"""

import resource
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from harness import absolute, command_line, print_machine, print_table, search

BY_EPOCHS = (
    "growth.min_steps=0",
    "refinement.min_steps=0",
    "refinement.epochs=1",
    "refinement.final_factor=0",
)


def every_tenth(data: Path, folder: Path) -> Path:
    for image in sorted(data.glob("*/*/*"))[::10]:
        link = folder / image.relative_to(data)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(image)
    return folder


def measure(data: Path, out: Path) -> tuple[int, float, float]:
    """The training rows, seconds and gigabytes. The peak is over all of a process's children so far."""
    flags = [f"--set={setting}" for setting in BY_EPOCHS]
    result, seconds = search(out, "--study", "cifar10", "--data", data, "--trials", 1, *flags)
    return (
        result["rows"]["train"],
        seconds,
        resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6 * 1.024,
    )


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("--data", type=absolute, required=True)
    given = parser.parse_args()
    print_machine()
    folders = every_tenth(given.data, given.out / "tenth"), given.data
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        small, large = pool.map(measure, folders, (given.out / "small", given.out / "large"))
    rows = [[f"{n:,}", f"{seconds:.0f} s", f"{peak:.2f} GB"] for n, seconds, peak in (small, large)]
    ratios = [f"× {more / less:.1f}" for less, more in zip(small, large, strict=True)]
    print_table(["Training images", "Time", "Peak memory"], [*rows, ratios])
