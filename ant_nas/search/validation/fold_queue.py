"""Which folds are done, and who is at work on the others. The run's database keeps both."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from ant_nas.common.schema import Schema
from ant_nas.config.settings import StudySettings
from ant_nas.predictor.scoring.metrics import Scores
from ant_nas.search.policy.selection import choose
from ant_nas.search.run.queue import TrialQueue
from ant_nas.search.run.records import TrialResult
from ant_nas.search.run.run import Run


class FoldScores(Schema):
    """A fold that is yet to be scored has none of these."""

    scores: Scores | None = None
    """In the deployed inference mode."""
    taught: bool | None = None
    failure: str | None = None


@dataclass(frozen=True)
class FoldQueue:
    """The folds of one winner. Another winner, or another number of folds, begins with none done."""

    run: Run
    winner: TrialResult
    n_folds: int

    @classmethod
    def of(cls, run: Run, settings: StudySettings) -> Self | None:
        chosen = choose(TrialQueue(run).results(), settings.ensemble) if settings.folds else []
        return cls(run, chosen[0], settings.folds) if chosen and settings.folds else None

    def finished(self) -> dict[int, FoldScores]:
        records = self._records()
        return {fold: FoldScores(**each["outcome"]) for fold, each in records.items() if "outcome" in each}

    def claim(self, worker: str, is_alive: Callable[[str], bool]) -> int | None:
        """Take a fold that is neither done nor another living worker's."""
        with self.run.database.lock():
            records = self._records()
            for fold in range(self.n_folds):
                record = records.get(fold)
                if record is None or ("worker" in record and not is_alive(record["worker"])):
                    self.run.outer.set(self._key(fold), {"worker": worker})
                    return fold
        return None

    def finish(self, fold: int, outcome: FoldScores) -> None:
        self.run.outer.set(self._key(fold), {"outcome": outcome.model_dump()})

    def _records(self) -> dict[int, dict[str, Any]]:
        records = {fold: self.run.outer.get(self._key(fold)) for fold in range(self.n_folds)}
        return {fold: record for fold, record in records.items() if record}

    def _key(self, fold: int) -> str:
        return f"fold:{self.winner.label}:{fold + 1}/{self.n_folds}"
