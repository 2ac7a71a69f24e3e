"""Each change to a window leaves alone what it should."""

import numpy as np
import pytest
import torch

from ant_nas.data.settings import AugmentSettings
from ant_nas.data.signals.encoding import SignalEncoding
from ant_nas.data.signals.windowing import Windowing
from ant_nas.model.torch_state import seeded


def changed(samples, changes, **windowing):
    """Return 64 changed copies of [time, channels], in its own units."""
    length, n_channels = samples.shape
    center, scale = np.linspace(0, 1, n_channels), np.linspace(1, 3, n_channels)
    windowing = Windowing(n_channels=n_channels, window=length, hop=1, **windowing)
    encoding = SignalEncoding(windowing=windowing, center=tuple(center), scale=tuple(scale))
    x = encoding.front_end()(torch.tensor(samples.T, dtype=torch.float32)[None, :, None].repeat(64, 1, 1, 1))
    with seeded(0):
        return encoding.augmentation(AugmentSettings(**changes))(x)[:, :, 0].mT.numpy() * scale + center


def test_a_rotation_turns_each_sensor_alike_and_no_other_channel():
    names = ("accX", "gyro_x (rad/s)", "accY", "flex", "gyro_y (rad/s)", "accZ", "gyro_z (rad/s)")
    samples = np.random.default_rng(0).normal(size=(20, 7))
    turned = changed(samples, {"rotate": 20}, channels=names)
    (acc, gyro), (turned_acc, turned_gyro) = (
        (x[..., [0, 2, 5]], x[..., [1, 4, 6]]) for x in (samples, turned)
    )
    np.testing.assert_allclose(turned[:, :, 3], np.tile(samples[:, 3], (64, 1)), atol=1e-5)
    np.testing.assert_allclose(np.ptp((turned_acc * turned_gyro).sum(2) - (acc * gyro).sum(1)), 0, atol=1e-4)
    angles = np.degrees(np.arccos(((turned_acc * acc).sum(2) / np.square(acc).sum(1)).clip(max=1)))
    assert 15 < angles.max() <= 20.01


def test_a_sensor_at_rest_stays_at_rest_and_keeps_gravity():
    samples = np.tile([0.1, 0.2, 9.8], (50, 1))
    still = changed(samples, {"slide": 0.2, "stretch": 0.3, "gain": 0.5, "noise": 1})
    assert np.abs(still - samples).max() < 1e-4


def test_a_stretched_sound_changes_its_length_and_keeps_its_pitch():
    times = np.arange(4_000) / 8_000
    tone = np.sin(2 * np.pi * 1_000 * times) * (np.abs(times - 0.25) < 0.1)
    stretched = changed(tone[:, None], {"stretch": 0.4}, rate=8_000, is_audio=True, longest_clip=4_000)[
        ..., 0
    ]
    pitches = np.abs(np.fft.rfft(stretched)).argmax(1) * 2
    lengths = np.array([np.ptp(np.flatnonzero(np.abs(each) > 0.1)) for each in stretched]) / 1_600
    assert np.abs(pitches - 1_000).max() <= 50
    assert (lengths.min(), lengths.max()) == pytest.approx((np.exp(-0.4), np.exp(0.4)), abs=0.15)
