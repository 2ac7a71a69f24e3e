"""Counting the instructions and the stack of an exported model, on a Cortex-M under QEMU."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

CHIPS = {
    "M4": ("mps2-an386", "-mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16"),
    "M3": ("mps2-an385", "-mcpu=cortex-m3"),
    "M0+": ("mps2-an385", "-mcpu=cortex-m0plus"),  # An M3 runs its instructions, and has RAM enough.
}
INSTRUCTIONS_A_TICK = 40
"""With `-icount shift=0` an instruction takes a nanosecond, and these boards' clock runs at 25 MHz."""

MAIN = """
#include <math.h>
#include <stdio.h>
#include "model.h"

#define SYSTICK ((volatile unsigned *)0xE000E010)
#define PAINT 0xdeadbeefu
#define N_PAINTED 4096

extern void _start(void);
static void reset(void) {
#ifdef __ARM_FP
    *(volatile unsigned *)0xE000ED88 |= 0xF << 20;
#endif
    _start();
}
__attribute__((section(".vectors"), used)) static const void *const vectors[] = {(void *)0x20400000, reset};

static const %(type)s inputs[][MODEL_N_INPUTS] = {%(inputs)s};
static float workspace[MODEL_WORKSPACE_BYTES / sizeof(float)];
static float output[MODEL_N_OUTPUTS];

int main(void) {
    volatile unsigned *top;
    __asm__ volatile("mov %%0, sp" : "=r"(top));
    SYSTICK[1] = 0xffffff;
    SYSTICK[0] = 5;
    for (unsigned n = 0; n < sizeof inputs / sizeof inputs[0]; n++) {
        for (int i = 1; i <= N_PAINTED; i++) top[-i] = PAINT;
        SYSTICK[2] = 0;
        while (!SYSTICK[2]) {}
        const unsigned start = SYSTICK[2];
        model_predict_in(workspace, inputs[n], output);
        const unsigned ticks = start - SYSTICK[2];
        int depth = N_PAINTED;
        while (top[-depth] == PAINT) depth--;
        printf("%%u %%d", ticks, 4 * depth);
        for (int k = 0; k < MODEL_N_OUTPUTS; k++) printf(" %%.8e", (double)output[k]);
        printf("\\n");
    }
    return 0;
}
"""


@dataclass(frozen=True)
class Measured:
    """Each array has an entry for each input."""

    instructions: np.ndarray
    stack: np.ndarray
    outputs: np.ndarray
    code: int


def measure(folder: Path, inputs: np.ndarray, chip: str = "M4", *flags: str) -> Measured:
    """Build the folder's model.c at -O2, unless `flags` say otherwise, and give it each of the inputs."""
    machine, options = CHIPS[chip]
    rows = ",\n".join("{" + ",".join(map(str, row.flat)) + "}" for row in inputs)
    rows = rows.replace("nan", "NAN").replace("inf", "INFINITY")
    kind = "float" if inputs.dtype.kind == "f" else f"{inputs.dtype}_t"
    (folder / "firmware.c").write_text(MAIN % {"type": kind, "inputs": rows})

    def call(*command: str) -> str:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout

    compiler = ["arm-none-eabi-gcc", "-mthumb", *options.split(), "-O2"]
    call(*compiler, *flags, "-c", "model.c")
    linking = ["--specs=rdimon.specs", "-Wl,--section-start=.vectors=0", "-lm", "-o", "firmware.elf"]
    call(*compiler, "firmware.c", "model.o", *linking)
    emulator = ["qemu-system-arm", "-machine", machine, "-nographic", "-nic", "none", "-icount", "shift=0"]
    table = np.loadtxt(call(*emulator, "-semihosting", "-kernel", "firmware.elf").splitlines(), ndmin=2)
    sections = [line.split() for line in call("arm-none-eabi-size", "-A", "model.o").splitlines()]
    code = sum(int(words[1]) for words in sections if words and words[0].startswith(".text"))
    return Measured(
        INSTRUCTIONS_A_TICK * table[:, 0].astype(int), table[:, 1].astype(int), table[:, 2:], code
    )
