"""Small recordings, and a C program that feeds them to a model both ways."""

import numpy as np
import soundfile

from tests.support.compilers import CORTEX_M4, RESET, WARNINGS, call

RATE = 4_000
WORDS = ("down", "up")
BRIEF = {"growth.min_steps": 5, "growth.epochs": 0, "refinement.min_steps": 30, "refinement.epochs": 0}
BRIEF |= {"refinement.final_factor": 0, "refinement.refit_steps": 3, "training.batch_size": 16}
BRIEF |= {"growth.max_leaves": 1, "modules.transformer.width": 8}

DRIVER = """
#include <stdio.h>
#include "model.h"
static const %(type)s samples[] = {%(samples)s};
static model_stream stream;
static void print(int way, int end, int answer, const float *output) {
    printf("%%d %%d %%d", way, end, answer);
    for (int k = 0; k < MODEL_N_OUTPUTS; k++) printf(" %%.8e", (double)output[k]);
    printf("\\n");
}
int main(void) {
    const int length = sizeof samples / sizeof *samples / MODEL_N_CHANNELS;
    float output[MODEL_N_OUTPUTS];
    if (model_self_test()) return 1;
    for (int end = MODEL_WINDOW; end <= length; end += MODEL_HOP) {
        print(0, end, model_predict(samples + (end - MODEL_WINDOW) * MODEL_N_CHANNELS, output), output);
    }
    for (int way = 1; way <= 2; way++) {
        model_reset(&stream);
        if (way == 2) stream.smoothing = 3;
        for (int t = 0; t < length; t++) {
            const int answer = model_push(&stream, samples + t * MODEL_N_CHANNELS, output);
            if (answer >= 0) print(way, t + 1, answer, output);
        }
    }
    print(3, (int)sizeof stream, 0, output);
    return 0;
}
"""


def word(name, random, rate=RATE, seconds=0.25):
    """A whistle that glides down or up."""
    pitch = np.linspace(300, 900, round(seconds * rate))[:: 1 if name == "up" else -1] * random.uniform(
        0.9, 1.1
    )
    return random.uniform(0.1, 0.5) * np.hanning(len(pitch)) * np.sin(2 * np.pi * pitch.cumsum() / rate)


def write_words(folder, n=20, seed=0):
    """Class folders of clips, named as in up_ann_3.wav."""
    random = np.random.default_rng(seed)
    for name in WORDS:
        (folder / name).mkdir(parents=True)
        for take in range(n):
            speaker = ("ann", "bo", "cy", "di", "ed")[take % 5]
            clip = word(name, random, seconds=random.uniform(0.2, 0.3))
            soundfile.write(folder / name / f"{name}_{speaker}_{take}.wav", clip, RATE)
    return folder


def rhythms(n=120, window=32, seed=0):
    """Windows [n, window, 3] that swing slowly or quickly, and which of the two."""
    random = np.random.default_rng(seed)
    y = np.arange(n) % 2
    angles = np.arange(window) * (0.4 + y[:, None]) + random.uniform(0, 7, (n, 1))
    return np.sin(angles)[..., None] + random.normal(0, 0.3, (n, window, 3)), y


def signal_options(folder):
    x, y = rhythms()
    np.savez(folder / "rhythms.npz", x=x, y=y)
    return {"data": "rhythms.npz", "window": "0.64s", "hop": 8, "rate": 50, "set": BRIEF}


def assert_signal_options_held(model):
    frame = model.predict_frame(rhythms(1, window=200)[0][0])
    assert frame[["start", "end"]].head(2).to_numpy().tolist() == [[0, 0.64], [0.16, 0.8]]
    x, y = rhythms(seed=1)
    assert (model.predict(x) == y).mean() > 0.9


def run_stream(folder, recording, *flags, on_chip=False):
    """Return rows of (end, class, outputs) for windows, a stream and a smoothed one, and a stream's size."""
    kind = "int16_t" if recording.dtype == np.int16 else "float"
    (folder / "main.c").write_text(DRIVER % {"type": kind, "samples": ",".join(map(str, recording.flat))})
    compiler, flags = ("arm-none-eabi-gcc", [*CORTEX_M4, *flags]) if on_chip else ("gcc", flags)
    call(folder, compiler, "-std=c99", "-DMODEL_SELF_TEST", *WARNINGS, *flags, "-c", "model.c")
    if on_chip:
        (folder / "reset.c").write_text(RESET)
        linking = ["--specs=rdimon.specs", "-Wl,--section-start=.vectors=0", "-lm", "-o", "main.elf"]
        call(folder, compiler, *flags, "main.c", "reset.c", "model.o", *linking)
        machine = ["-machine", "mps2-an386", "-nographic", "-nic", "none", "-semihosting"]
        text = call(folder, "qemu-system-arm", *machine, "-kernel", "main.elf")
    else:
        call(folder, compiler, *flags, "main.c", "model.o", "-lm", "-o", "main")
        text = call(folder, folder / "main")
    table = np.loadtxt(text.splitlines())
    return [table[table[:, 0] == way, 1:] for way in range(3)], int(table[-1, 1])
