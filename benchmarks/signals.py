"""Searches on motion, speech and heartbeats, beside forests and MiniRocket, and keywords in a long stream.

--data is a folder with hapt-train.csv.xz, hapt-test.csv.xz, heartbeats.npz and spoken-digits/.
"""

import shutil
import subprocess
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import torch
from scipy import fft, signal
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from sklearn.preprocessing import StandardScaler

import ant_nas
from ant_nas.api.options import SearchOptions
from ant_nas.config.problem import Problem
from ant_nas.data.rows import Rows
from ant_nas.data.signals.arrays import as_int16
from ant_nas.data.signals.augment import coloured_noise
from ant_nas.data.signals.background import BACKGROUND
from ant_nas.model.lowered.signals import LogMel, Relative
from ant_nas.model.lowered.spectra import mel_bands
from benchmarks.harness import absolute, command_line, kept, machine, mean_and_each, print_table, search

LIMITS = {"time": "2m", "max_bytes": "16KB", "precision": "int8"}
WORKS = ("hapt", "unseen-speakers", "heartbeats")
UNSEEN = ("theo", "lucas")

SMALL_FOREST = {"n_estimators": 20, "max_leaf_nodes": 98}
"""emlearn keeps a node in 8 bytes, so this is about 16 KB."""
N_KERNELS = 5_040
"""Half of MiniRocket's usual number, so that its ridge regression takes seconds."""

RATE = 8_000
SECONDS_A_WORD = 12
"""With the 300 test clips, the stream then lasts an hour."""
THRESHOLD = 0.8
"""A word is announced when its probability passes this, and then none is for a second."""

DRIVER = """
#include <stdio.h>
#include <stdlib.h>
#include "model.h"
int main(int n_words, char **words) {
    static %s input[MODEL_N_INPUTS];
    static model_stream stream;
    float output[MODEL_N_OUTPUTS];
    const int is_live = n_words > 1;
    model_reset(&stream);
    if (is_live) stream.smoothing = (float)atof(words[1]);
    while (fread(input, sizeof *input * (is_live ? MODEL_N_CHANNELS : MODEL_N_INPUTS), 1, stdin)) {
        const int answer = is_live ? model_push(&stream, input, output) : model_predict(input, output);
        if (answer >= 0) printf("%%d %%f\\n", answer, output[answer]);
    }
    return 0;
}
"""


def options_of(work: str, data: Path, out: Path) -> dict[str, Any]:
    hapt = {"data": data / "hapt-train.csv.xz", "test_data": data / "hapt-test.csv.xz", "target": "activity"}
    hapt |= {"window": 128, "hop": 64, "group": "subject"}
    beats = {"data": data / "heartbeats.npz", "window": 192, "group": "groups", "class_weight": "balanced"}
    return {
        "hapt": hapt,
        "unseen-speakers": {"data": out / "by-speaker", "group": "_([a-z]+)_"},
        "heartbeats": beats,
        "keywords": {"data": data / "spoken-digits", "study": "keywords"},
    }[work]


def split_by_speaker(digits: Path, folder: Path) -> None:
    for clip in [] if folder.exists() else digits.glob("*/*/*.wav"):
        own = folder / ("test" if clip.stem.split("_")[1] in UNSEEN else "train") / clip.parent.name
        own.mkdir(parents=True, exist_ok=True)
        shutil.copy(clip, own)


@cache
def problem_of(work: str, data: Path, out: Path) -> Problem:
    return SearchOptions(**options_of(work, data, out)).problem()


def raw(rows: Rows) -> np.ndarray:
    """Return [N, time, channels]."""
    return rows.raw(torch.arange(len(rows)))[:, 0].numpy()


def in_c(run: Path, samples: np.ndarray, *smoothing: float) -> np.ndarray:
    """Return each class and its probability: of whole windows or, given a smoothing, of a stream."""
    if not (run / "main").exists():
        ant_nas.load(run).export(run / "model.c")
        (run / "main.c").write_text(DRIVER % ("int16_t" if samples.dtype == np.int16 else "float"))
        subprocess.run(["gcc", "-O2", "main.c", "model.c", "-lm", "-o", "main"], cwd=run, check=True)
    command = [run / "main", *map(str, smoothing)]
    printed = subprocess.run(command, input=samples.tobytes(), capture_output=True, check=True).stdout
    return np.loadtxt(printed.splitlines())


def searched(work: str, seed: int, data: Path, out: Path) -> dict[str, Any]:
    run = out / f"{work}-{seed}"
    options = options_of(work, data, out) | LIMITS | {"seed": seed}
    result, _ = search(run, *(f"--{name.replace('_', '-')}={value}" for name, value in options.items()))
    model = ant_nas.load(run)
    windows = raw(problem_of(work, data, out).test)
    best = result["best"]
    return {
        "error": best["test"]["single"]["balanced_error" if work == "heartbeats" else "error"],
        "macs": best["macs"]["single"],
        "bytes": best["bytes"],
        "ram": best["working_bytes"],
        "root": model.trees[0].root.parts[0].spec.name,
        "n_windows": len(windows),
        "n_alike": int((in_c(run, windows)[:, 0] == model.predict_proba(windows).argmax(1)).sum()),
    }


