"""Gestures of a simulated wand, for trying signals without a download."""

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

RATE = 50
GESTURES = ("rest", "circle", "shake", "wave", "chop")

# Every number here is made up, to be about what a hand does.
_HERTZ = {"rest": 0.0, "circle": 1.2, "shake": 4.0, "wave": 1.2, "chop": 1.2}
_PAUSE_SECONDS = 1


def simulated_gestures(n_people: int = 10, seconds: float = 20, seed: int = 0) -> pd.DataFrame:
    """Return an accelerometer's log, in which each person does each gesture for so long, after a pause."""
    random = np.random.RandomState(seed)
    recordings = []
    for person in range(1, n_people + 1):
        grip = Rotation.from_rotvec(random.normal(0, 0.2, 3))
        pace, vigour = np.exp(random.normal(0, 0.15, 2))
        moves = []
        labels: list[str | None] = []
        for gesture in random.permutation(GESTURES):
            pause = random.normal(0, 0.1, (_PAUSE_SECONDS * RATE, 3))
            moves += [pause, vigour * _movement(gesture, pace, round(seconds * RATE), random)]
            labels += [None] * len(pause) + [str(gesture)] * len(moves[-1])
        felt = grip.apply(np.concatenate(moves) + np.array([0, 0, 1])) + random.normal(
            0, 0.15, (len(labels), 3)
        )
        frame = pd.DataFrame(felt.round(3), columns=["acc_x", "acc_y", "acc_z"])
        frame.insert(0, "seconds", np.arange(len(frame)) / RATE)
        frame.insert(0, "person", person)
        recordings.append(frame.assign(gesture=labels))
    return pd.concat(recordings, ignore_index=True)


def _movement(gesture: str, pace: float, length: int, random: np.random.RandomState) -> np.ndarray:
    """Return the acceleration [length, 3] in g."""
    wavering = 1 + 0.5 * random.normal(0, 1, length)
    angle = random.uniform(0, 2 * np.pi) + 2 * np.pi * np.cumsum(_HERTZ[gesture] * pace * wavering) / RATE
    sine, cosine, still = np.sin(angle), np.cos(angle), np.zeros(length)
    axes = {
        "rest": (still, still, still),
        "circle": (0.4 * sine, still, 0.3 * cosine),
        "shake": (still, 0.8 * sine, still),
        "wave": (0.5 * sine, still, 0.15 * np.cos(2 * angle)),
        "chop": (0.2 * sine, still, 0.6 * sine**3),
    }
    return np.stack(axes[gesture], axis=1)
