"""Finding and reading study files and search spaces."""

import re
from pathlib import Path
from typing import Any, Literal, get_args

import yaml

from ant_nas.common.errors import InputError, suggest

FORMAT = 1
Kind = Literal["studies", "search_spaces"]


def bundled(kind: Kind) -> dict[str, Path]:
    """The files that come with ant-nas: inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    folder = package / "bundled" / kind if (package / "bundled").is_dir() else package.parent / kind
    return {path.stem: path for path in sorted(folder.rglob("*.yaml"), key=lambda p: (p.parent, p.name))}


def is_bundled(path: Path) -> bool:
    return any(path in bundled(kind).values() for kind in get_args(Kind))


def locate(kind: Kind, name: str, beside: Path = Path()) -> Path:
    """A bundled file by its name, or a user's by its path, which is relative to `beside`."""
    files = bundled(kind)
    path = beside / Path(name).expanduser()
    if name in files:
        return files[name]
    if path.is_file():
        return path
    if path.suffix.lower() in (".yaml", ".yml"):
        raise InputError(f"{path} does not exist.")
    noun = "study" if kind == "studies" else "search space"
    raise InputError(f"There is no {noun} named {name!r}. {suggest(name, files)} A .yaml file works too.")


def read(path: Path) -> dict[str, Any]:
    content = parse(path.read_bytes(), path)
    if not isinstance(content, dict):
        raise InputError(f"{path} should hold keys and values, starting with 'format: {FORMAT}'.")
    if (version := content.pop("format", FORMAT)) != FORMAT:
        raise InputError(
            f"{path}: format: {version!r} is not one that this ant-nas reads. It reads format {FORMAT}."
        )
    return content


def parse(text: str | bytes, source: object) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{source}{line}: {error.problem}.") from None
    except yaml.YAMLError:
        raise InputError(f"{source} is not text in UTF-8.") from None


class _Loader(yaml.SafeLoader):
    """PyYAML would take 1e-3 for text, and let a repeated key silently replace the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for position, (key, _) in enumerate(node.value):
            if key.value in keys[:position]:
                raise yaml.MarkedYAMLError(
                    problem=f"the key {key.value!r} appears twice", problem_mark=key.start_mark
                )
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), "-+0123456789"
)