def spectrograms(windows: np.ndarray) -> np.ndarray:
    """Return 24 log-mel bands every 20 ms, as [N, bands, frames]."""
    log_mel = LogMel(**mel_bands(256, 24, RATE), is_sharp=True, step=160)
    x = torch.from_numpy(windows / windows.std()).float().mT.unsqueeze(2)
    return torch.cat([Relative()(log_mel(each)) for each in x.split(256)])[:, :, 0].numpy()


def cepstral_features(bands: np.ndarray) -> np.ndarray:
    """Return 13 MFCCs at 7 moments of the word, without the quiet around it, and their means and spreads."""
    loud = np.flatnonzero(bands.max(0) > -0.7 * Relative.DEPTH)
    cepstra = fft.dct(bands[:, loud[0] : loud[-1] + 1], axis=0, norm="ortho")[:13]
    moments = np.linspace(0, cepstra.shape[1] - 1, 7).round().astype(int)
    return np.concatenate([cepstra[:, moments].ravel(), cepstra.mean(1), cepstra.std(1)])


def usual_features(windows: np.ndarray) -> np.ndarray:
    """MFCCs for audio. Otherwise statistics and band energies, with correlations or else the waveform."""
    if windows.dtype == np.int16:
        return np.array([cepstral_features(bands) for bands in spectrograms(windows)])
    moving = windows - windows.mean(1, keepdims=True)
    power = signal.periodogram(moving, axis=1, window="hann")[1]
    edges = np.unique(np.geomspace(1, power.shape[1] - 1, 9).astype(int))[:-1]
    parts = [windows.mean(1), windows.std(1), np.abs(np.diff(windows, axis=1)).mean(1)]
    parts += [*np.quantile(windows, [0, 0.25, 0.5, 0.75, 1], axis=1)]
    parts += [*np.log(np.add.reduceat(power, edges, axis=1) + 1e-9).swapaxes(0, 1)]
    if windows.shape[2] == 1:
        return np.concatenate([*parts, moving[:, ::2, 0]], axis=1)
    z = moving / (moving.std(1, keepdims=True) + 1e-9)
    first, second = np.triu_indices(windows.shape[2], 1)
    return np.concatenate([*parts, (z[..., first] * z[..., second]).mean(1)], axis=1)


def emlearn_bytes(forest: RandomForestClassifier, folder: Path) -> int:
    import emlearn

    emlearn.convert(forest, method="loadable", dtype="int16_t").save(
        file=str(folder / "forest.c"), name="forest"
    )
    subprocess.run(["gcc", "-Os", "-w", f"-I{emlearn.includedir}", "-c", "forest.c"], cwd=folder, check=True)
    sections = subprocess.check_output(["size", "-A", "forest.o"], cwd=folder, text=True).splitlines()
    return sum(int(line.split()[1]) for line in sections if line.startswith((".data", ".rodata")))


def peers(work: str, n_seeds: int, data: Path, out: Path) -> dict[str, Any]:
    """They learn from the training and the validation rows, as a search's model does in the end."""
    from aeon.transformations.collection.convolution_based import MiniRocket

    problem = problem_of(work, data, out)
    known = problem.data.real_rows
    windows = np.concatenate([raw(known), raw(problem.test)])
    y = np.concatenate([known.y, problem.test.y])
    n_train, n_known = len(problem.data.train), len(known)
    weights = "balanced" if work == "heartbeats" else None
    accuracy = balanced_accuracy_score if weights else accuracy_score

    def error(model: Any, x: np.ndarray, stop: int = n_known, end: int | None = None) -> float:
        return 1 - accuracy(y[stop:end], model.fit(x[:stop], y[:stop]).predict(x[stop:end]))

    features = usual_features(windows)
    # emlearn's small forests compare 16-bit integers.
    features = (features * 30_000 / np.abs(features[:n_known]).max(0)).clip(-32_768, 32_767).astype(np.int16)
    found: dict[str, Any] = {}
    for name, size in [("forest", {}), ("small forest", SMALL_FOREST)]:
        forests = [
            RandomForestClassifier(class_weight=weights, random_state=n, **size) for n in range(n_seeds)
        ]
        found[name] = [error(forest, features) for forest in forests]
    found["small bytes"] = emlearn_bytes(forests[0], out)

    series = spectrograms(windows) if windows.dtype == np.int16 else windows.swapaxes(1, 2)
    series = np.ascontiguousarray(series, np.float32)
    features = MiniRocket(N_KERNELS, random_state=0).fit(series[:n_known]).transform(series)
    features = StandardScaler().fit(features[:n_known]).transform(features)
    ridges = [RidgeClassifier(alpha, class_weight=weights) for alpha in (1e2, 1e3, 1e4, 1e5)]
    return found | {
        "MiniRocket": error(min(ridges, key=lambda each: error(each, features, n_train, n_known)), features)
    }


