"""Study files: a recipe's defaults, under the files' settings, under the user's overrides."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ant_nas.common.durations import parse_duration
from ant_nas.common.errors import InputError, suggest
from ant_nas.common.plugins import import_plugins
from ant_nas.common.schema import Schema, one_of
from ant_nas.config import yaml_files
from ant_nas.config.dimensions import EXAMPLE_SPACE
from ant_nas.config.nesting import flatten, merge, with_sections
from ant_nas.config.recipes import RECIPES
from ant_nas.config.space import Space
from ant_nas.data.dataset import Dataset
from ant_nas.data.kinds import KINDS
from ant_nas.data.settings import DataSettings, Names, SplitSettings
from ant_nas.growth.actions import ACTIONS
from ant_nas.growth.limits import CAPS
from ant_nas.growth.plan import Plan
from ant_nas.growth.settings import NO_TEACHER, OBJECT_TEACHER, OWN_TEACHER, TreeSettings
from ant_nas.model.costs import MEASURES

TRAITS = ("classes", "symmetric", "small_images", "large_images")
"""The sections of a study that apply to some images only."""


class EnsembleSettings(Schema):
    size: int = Field(1, ge=1)
    of: Literal["trials", "seeds"] = "trials"


class StudySettings(TreeSettings):
    description: str = ""
    extends: str | None = None
    plugins: Names = ()
    recipe: str = "fast"
    recipes: dict[str, dict[str, Any]] = Field(default_factory=dict)
    space: str | dict[str, Any] | None = None
    data: DataSettings = DataSettings()
    split: SplitSettings = SplitSettings()
    time: Annotated[float, BeforeValidator(parse_duration)] | None = None
    trials: int | None = Field(None, ge=1)
    seed: int = 0
    second_objective: Annotated[str, AfterValidator(one_of(MEASURES))] | None = None
    ensemble: EnsembleSettings = EnsembleSettings()

    @model_validator(mode="after")
    def _names_are_registered(self) -> Self:
        """The registries import the settings, which therefore cannot check these themselves."""
        for action in self.growth.actions:
            if action not in ACTIONS:
                raise ValueError(f"growth.actions: {action!r} is not allowed. {suggest(action, ACTIONS)}")
        if self.data.kind and self.data.kind not in KINDS:
            raise ValueError(
                f"data.kind: {self.data.kind!r} is not allowed. {suggest(self.data.kind, KINDS)}"
            )
        return self

    @model_validator(mode="after")
    def _one_tree_has_the_bytes(self) -> Self:
        if self.max_bytes and self.ensemble.size > 1:
            raise ValueError("max_bytes is spent on one tree, so it cannot go with an ensemble.")
        return self


@dataclass(frozen=True)
class StudyConfig:
    name: str
    settings: StudySettings
    space: Space
    given: tuple[str | dict[str, Any], ...]
    """What the user gave: the layers of settings, then the space. A bundled file stands as its name."""

    @property
    def given_keys(self) -> set[str]:
        """The dotted keys that the user's own files and options set."""
        return {key for layer in self.given[:-1] if not isinstance(layer, str) for key in flatten(layer)}

    @property
    def is_generic(self) -> bool:
        return any(self.name == kind.study for kind in KINDS.values())

    def plan(self, data: Dataset, params: Mapping[str, Any] | None = None) -> Plan:
        """Return what a tree with these parameters runs with, or else the study's own configuration."""
        return Plan.of(self.space.configure(self.space.start() if params is None else params), data)


def load_study(
    name: str, overrides: Mapping[str, Any], *, on_gpu: bool = False, traits: Collection[str] = ()
) -> StudyConfig:
    """Read a bundled study or a user's file, and apply nested `overrides` and the sections for `traits`."""
    path = yaml_files.locate("studies", name)
    files = _lineage(path)
    own = _with_paths_from(Path(), merge({}, overrides))
    if _last(layers := [*files.values(), own], "backbone"):
        files = _with_pretrained(files)
        layers = [*files.values(), own]
    source = f"{name} with the options given" if overrides else name
    recipe = _recipe(layers, source)
    written = [_for_recipe(layer, recipe, source) for layer in layers]
    conditions = {
        **{trait: trait in traits for trait in TRAITS},
        "on_gpu": on_gpu,
        "capped": any(_last(written, key) for key in CAPS),
        "with_exits": bool(_last(written, "max_mean_macs")) and "classes" in traits,
    }
    is_taught = _last(written, "teacher") not in (None, NO_TEACHER)
    layers = [with_sections(layer, conditions | {"taught": is_taught}, source) for layer in written]
    content = RECIPES[recipe]
    for layer in layers:
        content = merge(content, layer)
        if layer.get("trials") and "time" not in layer:
            content["time"] = None
        if "space" in layer:
            content["space"] = layer["space"]
    users = [layer for file, layer in zip([*files, None], layers, strict=True) if not _is_bundled(file)]
    content = merge(content, _room_for_own_modules(files, users))
    import_plugins(plugin for layer in layers for plugin in _as_list(layer.get("plugins")))
    settings = StudySettings.parse(content, source)
    space_file = Path(settings.space) if isinstance(settings.space, str) else None
    ranges = yaml_files.read(space_file) if space_file else dict(content.get("space") or {})
    origin = space_file or f"{name}: space"
    space = Space.parse(with_sections(ranges, conditions, origin), settings, _fixed_keys(layers), origin)
    given = tuple(
        file.stem if file and _is_bundled(file) else layer
        for file, layer in zip([*files, None, space_file], [*written, ranges], strict=True)
    )
    return StudyConfig(path.stem, settings, space, given)


