"""The standard data sets, downloaded once into the cache."""

import logging
import socket
import urllib.request
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from ant_nas.common.errors import InputError
from ant_nas.common.files import cache_folder, write_file
from ant_nas.data.examples import Source
from ant_nas.data.readers import ReadOptions, read
from ant_nas.data.readers.archives import SARCOS_FILES
from ant_nas.data.signals.simulated import simulated_gestures

log = logging.getLogger(__name__)

SARCOS_HOME = "https://gaussianprocess.org/gpml/data/"
_TIMEOUT_SECONDS = 30


def read_standard(name: str, options: ReadOptions) -> Source:
    if name == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        return read((digits.images, digits.target), options)
    if name == "gestures":
        return read(simulated_gestures(), options)
    download, expected = _DOWNLOADS[name]
    folder = cache_folder() / name
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if not (folder / ".complete").exists():
            log.info(f"Downloading {name} into {folder}.")
            usual_timeout = socket.getdefaulttimeout()
            socket.setdefaulttimeout(_TIMEOUT_SECONDS)  # torchvision sets none, and would hang
            try:
                download(folder)
            except (OSError, RuntimeError) as error:
                raise InputError(
                    f"{name} could not be downloaded ({str(error).strip().splitlines()[-1]}). "
                    f"Get it another way, and pass --data PATH, where PATH is {expected}."
                ) from error
            finally:
                socket.setdefaulttimeout(usual_timeout)
            source = read(folder, options)
            (folder / ".complete").touch()
            return source
    return read(folder, options)


def _download_mnist(folder: Path) -> None:
    from torchvision.datasets import MNIST

    MNIST(folder, download=True)


def _download_cifar10(folder: Path) -> None:
    from torchvision.datasets import CIFAR10

    CIFAR10(folder, download=True)


def _download_sarcos(folder: Path) -> None:
    for name in SARCOS_FILES:
        with urllib.request.urlopen(SARCOS_HOME + name) as response:
            write_file(folder / name, response.read())


_DOWNLOADS: dict[str, tuple[Callable[[Path], None], str]] = {
    "mnist": (_download_mnist, "a folder with the four IDX files, or a torchvision root"),
    "cifar10": (_download_cifar10, "a torchvision root, or a folder with train/CLASS/ and test/CLASS/"),
    "sarcos": (_download_sarcos, f"one of the .mat files at {SARCOS_HOME}, or a folder with both"),
}
