"""From raw samples, C and ONNX answer as Python does. The trees are untrained, so every feature matters."""

import re
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from scipy import signal, stats

from ant_nas import InputError, Model
from ant_nas.config.nesting import nest
from ant_nas.config.study import load_study
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.signals.encoding import SignalEncoding
from ant_nas.data.signals.windowing import Windowing
from ant_nas.data.targets import Classes, Quantities
from ant_nas.export.size import Size
from ant_nas.growth.limits.caps import ByteCap, RamCap
from ant_nas.growth.plan import choose_layout
from ant_nas.model.exits import exits_of, set_threshold, tie_routers
from ant_nas.model.lowered.signals import Statistics
from ant_nas.model.lowered.spectra import octave_bands
from ant_nas.model.torch_state import seeded
from ant_nas.predictor.signature import Signature
from ant_nas.predictor.storing.serialization import Member
from ant_nas.training.refining.scales import fit_scales
from tests.support.compilers import SANITIZERS
from tests.support.services import need
from tests.support.signals import run_stream

SENSOR = Windowing(n_channels=3, window=50, hop=20, rate=50)
AUDIO = Windowing(n_channels=1, window=1_000, hop=200, rate=4_000, is_audio=True)
MEL = {"modules.root": {"name": "log_mel", "frames": 10}}
EXIT = {"max_mean_macs": 10**6}
INT8 = {"precision": "int8"}
CASES = {
    "an exit after statistics": (SENSOR, [EXIT | INT8]),
    "samples, with pauses between windows": (
        SENSOR.model_copy(update={"hop": 70}),
        [{"modules.root": "samples"}],
    ),
    "a quantity from long windows": (Windowing(n_channels=7, window=301, hop=99), [{"quantity": True}]),
    "a spectrogram": (AUDIO, [MEL | INT8]),
    "spectrograms of sensors, with pauses": (SENSOR.model_copy(update={"hop": 70}), [MEL, MEL]),
    "two front ends": (AUDIO, [MEL, {"modules.root": {"name": "statistics", "carry": False, "bands": 0}}]),
}


