"""A user's module, whose training the tests steer through files in the folder $STEERING.

While `hold-at-WIDTH` exists, training a module of that width crawls, having created `held-PID`.
While `fail` exists, it raises; while `die` does, its process dies.
"""

import os
import time
from pathlib import Path

from torch import nn

import ant_nas


class Steered(nn.Sequential):
    def forward(self, x):
        if self.training and "STEERING" in os.environ:
            folder = Path(os.environ["STEERING"])
            if (folder / f"hold-at-{self[0].out_features}").exists():
                (folder / f"held-{os.getpid()}").touch()
                time.sleep(1)
            if (folder / "fail").exists():
                raise RuntimeError("the module is broken")
            if (folder / "die").exists():
                os._exit(9)
        return super().forward(x)


@ant_nas.register_transformer("steered")
def steered(shape, *, width=8):
    return Steered(nn.Linear(shape[0], width), nn.Tanh())
