"""What is installed, as against what lies in the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[1]


def test_the_wheel_has_every_file_and_finds_its_studies_outside_the_checkout(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site := tmp_path / "site")
    assert [path.name for path in site.iterdir() if path.suffix != ".dist-info"] == ["ant_nas"]
    sources = [path for path in (ROOT / "ant_nas").rglob("*.*") if path.suffix != ".pyc"]
    assert [path for path in sources if not (site / path.relative_to(ROOT)).exists()] == []

    listed = subprocess.run(
        [sys.executable, "-m", "ant_nas", "list"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    for kind in ("studies", "search_spaces"):
        assert str(site / "ant_nas" / "bundled" / kind) in listed
        assert all(path.stem in listed for path in (ROOT / kind).rglob("*.yaml"))
