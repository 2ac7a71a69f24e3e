"""Recordings as people have them, and the windows and splits that they give."""

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch

from ant_nas import InputError
from ant_nas.data.preparation import prepare
from ant_nas.data.readers import ReadOptions, read
from ant_nas.data.readers.groups import Grouped
from ant_nas.data.settings import DataSettings, SplitSettings
from tests.support.signals import RATE, rhythms, word, write_words


def source_of(data, split=None, **given):
    settings = DataSettings(**{"kind": "signals"} | given)
    options = ReadOptions(
        columns=settings.target, kind=settings.kind, settings=settings, split=split or SplitSettings()
    )
    return read(data, options), settings


def windows_of(data, **given):
    examples = source_of(data, **given)[0].train
    return examples, examples.inputs.samples[:, 0], examples.inputs.windowing


def splits_of(data, split=None, **given):
    split = SplitSettings(**split or {})
    return prepare(*source_of(data, split, **given), split)


def log_of(n=1_000, rate=50, hertz=2, **columns):
    seconds = np.arange(n) / rate
    labels = np.where(np.arange(n) < n / 2, "a", "b")
    return pd.DataFrame(
        {"seconds": seconds, "x": 9.8 + np.sin(2 * np.pi * hertz * seconds), "label": labels} | columns
    )


@pytest.mark.parametrize("seed", range(8))
def test_no_window_spans_two_people_two_recordings_a_gap_or_two_labels(seed):
    """One channel tells which stretch each sample is from, and another what its label is."""
    random = np.random.default_rng(seed)
    pieces, person, now = [], 0, 0.0
    for stretch in range(12):
        cause = random.choice(["person", "restart", "gap", "hole"])
        person += cause == "person"
        now = {"restart": 0.0, "gap": now + random.uniform(0.2, 5)}.get(cause, now)
        n = random.integers(20, 200)
        label = (np.arange(n) > 100) ^ (stretch % 2)
        piece = pd.DataFrame({"person": person, "time": now + np.arange(n) / 50 + random.normal(0, 0.003, n)})
        piece = piece.assign(
            stretch=stretch + random.normal(0, 0.01, n), code=label + random.normal(0, 0.01, n)
        )
        piece = piece.assign(label=np.where(label, "on", "off"))
        piece.loc[: 5 if cause == "hole" else -1, "stretch"] = np.nan
        pieces.append(piece.drop(index=range(10, n - 5, 37)))
        now += n / 50
    examples, windows, windowing = windows_of(pd.concat(pieces), target="label", window=16, hop=5)
    assert windowing.channels == ("stretch", "code")
    assert windowing.rate == pytest.approx(50, rel=0.03)
    assert len(np.unique(windows[:, 0, 0].round())) >= 10
    assert np.ptp(windows[..., 0], axis=1).max() < 0.3
    labels = examples.targets.frame.label.to_numpy()
    # A label that is too short to fill a window still has at least a fifth of it.
    assert windows[labels == "on", :, 1].mean(1).min() > 0.15
    assert np.mean(windows[labels == "on", :, 1].mean(1) > 0.9) > 0.9
    assert np.mean(windows[labels == "off", :, 1].mean(1) < 0.1) > 0.9


@pytest.mark.parametrize("split", [{}, {"seed": 1}, {"time": "seconds"}])
@pytest.mark.parametrize("target", ["label", "speed"])
def test_windows_that_share_a_sample_are_never_in_different_splits_or_folds(split, target):
    frame = log_of(4_000, x=np.random.default_rng(0).permutation(4_000), speed=np.sqrt(np.arange(4_000)))
    other = {"label", "speed"} - {target}
    data, test = splits_of(frame, split, target=target, ignore=list(other), window=20, hop=4)

    def samples(rows):
        return set(rows.raw(torch.arange(len(rows))).flatten().tolist())

    parts = [samples(rows) for rows in (data.train, data.validation, test)]
    assert sum(map(len, parts)) == len(set.union(*parts)) > 3_600
    for known, scored in data.train.splitter().cross_validation(len(data.train), 3):
        assert not samples(data.train.take(known)) & samples(data.train.take(scored))
    if target == "label" and "time" not in split:
        assert [len(rows.y.unique()) for rows in (data.train, data.validation, test)] == [2, 2, 2]
        assert data.preprocessing.split.method == "blocks"


