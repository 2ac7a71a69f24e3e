"""Compiling an exported model with a small driver, and running it on this machine or on a Cortex-M4."""

import re
import shutil
import subprocess
from functools import cache

import numpy as np

from tests.support.services import need

WARNINGS = [
    "-Wall",
    "-Wextra",
    "-Wpedantic",
    "-Wconversion",
    "-Wshadow",
    "-Wdouble-promotion",
    "-Wcast-qual",
    "-Werror",
]
SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
CORTEX_M4 = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]
CORTEX_A15 = ["-march=armv7-a+simd", "-marm", "-mfloat-abi=hard", "-mno-unaligned-access"]

DRIVER = """
#include <math.h>
#include <stdio.h>
#include "model.h"
#define model_predict %s
int main(void) {
    const %s rows[][MODEL_N_INPUTS] = {%s};
    for (unsigned n = 0; n < sizeof rows / sizeof rows[0]; n++) {
        float output[MODEL_N_OUTPUTS];
        printf("%%d %%d", model_predict(rows[n], NULL), model_predict(rows[n], output));
        for (int k = 0; k < MODEL_N_OUTPUTS; k++) printf(" %%.8e", (double)output[k]);
        printf("\\n");
    }
    return 0;
}
"""
RESET = """
extern void _start(void);
static void reset(void) {
    *(volatile unsigned *)0xE000ED88 |= 0xF << 20; /* switch the FPU on */
    _start();
}
__attribute__((section(".vectors"), used)) static const void *const vectors[] = {(void *)0x20400000, reset};
"""
NEON_RESET = """
__attribute__((naked)) void reset(void) { /* switch NEON on */
    __asm__("mov r0, #0xF00000; mcr p15, 0, r0, c1, c0, 2; isb; mov r0, #0x40000000; vmsr fpexc, r0");
    __asm__("ldr r0, =_start; bx r0");
}
"""


def call(folder, program, *arguments):
    command = [need(shutil.which(program), program), *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr.decode()[:3000]
    return done.stdout.decode()


def literal(text):
    return '"' + "".join(f"\\{byte:03o}" for byte in text.encode()) + '"'


def write_driver(folder, rows, *, exact=False):
    """`rows` are images, or a table's cells, of which text goes through `model_category`."""

    def cell(column, value):
        if isinstance(value, str):
            return f"model_category({column}, {literal(value)})"
        return str(value).replace("nan", "NAN").replace("inf", "INFINITY")

    are_images = isinstance(rows, np.ndarray) and rows.ndim == 4
    rows = rows.reshape(len(rows), -1) if are_images else rows
    text = ",\n".join("{" + ",".join(cell(*each) for each in enumerate(row)) + "}" for row in rows)
    function = "model_predict_exact" if exact else "model_predict"
    (folder / "main.c").write_text(
        DRIVER % (function, "uint8_t" if are_images and not exact else "float", text)
    )


def answers(text):
    """The classes and the outputs that the driver printed."""
    table = np.loadtxt(text.splitlines(), ndmin=2)
    assert (table[:, 0] == table[:, 1]).all(), "the class depends on whether outputs are asked for"
    return table[:, 0].astype(int), table[:, 2:]


@cache
def recent_clang():
    """From version 19 on, -ffast-math folds tests of a float's bits, which older ones would not show."""
    for program in filter(shutil.which, ["clang-19", "clang"]):
        if int(call(".", program, "-dumpversion").partition(".")[0]) >= 19:
            return program
    return need(None, "clang 19 or newer")


def run_here(folder, rows, *flags, compiler="gcc", exact=False):
    """The driver is not optimised, which for its long table of calls would take most of the time."""
    write_driver(folder, rows, exact=exact)
    call(folder, compiler, "-std=c99", *WARNINGS, *flags, "-c", "model.c")
    call(folder, compiler, *flags, "-O0", "main.c", "model.o", "-lm", "-o", "main")
    return answers(call(folder, folder / "main"))


def run_on_cortex_m4(folder, rows):
    write_driver(folder, rows)
    (folder / "reset.c").write_text(RESET)
    call(folder, "arm-none-eabi-gcc", *CORTEX_M4, "-std=c99", "-Os", *WARNINGS, "-c", "model.c")
    linking = ["--specs=rdimon.specs", "-Wl,--section-start=.vectors=0", "-lm", "-o", "main.elf"]
    call(folder, "arm-none-eabi-gcc", *CORTEX_M4, "main.c", "reset.c", "model.o", *linking)
    machine = ["-machine", "mps2-an386", "-nographic", "-nic", "none", "-semihosting", "-kernel", "main.elf"]
    return answers(call(folder, "qemu-system-arm", *machine))


def run_with_neon(folder, rows):
    write_driver(folder, rows)
    (folder / "reset.c").write_text(NEON_RESET)
    call(folder, "arm-none-eabi-gcc", *CORTEX_A15, "-std=c99", "-O2", *WARNINGS, "-c", "model.c")
    assert "vpadal" in call(folder, "arm-none-eabi-objdump", "-d", "model.o")
    linking = ["--specs=rdimon.specs", "-Wl,-Ttext-segment=0x40100000,-e,reset", "-lm", "-o", "main.elf"]
    call(folder, "arm-none-eabi-gcc", *CORTEX_A15, "main.c", "reset.c", "model.o", *linking)
    machine = ["-machine", "virt", "-cpu", "cortex-a15", "-nographic", "-nic", "none", "-semihosting"]
    return answers(call(folder, "qemu-system-arm", *machine, "-kernel", "main.elf"))


def section_bytes(folder, *prefixes):
    sections = re.findall(r"^(\S+) +(\d+)", call(folder, "size", "-A", "model.o"), re.MULTILINE)
    return sum(int(size) for name, size in sections if name.startswith(prefixes))
