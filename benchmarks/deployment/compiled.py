"""Timing a C function on one row after another, from C."""

import ctypes
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np

NATIVE = ("-O3", "-march=native")

_LOOP = """
#include <stddef.h>
#include <stdint.h>
%s
void each_row(const %s *rows, int n_rows, int width, int *classes) {
    for (int n = 0; n < n_rows; n++) classes[n] = classify(rows + (size_t)n * width);
}
"""


class Compiled:
    """`glue` defines `classify(row)`. The model is in `sources`, so the compiler cannot merge rows."""

    def __init__(
        self, library: Path, glue: str, sources: Sequence[Path], flags: Sequence[str], cell: str = "float"
    ):
        loop = library.with_suffix(".loop.c")
        loop.write_text(_LOOP % (glue, cell))
        subprocess.run(["gcc", "-shared", "-fPIC", *flags, loop, *sources, "-lm", "-o", library], check=True)
        self._each_row = ctypes.CDLL(str(library)).each_row

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        classes = np.empty(len(rows), np.int32)
        self._each_row(
            rows.ctypes.data_as(ctypes.c_void_p),
            len(rows),
            rows[0].size,
            classes.ctypes.data_as(ctypes.c_void_p),
        )
        return classes


def compiled_export(source: Path, flags: Sequence[str], cell: str = "float") -> Compiled:
    """An export of ant-nas, which is asked for the probabilities too."""
    name = source.stem
    glue = f"""
    #include "{name}.h"
    static int classify(const {cell} *row) {{
        float output[{name.upper()}_N_OUTPUTS];
        return {name}_predict(row, output);
    }}"""
    return Compiled(source.with_name(f"{name}{flags[0]}.so"), glue, [source], flags, cell)
