"""Where the files of a run lie. Nothing in the folder or the database holds an absolute path to it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ant_nas.common.errors import InputError
from ant_nas.common.files import write_json
from ant_nas.common.schema import Schema
from ant_nas.training.history import History

FORMAT = 1


class RunCard(Schema):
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
    def artifacts(self) -> Path:
        return self.root / "artifacts"

    @property
    def result(self) -> Path:
        return self.root / "result.json"

    @property
    def report(self) -> Path:
        return self.root / "report.html"

    @property
    def live(self) -> Path:
        """What only matters while processes are at work."""
        return self.root / ".live"

    def model(self, label: str) -> Path:
        return self.root / "models" / label

    def profile(self, label: str) -> Path:
        return self.model(label) / "profile.json"

    def checkpoint(self, label: str) -> Path:
        return self.root / "checkpoints" / f"{label}.safetensors"

    def read_card(self) -> RunCard | None:
        path = self.root / "run.json"
        content = read_json(path) if path.is_file() else None
        return None if content is None else RunCard.parse(content, f"{path} is damaged")

    def write_card(self, card: RunCard) -> None:
        write_json(self.root / "run.json", card.model_dump())

    def read_history(self, label: str) -> History:
        path = self.model(label) / "history.json"
        return History.parse(read_json(path)["history"], f"{path} is damaged")

    def write_history(self, label: str, history: History) -> None:
        write_json(self.model(label) / "history.json", {"format": FORMAT, "history": history.model_dump()})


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
