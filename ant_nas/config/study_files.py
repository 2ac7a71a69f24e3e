"""Reading a study as it is written: its files, the user's overrides and its space."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ant_nas.common.errors import InputError, suggest
from ant_nas.common.plugins import import_plugins
from ant_nas.config import yaml_files
from ant_nas.config.dimensions import EXAMPLE_SPACE
from ant_nas.config.nesting import merge
from ant_nas.config.recipes import RECIPES
from ant_nas.growth.settings import BUILT_IN_TEACHER, NO_TEACHER, OBJECT_TEACHER

Layer = dict[str, Any]


@dataclass(frozen=True)
class Study:
    """It has its conditional sections still, since it knows nothing of the data or of the machine."""

    name: str
    source: str
    """Messages call the study this."""
    recipe: str
    layers: tuple[Layer, ...]
    """Each prevails over those before it, and the last holds the user's options."""
    are_bundled: tuple[bool, ...]
    names_a_root: bool
    """Whether a file has a root under every recipe, as opposed to one that goes with `fast`."""
    ranges: Layer
    ranges_source: object
    given: tuple[str | Layer, ...]
    """The user gave these: the layers, then the space. A bundled file stands as its name."""

    def last(self, key: str) -> Any:
        return _last(self.layers, key)


def read_study(name: str, overrides: Mapping[str, Any]) -> Study:
    """Read a bundled study or a user's file, lay nested `overrides` over it, and import its plugins."""
    path = yaml_files.locate("studies", name)
    files = _lineage(path)
    own = _with_paths_from(Path(), merge({}, overrides))
    if _last([*files.values(), own], "backbone"):
        files = _with_bundled("pretrained", files)
    if _counts_terms([*files.values(), own]):
        files = _with_bundled("readable", files)
    source = f"{name} with the options given" if overrides else name
    recipe = _recipe([*files.values(), own], source)
    layers = [for_recipe(layer, recipe, source) for layer in [*files.values(), own]]
    import_plugins(plugin for layer in layers for plugin in _as_list(layer.get("plugins")))

    space = _last(layers, "space")
    space_file = Path(space) if isinstance(space, str) else None
    ranges = yaml_files.read(space_file) if space_file else dict(space or {})
    bundled = [
        file.stem if file and yaml_files.is_bundled(file) else None for file in [*files, None, space_file]
    ]
    return Study(
        name=path.stem,
        source=source,
        recipe=recipe,
        layers=tuple(layers),
        are_bundled=tuple(map(bool, bundled[:-1])),
        names_a_root=any("root" in (layer.get("modules") or {}) for layer in files.values()),
        ranges=ranges,
        ranges_source=space_file or f"{name}: space",
        given=tuple(stem or layer for stem, layer in zip(bundled, [*layers, ranges], strict=True)),
    )


def _last(layers: Sequence[Layer], key: str) -> Any:
    return next((layer[key] for layer in reversed(layers) if key in layer), None)


def _counts_terms(layers: Sequence[Layer]) -> bool:
    is_searched = "terms" in (_last(layers, "frontier"), _last(layers, "second_objective"))
    return is_searched or bool(_last(layers, "max_terms"))


def _with_bundled(name: str, files: dict[Path, Layer]) -> dict[Path, Layer]:
    """The settings for an option go over those of the bundled studies, and under the user's own."""
    bundled = {file: layer for file, layer in files.items() if yaml_files.is_bundled(file)}
    return bundled | _lineage(yaml_files.locate("studies", name)) | files


def _lineage(path: Path, descendants: tuple[Path, ...] = ()) -> dict[Path, Layer]:
    """A file's content after that of the files it extends."""
    if path.resolve() in descendants:
        raise InputError(f"{path}: extends: the files extend each other in a circle.")
    content = _with_paths_from(path.parent, yaml_files.read(path))
    if content.get("extends") is None:
        return {path: content}
    parent = yaml_files.locate("studies", str(content["extends"]), path.parent)
    return _lineage(parent, (*descendants, path.resolve())) | {path: content}


def _with_paths_from(folder: Path, layer: Layer) -> Layer:
    """The paths in a file are relative to that file."""
    data = layer.get("data")
    for key in ("path", "val_path", "test_path"):
        if isinstance(data, dict) and isinstance(data.get(key), str):
            data[key] = str(folder / Path(data[key]).expanduser())
    if isinstance(layer.get("grow_from"), str):  # absolute, for workers that start in another folder
        layer["grow_from"] = str((folder / Path(layer["grow_from"]).expanduser()).absolute())
    if isinstance(layer.get("backbone_weights"), str):
        layer["backbone_weights"] = str((folder / Path(layer["backbone_weights"]).expanduser()).absolute())
    if isinstance(backbone := layer.get("backbone"), str) and backbone:
        local = folder / Path(backbone).expanduser()
        layer["backbone"] = str(local.absolute()) if local.is_dir() else backbone
    if layer.get("teacher", NO_TEACHER) is None:
        layer["teacher"] = NO_TEACHER
    if isinstance(teacher := layer.get("teacher"), str) and teacher not in (
        NO_TEACHER,
        BUILT_IN_TEACHER,
        OBJECT_TEACHER,
        "",
    ):
        layer["teacher"] = str((folder / Path(teacher).expanduser()).absolute())
    if not isinstance(layer.get("space"), str | dict | None):
        raise InputError(
            f"space: got {layer['space']!r}. Give a bundled space's name, a .yaml file, or the space itself, "
            f"such as {EXAMPLE_SPACE}."
        )
    if isinstance(layer.get("space"), str):
        layer["space"] = str(yaml_files.locate("search_spaces", layer["space"], folder))
    if "plugins" in layer:
        layer["plugins"] = [str(folder / p) if p.endswith(".py") else p for p in _as_list(layer["plugins"])]
    return layer


def _as_list(value: Any) -> list[str]:
    if isinstance(value, list | tuple):
        return [str(item) for item in value]
    return [] if value is None else [str(value)]


def _recipe(layers: list[Layer], source: str) -> str:
    recipe = str(next((layer["recipe"] for layer in reversed(layers) if "recipe" in layer), "fast"))
    if recipe not in RECIPES:
        raise InputError(f"{source}: recipe: there is no recipe {recipe!r}. {suggest(recipe, RECIPES)}")
    return recipe


def for_recipe(layer: Layer, recipe: str, source: str) -> Layer:
    """The layer with its settings for this recipe laid over the rest."""
    sections = layer.get("recipes") or {}
    if not isinstance(sections, dict) or not all(isinstance(section, dict) for section in sections.values()):
        raise InputError(f"{source}: recipes: expected settings under each recipe's name, got {sections!r}.")
    for name in sections:
        if name not in RECIPES:
            raise InputError(f"{source}: recipes.{name}: there is no such recipe. {suggest(name, RECIPES)}")
    return merge({key: value for key, value in layer.items() if key != "recipes"}, sections.get(recipe, {}))
