"""Filling the C templates. A user's text reaches them only as escaped string literals or escaped JSON."""

import json
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import jinja2
import numpy as np

from ant_nas.common.errors import InputError
from ant_nas.common.files import refuse_to_replace, write_file
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.export.c import constants
from ant_nas.export.c.inputs import ways_in
from ant_nas.export.c.program import CProgram
from ant_nas.export.c.self_test import SelfTest
from ant_nas.export.c.workspace import place
from ant_nas.export.contract import Entry
from ant_nas.export.size import Size
from ant_nas.model import quantisation
from ant_nas.model.lowered.fixed_point import FINEST
from ant_nas.model.lowered.program import Program
from ant_nas.model.tree import Tree

log = logging.getLogger(__name__)

_SIGNATURE = "/* Written by ant-nas. Export the model again rather than editing this file. */"
_STANDARD_HEADERS = ("math.h", "stdint.h", "string.h")
_SYSTEM_HEADERS = ("arduino.h", "features.h", "stddef.h")
"""Released programs may export under these names, which work unless their folder is on the include path."""
_VALUES_A_LINE = {"f": 6, "i": 20, "u": 16}


def write_c(
    trees: Sequence[Tree], preprocessing: Preprocessing, path: Path, provenance: dict[str, Any]
) -> Path:
    """Write the C file, and beside it the header. Return the header."""
    header = path.with_suffix(".h")
    refuse_to_replace(header, "export under another name", is_own=_is_own_header)
    sources = Sources.of(trees, preprocessing, path, provenance)
    texts = {path: sources.render("model.c.jinja"), header: sources.render("model.h.jinja")}
    for file, text in texts.items():
        write_file(file, text)
    return header


@dataclass(frozen=True)
class Sources:
    """All that the templates know of one model."""

    prefix: str
    context: dict[str, Any]

    @classmethod
    def of(
        cls,
        trees: Sequence[Tree],
        preprocessing: Preprocessing,
        path: Path,
        provenance: dict[str, Any],
        *,
        is_self_test_on: bool = False,
    ) -> Self:
        _check_name(path)
        c_program = CProgram.of(trees, preprocessing)
        program = c_program.after_stream
        stream = c_program.stream
        if program.kernels[-1].steps.stop > (limit := np.iinfo(constants.STEP).max):
            raise InputError(f"A C file holds at most {limit:,} routers, transformers and solvers.")
        prefix = re.sub(r"[\W_]+", "_", path.stem).rstrip("_")
        context = {
            "signature": _SIGNATURE,
            "header": path.with_suffix(".h").name,
            "constants": f"{prefix}_constants",
            "program": program,
            "layers": c_program.layers,
            "arrays": (stream.arrays if stream else {})
            | _arrays(trees, program, preprocessing)
            | constants.shared_arrays(c_program.layers),
            "names": constants.names(preprocessing),
            "workspace": c_program.workspace,
            "size": Size.of_program(c_program),
            "classifies": preprocessing.targets.task == "classification",
            "n_outputs": c_program.n_outputs,
            "compressed": trees[0].likelihood if preprocessing.is_compressed else None,
            "front_end": c_program.front_end,
            "stream": stream,
            "has_front_end": c_program.has_front_end,
            "levels": _Levels.of(program),
            "input": c_program.input,
            "provenance": provenance,
            "ways": ways_in(preprocessing),
            "self_test": SelfTest.of(trees, preprocessing),
            "is_self_test_on": is_self_test_on,
            **c_program.input.context,
        }
        return cls(prefix, context)

    def render(self, template: str) -> str:
        return _templates().get_template(template).render(self.context, prefix=self.prefix)


class _Levels(NamedTuple):
    """The trees that take pixels as int8, and for every tree the steps to a unit."""

    trees: list[int]
    gains: list[float]

    @classmethod
    def of(cls, program: Program) -> Self | None:
        exponents = program.input_exponents
        trees = [n for n, exponent in enumerate(exponents) if exponent is not None]
        return cls(trees, [2.0 ** -(exponent or 0) for exponent in exponents]) if trees else None


def _check_name(path: Path) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_. -]*", path.stem):
        raise InputError(
            f"{path}: the file's name starts every name in C. Begin it with a letter, and use only ASCII "
            "letters, digits, _ and -."
        )
    if (header := path.with_suffix(".h").name).lower() in _STANDARD_HEADERS:
        raise InputError(f"{header} would hide C's own header of that name. Export under another name.")
    if header.lower() in _SYSTEM_HEADERS:
        log.warning(
            "%s hides the system's header of that name wherever its folder is on the include path, as an "
            "Arduino library's is. If it does not compile, export under another name.",
            header,
        )


def _is_own_header(path: Path) -> bool:
    return path.read_bytes().startswith(_SIGNATURE.encode())


def _arrays(trees: Sequence[Tree], program: Program, preprocessing: Preprocessing) -> constants.Arrays:
    """Whole words come first and then the widest types, so that the struct has no gaps and weights align."""
    arrays = constants.preprocessing_arrays(preprocessing) | constants.tree_arrays(
        program.roots, program.spreads
    )
    arrays |= constants.answer_arrays(trees)
    if _Levels.of(program):
        arrays["levels"] = constants.pixel_levels(preprocessing, [n or 0 for n in program.input_exponents])
    for n, kernel in enumerate(program.kernels):
        arrays |= {
            f"{kernel.role}{n}_{name}": array for name, array in constants.kernel_arrays(kernel).items()
        }
    return dict(sorted(arrays.items(), key=lambda item: (item[1].nbytes % 4 > 0, -item[1].itemsize)))


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ant_nas.export.c"),
        extensions=["jinja2.ext.do"],
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "c_type": _type,
        "c_values": _values,
        "c_float": _float,
        "c_string": _string,
        "c_entry": _entry,
        "c_json": _json,
    }
    environment.globals |= {
        "place": place,
        "layer_arrays": constants.layer_arrays,
        "shifts_of": constants.shifts_of,
        "tabulated": constants.tabulated,
        "FINEST": FINEST,
        "quantisation": quantisation,
    }
    return environment


def _type(array: np.ndarray) -> str:
    return "float" if array.dtype == np.float32 else f"{array.dtype}_t"


def _float(value: float) -> str:
    return f"{np.float32(value)!s}f"


def _values(array: np.ndarray) -> str:
    words = (
        [_float(value) for value in array.flat] if array.dtype == np.float32 else list(map(str, array.flat))
    )
    step = _VALUES_A_LINE[array.dtype.kind]
    return ",\n".join(", ".join(words[start : start + step]) for start in range(0, len(words), step))


def _entry(entry: Entry) -> str:
    return _json(entry.as_json())


def _json(value: Any) -> str:
    """Return one line of ASCII JSON that can neither end a comment nor form a trigraph."""
    return json.dumps(value).replace("*", r"\u002a").replace("??", r"\u003f\u003f")


def _string(text: str) -> str:
    """Its UTF-8 bytes, in octal unless they mean nothing to the preprocessor or the compiler."""
    escaped = re.sub(rb"[^\w .,:;=+<>()\[\]%&#@!'-]", lambda match: b"\\%03o" % ord(match[0]), text.encode())
    return f'"{escaped.decode()}"'