def test_a_group_bounds_windows_as_a_column_or_as_an_array_and_a_person_without_one_is_warned_of():
    frame = log_of(3_000, who=np.arange(3_000) // 250, label=np.arange(3_000) // 125 % 2)
    by_column, _ = splits_of(frame, {"group": "who"}, target="label", window=50)
    by_array, _ = splits_of(Grouped(frame.drop(columns="who"), frame.who), target="label", window=50)
    assert by_column.fingerprint() == by_array.fingerprint()
    assert not set(by_column.train.groups) & set(by_column.validation.groups)
    ungrouped, _ = splits_of(frame.rename(columns={"who": "subject"}), target="label", window=50)
    assert "--group subject" in ungrouped.preprocessing.split.warnings[0]


def test_the_many_windows_of_a_few_people_all_steer_growth():
    x, y = rhythms(12_000, window=8)
    data, _ = splits_of(Grouped((x, y), np.arange(12_000) // 600), {"test": 0, "validation": 0.2})
    assert data.selection is data.validation
    assert len(data.validation) == 2_400


CLOCKS = {
    "seconds": lambda s: s,
    "time (ms)": lambda s: (1e3 * s).round(),
    "timestamp": lambda s: 1.7e12 + 1e3 * s,
    "timeUs": lambda s: 1e6 * s,
    "when": lambda s: (pd.Timestamp("2024-05-01") + pd.to_timedelta(s, "s")).dt.strftime(
        "%Y-%m-%d %H:%M:%S.%f"
    ),
    "t_sec": np.floor,
}


@pytest.mark.parametrize("name", CLOCKS)
def test_a_clock_gives_the_rate(name):
    frame = log_of(rate=40)
    frame.insert(0, name, CLOCKS[name](frame.pop("seconds")))
    examples, windows, windowing = windows_of(frame, target="label", window="2s")
    assert (windowing.rate, windowing.window, windowing.hop, windowing.channels) == (40, 80, 40, ("x",))
    np.testing.assert_allclose(windows[3, :, 0], frame.x[120:200], rtol=1e-6)
    assert examples.places.end[0] == examples.places.start[2]


def test_recordings_at_several_rates_become_alike_without_aliasing_or_ringing():
    fast = log_of(2_000, rate=200, session=1)
    fast["x"] += np.sin(2 * np.pi * 47 * fast.seconds)  # At 50 Hz this would pass for 3 Hz.
    frame = pd.concat([log_of(500, session=0), fast, log_of(250, rate=25, session=2)])
    examples, windows, _ = windows_of(frame, target="label", window="1s", hop="1s", rate=50)
    assert examples.places.session.tolist() == [0] * 10 + [1] * 10 + [2] * 10
    inner = windows.reshape(3, -1)[:, 10:-10]
    assert np.abs(inner - inner[0]).max() < 0.06


def test_devices_that_take_turns_and_sensors_that_leave_cells_empty_are_told_apart():
    frame = pd.concat([log_of(device=0), log_of(device=1, x=-log_of().x)]).sort_values("seconds")
    frame["slow"] = frame.x.where(frame.index % 2 == 0)
    _, windows, windowing = windows_of(frame, target="label", window=50)
    assert windowing.channels == ("x", "slow")
    assert np.ptp(np.sign(windows), axis=1).max() == 0
    assert np.abs(windows[..., 0] - windows[..., 1]).max() < 0.05


def test_columns_that_would_give_the_target_or_the_row_away_are_no_channels():
    frame = log_of(n_row=np.arange(1_000), code=np.arange(1_000) // 500, note="text", volts=3.3)
    assert windows_of(frame, target="label", window=20)[2].channels == ("x",)
    assert windows_of(frame, target="label", window=20, keep="volts")[2].channels == ("x", "volts")


def test_a_short_event_labels_the_windows_that_hold_it_and_a_quantity_is_averaged():
    frame = log_of(200, label=["tap" if 52 <= n < 62 else "idle" if n < 150 else None for n in range(200)])
    labels = windows_of(frame, target="label", window=20)[0].targets.frame.label
    assert labels.fillna("").str[:1].str.cat(sep=",") == "i,i,i,i,t,t,,i,i,i,i,i,i,i,,,,,"
    examples, *_ = windows_of(log_of(100, label=np.arange(100) / 2), target="label", window=20)
    assert examples.targets.frame.label.tolist() == [4.75 + 5 * n for n in range(9)]


def test_audio_of_any_rate_depth_and_channels_gives_the_same_window(here, caplog):
    (here / "a").mkdir()
    formats = {"0.wav": (RATE, "PCM_16"), "1.wav": (RATE, "PCM_U8"), "2.wav": (44_100, "PCM_24")}
    formats |= {"3.wav": (16_000, "PCM_32"), "4.WAV": (8_000, "FLOAT"), "5.flac": (RATE, "PCM_16")}
    for n, (name, (rate, subtype)) in enumerate(formats.items()):
        times = np.arange(rate // 4) / rate
        sound = 0.5 * np.sin(4 * np.pi * times) * np.sin(2 * np.pi * 440 * times)
        stereo = np.stack([1.5 * sound, 0.5 * sound], 1)
        soundfile.write(here / "a" / name, stereo if n % 2 else sound, rate, subtype)
    (here / "a" / "broken.wav").write_text("no sound")
    soundfile.write(here / "a" / "empty.wav", np.zeros(0), RATE)
    examples, windows, windowing = windows_of(here, kind=None)
    assert (windowing.rate, windowing.window, windows.dtype) == (RATE, 1_200, np.int16)
    assert examples.inputs.files == [f"a/{name}" for name in formats]
    assert np.abs(windows - windows[0].astype(float)).max() < 0.02 * 32_768
    assert "skipping 2 broken recordings" in caplog.text


def test_a_clip_gives_one_window_around_its_sound_and_a_long_recording_many(here):
    write_words(here)
    spoken = word("up", np.random.default_rng(0))
    soundfile.write(here / "up" / "late.wav", np.pad(spoken, (2_500, 300)), RATE)
    soundfile.write(here / "up" / "long.wav", np.tile(spoken, 12), RATE)
    examples, windows, _ = windows_of(here, window="0.3s")
    files = pd.Series(examples.inputs.files)
    assert files.value_counts().head(2).tolist() == [28, 1]
    assert np.square(windows[files == "up/late.wav"] / 32_768).sum() == pytest.approx(
        np.square(spoken).sum(), 1e-3
    )


def test_the_background_stays_with_the_clips_that_it_is_made_from(here):
    data, test = splits_of(write_words(here), background=True)
    assert data.preprocessing.targets.labels == ("background", "down", "up")
    files = [{rows.names.files[n] for n in rows.index} for rows in (data.train, data.validation, test)]
    assert sum(map(len, files)) == len(set.union(*files)) == 40
    by_speaker, _ = splits_of(here, {"group": "_([a-z]+)_"}, background=True)
    assert set(by_speaker.validation.y.tolist()) == {0, 1, 2}


def test_class_folders_of_tables_a_list_of_files_and_a_flat_folder_agree(here):
    (here / "flat").mkdir()
    names = []
    for n in range(6):
        label = ("slow", "fast")[n % 2]
        (here / "classes" / label).mkdir(parents=True, exist_ok=True)
        frame = log_of(38 + n, hertz=1 + n, label=label)
        names.append(f"{label}/{n}.csv")
        frame.drop(columns="label").to_csv(here / "classes" / names[-1], index=False)
        frame.to_csv(here / "flat" / f"{label}-{n}.csv", index=False)
    names.sort()
    pd.DataFrame({"path": names, "kind": [name[:4] for name in names]}).to_csv("list.csv", index=False)
    found = [windows_of("classes", kind=None), windows_of("list.csv", kind=None, target="kind")]
    for examples, windows, windowing in [*found, windows_of("flat", target="label")]:
        assert examples.targets.frame.iloc[:, 0].tolist() == ["fast"] * 3 + ["slow"] * 3
        assert (windowing.window, windowing.rate) == (43, 50)
        np.testing.assert_array_equal(windows, found[0][1])


def test_arrays_and_wide_tables_hold_a_window_in_each_row():
    x, y = rhythms()
    dataset = torch.utils.data.TensorDataset(torch.tensor(x), torch.tensor(y))
    for data, given in [((x, y), {}), ((x.swapaxes(1, 2), y), {"window": 32}), (dataset, {})]:
        np.testing.assert_array_equal(windows_of(data, **given)[1], x.astype(np.float32))
    wide = pd.DataFrame(x[..., 0]).add_prefix("v").assign(patient=y, label=y)
    for data, given in [((x[..., 0], y), {}), (wide, {"window": 32, "target": "label"})]:
        np.testing.assert_array_equal(windows_of(data, **given)[1], x[..., :1].astype(np.float32))
    samples = windows_of((x.reshape(-1, 3), y.repeat(32)), window=32, hop=32)[1]
    np.testing.assert_array_equal(samples, x.astype(np.float32))


def test_an_array_that_looks_like_signals_is_not_taken_for_images_in_silence(caplog):
    read(rhythms(window=128), ReadOptions())
    assert "give --window 128" in caplog.text


X, Y = rhythms()
REFUSED = {
    "which axis is time": ((X.swapaxes(1, 2), Y), {}),
    "NaN or infinite": ((np.where(X > 1.5, np.nan, X), Y), {}),
    "with --window": (log_of(2_000), {"target": "label"}),
    "with --target": (log_of(), {"window": 20}),
    "Give --rate": (log_of().drop(columns="seconds"), {"target": "label", "window": "1s"}),
    "Lower --window": (log_of(), {"target": "label", "window": 9_000}),
    "at least 8 samples": (log_of(), {"target": "label", "window": 4}),
    "no column of samples": (log_of().drop(columns="x"), {"target": "label", "window": 20}),
    "too few to split": (log_of(), {"target": "label", "window": 200, "hop": 20}),
    "row 8, column 'x'": (
        log_of(x=[*np.sin(range(7)), "?!", *np.sin(range(992))]),
        {"target": "label", "window": 20},
    ),
    "classes of audio": (log_of(), {"target": "label", "window": 20, "background": True}),
}


@pytest.mark.parametrize("words", REFUSED)
def test_what_is_ambiguous_or_wrong_is_refused_with_its_remedy(words):
    data, given = REFUSED[words]
    with pytest.raises(InputError, match=words):
        splits_of(data, **given)
