"""`ant-nas list`."""

from argparse import Namespace
from itertools import groupby
from typing import get_args

from ant_nas.config import yaml_files
from ant_nas.model.modules import registry
from ant_nas.model.modules.experts import TEACHER


def run(_: Namespace) -> None:
    studies = yaml_files.bundled("studies")
    spaces = yaml_files.bundled("search_spaces")
    for folder, paths in groupby(studies.values(), key=lambda path: path.parent):
        print(f"Studies, in {folder}:")
        for path in paths:
            print(f"  {path.stem:<21}{yaml_files.read(path)['description']}")
        print()
    print(f"Search spaces, in {spaces['images'].parent}:\n  {', '.join(spaces)}")
    for role in get_args(registry.Role):
        print(f"\n{role.capitalize()}s:")
        for name in (name for name in registry.names(role) if name != TEACHER):
            options = [
                f"{key}={value}" for key, value in registry.options(role, name).items() if key != "downsample"
            ]
            print(f"  {name:<11} {', '.join(options)}".rstrip())