def stream_of(clips: list[Path], decibels: float) -> tuple[np.ndarray, list[tuple[float, float, str]]]:
    """Lay each clip into noise that is so much quieter, with a hum and a knock, which no training has."""
    random = np.random.RandomState(0)
    length = SECONDS_A_WORD * RATE
    times = np.arange(length) / RATE
    pieces, words = [], []
    for n, path in enumerate(random.permutation(clips)):
        clip = soundfile.read(path)[0]
        clip *= 0.05 / clip.std()
        hum = sum(np.sin(2 * np.pi * 50 * k * times) / k for k in range(1, 6)) * random.rand()
        piece = (coloured_noise(1, length, random)[0] + hum) * 0.05 * 10 ** (-decibels / 20)
        knock = coloured_noise(1, RATE // 4, random)[0] * np.exp(
            -times[: RATE // 4] / random.uniform(0.005, 0.05)
        )
        at = random.randint(8 * RATE, 11 * RATE)
        piece[at : at + len(knock)] += 0.1 * knock
        at = random.randint(RATE, 4 * RATE)
        piece[at : at + len(clip)] += clip
        pieces.append(as_int16(piece))
        start = n * SECONDS_A_WORD + at / RATE
        words.append((start, start + len(clip) / RATE, path.parent.name))
    return np.concatenate(pieces), words


def listened(run: Path, data: Path, decibels: float, smoothing: float) -> dict[str, float]:
    """A word is caught if it is announced within a second of its end. Any other announcement is false."""
    samples, words = stream_of(sorted((data / "spoken-digits" / "test").glob("*/*.wav")), decibels)
    model = ant_nas.load(run)
    windowing = model._preprocessing.inputs.windowing
    caught = set()
    n_false = 0
    quiet_until = 0.0
    for n, (answer, probability) in enumerate(in_c(run, samples, smoothing)):
        now, label = (windowing.window + n * windowing.hop) / RATE, str(model.labels[int(answer)])
        if label != BACKGROUND and probability > THRESHOLD and now >= quiet_until:
            quiet_until = now + 1
            word = words[min(int(now // SECONDS_A_WORD), len(words) - 1)]
            is_right = word[0] < now < word[1] + 1 and label == word[2] and word not in caught
            caught |= {word} if is_right else set()
            n_false += not is_right
    return {"missed": 1 - len(caught) / len(words), "false": n_false * 3_600 * RATE / len(samples)}


def stream_rows(data: Path, out: Path) -> Iterator[list[object]]:
    kept(out / "keywords-0.json", partial(searched, "keywords", 0, data, out))
    for decibels in (20, 10):
        cells = []
        for smoothing in (1, 2, 3):
            measure = partial(listened, out / "keywords-0", data, decibels, smoothing)
            found = kept(out / f"stream-{decibels}-{smoothing}.json", measure)
            cells.append(f"{found['missed']:.1%}, {found['false']:,.0f}")
        yield [decibels, *cells]


def search_row(work: str, runs: list[dict[str, Any]]) -> list[object]:
    means = (f"{np.mean([run[key] for run in runs]):,.0f}" for key in ("macs", "bytes", "ram"))
    alike, total = (sum(run[key] for run in runs) for key in ("n_alike", "n_windows"))
    roots = ", ".join(run["root"] for run in runs)
    return [work, mean_and_each([run["error"] for run in runs]), *means, roots, f"{alike:,} of {total:,}"]


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--data", type=absolute, required=True)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--only", nargs="+", default=[*WORKS, "peers", "stream"])
    given = parser.parse_args()
    data, out = given.data, given.out
    print(machine())
    split_by_speaker(data / "spoken-digits", out / "by-speaker")

    runs: dict[str, list[dict[str, Any]]] = {work: [] for work in WORKS if work in given.only}
    for seed in range(given.seeds):
        for work, own in runs.items():
            own.append(kept(out / f"{work}-{seed}.json", partial(searched, work, seed, data, out)))
    header = ["Work", "Error", "Mean multiply-accumulates", "Bytes", "RAM", "Front ends", "C as Python"]
    print_table(header, (search_row(*each) for each in runs.items()))
    if "peers" in given.only:
        rows = []
        for work in WORKS:
            found = kept(out / f"peers-{work}.json", partial(peers, work, given.seeds, data, out))
            forests = [f"{np.mean(found[name]):.2%}" for name in ("forest", "small forest")]
            rows.append([work, *forests, f"{found['small bytes']:,}", f"{found['MiniRocket']:.2%}"])
        print_table(["Work", "Forest", "Small forest", "Its bytes", "MiniRocket"], rows)
    if "stream" in given.only:
        smoothings = [f"Missed, and false alarms an hour, at a smoothing of {n}" for n in (1, 2, 3)]
        print_table(["Words above the noise, in dB", *smoothings], stream_rows(data, out))


if __name__ == "__main__":
    main()
