"""The bundled studies and spaces of format 2, under which stored runs and NNI's spaces were written.

`format_2/` holds each bundled file that has changed since, as it was then.
"""

from dataclasses import replace
from pathlib import Path

from ant_nas.config import yaml_files
from ant_nas.config.study import StudyConfig, resolve
from ant_nas.config.study_files import Layer, for_recipe

_FOLDER = Path(__file__).with_name("format_2")


def as_bundled_before(study: StudyConfig) -> StudyConfig:
    """Resolve the user's own files and options over the bundled files of that release."""
    written = study.written
    *names, space = written.given
    layers = []
    for name, layer in zip(names, written.layers, strict=True):
        earlier = _earlier("studies", name)
        layers.append(layer if earlier is None else for_recipe(earlier, written.recipe, written.source))
    ranges = _earlier("search_spaces", space) or written.ranges
    return resolve(replace(written, layers=tuple(layers), ranges=ranges), study.facts)


def _earlier(kind: yaml_files.Kind, name: str | Layer) -> Layer | None:
    """What the user wrote stands in place of a name, and has no earlier version."""
    if not isinstance(name, str) or not (path := _FOLDER / kind / f"{name}.yaml").is_file():
        return None
    return yaml_files.read(path)
