"""Where the files of a run lie. Nothing in the folder or the database holds an absolute path to it."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ant_nas.common.errors import InputError
from ant_nas.common.files import json_object_in, refuse_to_replace, write_json
from ant_nas.common.schema import Schema
from ant_nas.growth.history import History
from ant_nas.predictor.storing import store

FORMAT = 3
"""Of all that a run resumes from, its checkpoints and its studies included."""
OTHER_FOLDER = "give another --out"
_WRITTEN_LATER = (
    *("result.json", "trials.csv", "best/model.json"),
    *(f"models/{kind}-[0-9]*" for kind in ("trial", "final")),
    *(f"checkpoints/{kind}-[0-9]*.safetensors" for kind in ("trial", "final")),
)
"""What a run writes only after its `run.json`."""


class RunManifest(Schema):
    """`run.json`: which run in which database this folder belongs to."""

    format: int = FORMAT
    name: str
    id: str
    storage: str | None
    """The database's URL without its password; null for `optuna.db` in the folder."""


@dataclass(frozen=True)
class RunFolder:
    root: Path

    @property
    def database(self) -> Path:
        return self.root / "optuna.db"

    @property
    def best(self) -> Path:
        return self.root / "best"

    @property
    def teacher(self) -> Path:
        return self.root / "teacher"

    @property
    def artifacts(self) -> Path:
        return self.root / "artifacts"

    @property
    def result(self) -> Path:
        return self.root / "result.json"

    @property
    def table(self) -> Path:
        return self.root / "trials.csv"

    @property
    def splits(self) -> Path:
        return self.root / "splits.csv"

    @property
    def live(self) -> Path:
        """What only matters while processes are at work."""
        return self.root / ".live"

    def model(self, label: str) -> Path:
        return self.root / "models" / label

    def checkpoint(self, label: str) -> Path:
        return self.root / "checkpoints" / f"{label}.safetensors"

    @property
    def is_claimed(self) -> bool:
        """Whether a run has begun here."""
        return _is_manifest(self.root / "run.json")

    def refuse_other_files(self) -> None:
        """Raise if a run in this folder would replace a file that it has not written itself."""
        for name in ("best", "models", "checkpoints", "artifacts", ".live"):
            if not (self.root / name).is_dir():
                refuse_to_replace(self.root / name, OTHER_FOLDER)
        found = [path for pattern in _WRITTEN_LATER for path in self.root.glob(pattern)]
        refuse_to_replace(self.root / "run.json", OTHER_FOLDER, is_own=_is_manifest)
        if found and not self.is_claimed:
            refuse_to_replace(found[0], OTHER_FOLDER)
        refuse_to_replace(self.result, OTHER_FOLDER, is_own=_is_result)
        refuse_to_replace(self.table, OTHER_FOLDER, is_own=_is_table)
        store.replaceable_manifest(self.best, OTHER_FOLDER)

    def refuse_files_of_later_trees(self, n_begun: Mapping[str, int]) -> None:
        """Raise for a user's file under the name of a tree that is yet to begin.

        ant-nas's own are no obstacle. They are there if the database has been restored from a copy.
        """
        for path in [*self.root.glob("models/*"), *self.root.glob("checkpoints/*.safetensors")]:
            label = re.fullmatch(r"(trial|final)-(\d+)(\.safetensors)?", path.name)
            if label and int(label[2]) >= n_begun[label[1]]:
                files = [path / f"{name}.json" for name in ("model", "history", "profile")]
                for file in files if path.is_dir() and not label[3] else [path]:
                    refuse_to_replace(file, OTHER_FOLDER, is_own=_is_of_a_tree)

    def refuse_other_teacher(self) -> None:
        """For a new run that will train one."""
        if not self.teacher.is_dir():
            refuse_to_replace(self.teacher, OTHER_FOLDER)
        refuse_to_replace(self.teacher / store.MANIFEST, OTHER_FOLDER)

    def read_manifest(self) -> RunManifest | None:
        path = self.root / "run.json"
        content = read_json(path) if path.is_file() else None
        return None if content is None else RunManifest.parse(content, f"{path} is damaged")

    def write_manifest(self, manifest: RunManifest) -> None:
        write_json(self.root / "run.json", manifest.model_dump())

    def read_history(self, label: str) -> History:
        path = self.model(label) / "history.json"
        return History.parse(read_json(path)["history"], f"{path} is damaged")

    def write_history(self, label: str, history: History) -> None:
        write_json(self.model(label) / "history.json", {"format": FORMAT, "history": history.model_dump()})


def _is_manifest(path: Path) -> bool:
    return json_object_in(path).keys() >= {"format", "name", "id", "storage"}


def _is_of_a_tree(path: Path) -> bool:
    if path.suffix == ".safetensors":
        return b"__metadata__" in (content := path.read_bytes()) and b'"sha256"' in content
    content_keys = json_object_in(path).keys()
    return "format" in content_keys and bool(content_keys & {"trees", "history", "nodes"})


def _is_result(path: Path) -> bool:
    return json_object_in(path).keys() >= {"format", "study", "recipe", "trials", "best"}


def _is_table(path: Path) -> bool:
    """The table of a run without trials is one empty line."""
    with path.open("rb") as file:
        start = file.read(64)
    return start == b"\n" or start.startswith(b"trial,state,val_nll,final_val_nll,")


def read_json(path: Path) -> dict[str, Any]:
    """Read one of a run's files, all of which have a `format`."""
    try:
        content = json.loads(path.read_bytes())
        is_newer = content["format"] > FORMAT
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is missing or damaged: {error}") from None
    if is_newer:
        raise InputError(
            f"{path} has format {content['format']}, newer than this ant-nas reads. Upgrade ant-nas."
        )
    return content
