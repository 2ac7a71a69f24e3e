"""`ant-nas list`."""

from argparse import Namespace
from typing import get_args

from ant_nas.model import registry
from ant_nas.search import yaml_files


def run(_: Namespace) -> None:
    studies, spaces = yaml_files.bundled("studies"), yaml_files.bundled("search_spaces")
    print(f"Studies, in {studies['digits'].parent}:")
    for name, path in studies.items():
        print(f"  {name:<10}{yaml_files.read(path)['description']}")
    print(f"\nSearch spaces, in {spaces['images'].parent}:\n  {', '.join(spaces)}")
    for role in get_args(registry.Role):
        print(f"\n{role.capitalize()}s:")
        for name in registry.names(role):
            options = [
                f"{key}={value}" for key, value in registry.options(role, name).items() if key != "downsample"
            ]
            print(f"  {name:<10}{', '.join(options)}".rstrip())
