"""Searches on tables of TabArena (Erickson et al., 2025), against the errors that it has published.

--data is a folder with NAME-train.csv.xz and NAME-test.csv.xz for each table, and arena.json, which gives
each name's "target", "task" (regression, binary or multiclass) and published "errors" by method.
"""

import json

from benchmarks.harness import absolute, command_line, machine
from benchmarks.tables.table import Table, print_ratios

PEERS = ("CatBoost", "LightGBM", "RealMLP", "TabM")
SEARCHES = {"uncapped": (), "capped": ("--max-path-params", 1200)}


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--data", type=absolute, required=True, help="the folder of the tables")
    parser.add_argument("--time", default="1m", help="of each search")
    given = parser.parse_args()
    described = json.loads((given.data / "arena.json").read_text())
    tables = [Table(name, given.data, each["target"], each["task"]) for name, each in described.items()]

    errors = {peer: [described[table.name]["errors"][peer] for table in tables] for peer in PEERS}
    for name, flags in SEARCHES.items():
        folder = given.out / f"{name}-{given.time}"
        runs = [table.searched(("--time", given.time, *flags), folder / table.name) for table in tables]
        errors[name] = [run["error"] for run in runs]
    print(machine("lightgbm"))
    print_ratios(tables, errors, "CatBoost")


if __name__ == "__main__":
    main()