def _is_bundled(file: Path | None) -> bool:
    return file is not None and yaml_files.is_bundled(file)


def _room_for_own_modules(files: dict[Path, dict[str, Any]], users: list[dict[str, Any]]) -> dict[str, Any]:
    """The image studies' `fast` root is several convolutions, which would crowd out a user's own modules."""
    own = flatten(reduce(merge, users, {}))
    has_own_root = any(key.startswith("modules.root") for key in own)
    has_own_transformer = (
        "modules.transformer" in own or own.get("modules.transformer.name", "conv") != "conv"
    )
    if own.get("backbone") or not (has_own_root or has_own_transformer):
        return {}
    changes: dict[str, Any] = {"growth": {"root_transformers": own.get("growth.root_transformers", 1)}}
    has_root_in_any_recipe = any("root" in (layer.get("modules") or {}) for layer in files.values())
    return changes if has_own_root or has_root_in_any_recipe else changes | {"modules": {"root": None}}


def _last(layers: list[dict[str, Any]], key: str) -> Any:
    return next((layer[key] for layer in reversed(layers) if key in layer), None)


def _with_pretrained(files: dict[Path, dict[str, Any]]) -> dict[Path, dict[str, Any]]:
    """The settings for a backbone go over those of the bundled studies, and under the user's own."""
    bundled = {file: layer for file, layer in files.items() if yaml_files.is_bundled(file)}
    return bundled | _lineage(yaml_files.locate("studies", "pretrained")) | files


def _lineage(path: Path, descendants: tuple[Path, ...] = ()) -> dict[Path, dict[str, Any]]:
    """A file's content after that of the files it extends."""
    if path.resolve() in descendants:
        raise InputError(f"{path}: extends: the files extend each other in a circle.")
    content = _with_paths_from(path.parent, yaml_files.read(path))
    if content.get("extends") is None:
        return {path: content}
    parent = yaml_files.locate("studies", str(content["extends"]), path.parent)
    return _lineage(parent, (*descendants, path.resolve())) | {path: content}


def _with_paths_from(folder: Path, layer: dict[str, Any]) -> dict[str, Any]:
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
        OWN_TEACHER,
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


def _recipe(layers: list[dict[str, Any]], source: str) -> str:
    recipe = str(next((layer["recipe"] for layer in reversed(layers) if "recipe" in layer), "fast"))
    if recipe not in RECIPES:
        raise InputError(f"{source}: recipe: there is no recipe {recipe!r}. {suggest(recipe, RECIPES)}")
    return recipe


def _for_recipe(layer: dict[str, Any], recipe: str, source: str) -> dict[str, Any]:
    """The layer with its settings for this recipe laid over the rest."""
    sections = layer.get("recipes") or {}
    if not isinstance(sections, dict) or not all(isinstance(section, dict) for section in sections.values()):
        raise InputError(f"{source}: recipes: expected settings under each recipe's name, got {sections!r}.")
    for name in sections:
        if name not in RECIPES:
            raise InputError(f"{source}: recipes.{name}: there is no such recipe. {suggest(name, RECIPES)}")
    return merge({key: value for key, value in layer.items() if key != "recipes"}, sections.get(recipe, {}))


def _fixed_keys(layers: list[dict[str, Any]]) -> set[str]:
    """What is overridden, or set in a file that inherits its space, is held fixed."""
    chosen_in = max((n for n, layer in enumerate(layers) if "space" in layer), default=0)
    later = layers[min(chosen_in + 1, len(layers) - 1) :]
    return {key for layer in later for key in flatten(layer)}
