"""A model's C file as a library, which the Arduino IDE installs from a ZIP file."""

import io
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ant_nas.common.files import write_file
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.export.c.writer import Sources
from ant_nas.model.tree import Tree


def write_library(
    trees: Sequence[Tree], preprocessing: Preprocessing, path: Path, provenance: dict[str, Any]
) -> Path:
    """Return `path`, since the header that describes the model is inside."""
    # The IDE takes no compiler flags. The linker drops the self-test from a sketch that does not call it.
    sources = Sources.of(trees, preprocessing, path, provenance, is_self_test_on=True)
    templates = {
        "library.properties": "library.properties.jinja",
        f"src/{path.stem}.c": "model.c.jinja",
        f"src/{path.stem}.h": "model.h.jinja",
        "examples/Predict/Predict.ino": "example.ino.jinja",
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, template in templates.items():
            archive.writestr(f"{sources.prefix}/{name}", sources.render(template))
    write_file(path, content.getvalue())
    return path