def recording_for(windowing, n_windows=40):
    """Noise whose loudness and colour wander, with a stretch of stillness."""
    random = np.random.default_rng(0)
    length = windowing.window + (n_windows - 1) * windowing.hop + 3
    noise = random.normal(size=(length, windowing.n_channels))
    phase = 2 * np.pi * np.arange(length)[:, None] / length
    samples = np.exp(2 * np.sin(5 * phase) - 1) * (noise + np.sin(3 * phase) * np.roll(noise, 1, axis=0))
    samples[length // 2 :][: 2 * windowing.window] = 0
    return (1_500 * samples).astype(np.int16) if windowing.is_audio else (samples + 1).astype(np.float32)


def model_for(windowing, members):
    targets = Classes(columns=("y",), labels=("a", "b", "c"))
    if members[0].get("quantity"):
        targets = Quantities(columns=("y",), center=(5.0,), scale=(2.0,))
    center, scale = (0.0, 1_500.0) if windowing.is_audio else (0.9, 1.1)
    n_channels = windowing.n_channels
    encoding = SignalEncoding(windowing=windowing, center=(center,) * n_channels, scale=(scale,) * n_channels)
    preprocessing = Preprocessing(inputs=encoding, targets=targets)
    x = preprocessing.unlabelled(preprocessing.read(recording_for(windowing))).x(torch.arange(40))
    trees = []
    for seed, given in enumerate(members):
        given = {key: value for key, value in given.items() if key != "quantity"}
        study = load_study("signals", nest(given | {"modules.transformer.width": 6}), traits={"classes"})
        layout = choose_layout(study.space.starting_settings(), Signature.of(preprocessing))
        with seeded(seed), torch.no_grad():
            tree = layout.signature.new_tree(layout.expected())
            for layer in tree.modules():
                layer.momentum = 1.0  # A batch norm takes its statistics from the next batch.
            tree.train()(x)
            tree.eval().root.set_precision(study.settings.precision)
            tie_routers(tree.root)
            if study.settings.precision == "int8":
                fit_scales(tree, x)
            if exits_of(tree.root):
                set_threshold(tree.root, tree.root.decide(x)[1].median().item() + 1e-4)
                assert 5 < tree.root.route(x)[0].sum() < 35
        trees.append(tree)
    return Model(
        [Member(tree, (1 / len(tree.leaves()),) * len(tree.leaves())) for tree in trees], preprocessing
    ), layout


def assert_alike(found, frame, model):
    """A float's last bit may round one int8 value the other way."""
    expected = frame.filter(regex="^prob_|^y$").to_numpy()
    is_int8 = model.trees[0].root.precision == "int8"
    assert np.ptp(expected, axis=0).min() > 0.02
    assert np.quantile(np.abs(found - expected), 0.7 if is_int8 else 1) < 3e-4
    assert np.abs(found - expected).max() < 0.03


@pytest.mark.parametrize("case", CASES)
def test_c_answers_as_python_does_for_windows_and_for_a_stream_within_the_planned_size(case, here):
    windowing, members = CASES[case]
    model, layout = model_for(windowing, members)
    recording = recording_for(windowing)
    model.export("model.c")
    (whole, pushed, smoothed), stream_bytes = run_stream(here, recording, *SANITIZERS)
    frame = model.predict_frame(recording)
    np.testing.assert_allclose(whole[:, 0] / (windowing.rate or 1), frame.end)
    np.testing.assert_array_equal(pushed, whole)
    assert_alike(whole[:, 2:], frame, model)
    assert_alike(smoothed[:, 2:], model.predict_frame(recording, smoothing=3), model)
    np.testing.assert_array_equal(smoothed[:, 1], smoothed[:, 2:].argmax(1))

    size = Size.of(model.trees, model._preprocessing)
    assert stream_bytes == size.workspace + size.stream
    if len(members) == 1:
        caps = (cap("cap", 1, layout.settings.precision, layout.signature) for cap in (ByteCap, RamCap))
        assert [cap.usage(model.trees[0].root, layout.top) for cap in caps] == [size.constants, size.working]


def test_a_cortex_m4_computes_each_frame_of_a_stream_once_and_never_holds_the_window(here):
    windowing = AUDIO.model_copy(update={"window": 4_000, "hop": 400})
    model, _ = model_for(windowing, [MEL | INT8])
    model.export("model.c")
    recording = recording_for(windowing, n_windows=12)
    (whole, pushed, _), stream_bytes = run_stream(here, recording, "-Os", on_chip=True)
    np.testing.assert_array_equal(pushed, whole)
    assert_alike(pushed[:, 2:], model.predict_frame(recording), model)
    assert stream_bytes < recording[: windowing.window].nbytes
    push = re.search(r"^int model_push.*?^}", (here / "model.c").read_text(), re.DOTALL | re.MULTILINE)[0]
    assert (push.count("model_frame("), push.count("model_predict_in(stream, NULL")) == (1, 1)


@pytest.mark.parametrize("case", ["an exit after statistics", "a spectrogram"])
def test_onnx_takes_windows_with_the_channels_last(case, here):
    need(find_spec("onnxruntime") and find_spec("onnxscript"), "the extra onnx")
    from tests.support.runtimes import in_onnxruntime

    windowing, members = CASES[case]
    model, _ = model_for(windowing, members)
    recording = recording_for(windowing)
    windows = np.lib.stride_tricks.sliding_window_view(recording, windowing.window, axis=0)[:: windowing.hop]
    windows = windows.swapaxes(1, 2).astype(np.float32) / (32_768 if windowing.is_audio else 1)
    model.export("model.onnx")
    assert_alike(in_onnxruntime("model.onnx", {"input": windows}), model.predict_frame(recording), model)


def test_the_statistics_are_scipys():
    x = np.random.default_rng(0).gamma(2, size=(2, 64))
    operation = Statistics(**octave_bands(64, 4), is_sharp=False)
    found = operation(torch.tensor(x, dtype=torch.float32)[None, :, None])[0].numpy()
    first = x[0]
    taper = (np.arange(64) + 1) * (64 - np.arange(64)) / 1_024
    power = (
        signal.periodogram(first, window=taper, return_onesided=False)[1][:33] * np.square(taper).sum() / 64
    )
    edges = operation.edges.numpy()
    bands = [np.interp(range(33), edges[n : n + 3], [0, 1, 0]) @ power for n in range(4)]
    skewness = stats.skew(first)
    expected = [
        first.mean(),
        first.min(),
        first.max(),
        np.log(first.var()),
        np.log(np.square(np.diff(first)).mean()),
    ]
    expected += [skewness / np.sqrt(abs(skewness) + 1), np.log(stats.kurtosis(first) + 4), *np.log(bands)]
    np.testing.assert_allclose(found[:11], expected, atol=1e-4)
    assert found[-1] == pytest.approx(np.corrcoef(x)[0, 1], abs=1e-4)


def test_a_model_refuses_signals_that_are_not_its_own():
    model, _ = model_for(SENSOR, [{}])
    with pytest.raises(InputError, match=r"windows \[N, 50, 3\]"):
        model.predict(np.zeros((4, 50, 2)))
    with pytest.raises(InputError, match="no stretch of 50 samples"):
        model.predict(np.ones((20, 3)))
    with pytest.raises(InputError, match="at least 1"):
        model.predict_frame(np.ones((60, 3)), smoothing=0.5)
