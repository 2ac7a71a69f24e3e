"""Check one GPU within 8 minutes: the CUDA tests, cifar10 beside the plain CNN, and two workers on the card.

Each part is written to --output as it ends, and one that fails does not stop the others.
"""

import subprocess
import sys
import tempfile
import time
import traceback
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import torch

from ant_nas.common.errors import InputError
from ant_nas.config.problem import load_problem
from ant_nas.search.workers.devices import first_device
from benchmarks import images
from benchmarks.harness import absolute, command_line, machine, print_table
from benchmarks.machines import workers

TESTS = Path(__file__).parents[2] / "tests/training/test_gpu_path.py"

# With all at their limits these add up to 400 s, which leaves 80 s for starting and for reading the images.
TEST_SECONDS = 100
CIFAR_SECONDS = 100
WORKER_SECONDS = 50


def run_tests() -> None:
    command = [sys.executable, "-m", "pytest", "--quiet", "-rs", "--tb=short", TESTS]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TEST_SECONDS)
    print(f"```text\n{done.stdout}{done.stderr}```")
    done.check_returncode()


def compare_on_cifar10(data: Path | None, device: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        setting = images.Setting(data, f"{CIFAR_SECONDS}s", device, 0, Path(folder, "run"))
        rows = (images.row(case, [images.CASES[case][1](setting)]) for case in ("cifar10", "cifar10-cnn"))
        print_table(images.HEADER, rows)


def main() -> None:
    parser = command_line(__doc__, out=False)
    parser.add_argument("--device", default="cuda", help="cuda:1 for another card, or cpu to try the script")
    parser.add_argument("--cifar10", type=absolute, metavar="PATH", help="without it, CIFAR-10 is downloaded")
    parser.add_argument(
        "--output", type=absolute, default="build/check-gpu.md", help="%(default)s by default"
    )
    given = parser.parse_args()
    try:
        device = first_device(given.device)
        load_problem("cifar10", {}, given.cifar10)  # A download must not count against the search's time.
    except InputError as error:
        parser.error(str(error))

    parts = {
        "The CUDA tests": run_tests,
        "CIFAR-10": partial(compare_on_cifar10, given.cifar10, str(device)),
        "Two workers": partial(workers.compare, f"{WORKER_SECONDS}s", str(device)),
    }
    failed = []
    started = time.perf_counter()
    given.output.parent.mkdir(parents=True, exist_ok=True)
    with given.output.open("w", buffering=1, encoding="utf-8") as file, redirect_stdout(file):
        print(torch.cuda.get_device_name(device) if device.type == "cuda" else "No GPU was used", end="; ")
        print(machine())
        for title, run in parts.items():
            print(f"## {title}\n")
            try:
                run()
            except Exception:  # Time on a GPU is dear, so learn all that this run can tell.
                failed.append(title)
                print(f"```text\n{traceback.format_exc()}```")
            print()
        print(f"This took {time.perf_counter() - started:.0f} s.")
    print(f"{given.output.read_text(encoding='utf-8')}\nThat is in {given.output}.")
    sys.exit(f"Failed: {', '.join(failed)}." if failed else 0)


if __name__ == "__main__":
    main()
