"""The user's own sampler, pruner and callbacks, which work on the outer study as they do in Optuna."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import optuna
from optuna.pruners import BasePruner
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial, TrialState

from ant_nas.common.errors import InputError, SearchError
from ant_nas.search.run.database import DatabaseError
from ant_nas.search.run.queue import QueuedTrial, TrialQueue, outer_trials
from ant_nas.search.run.run import Run
from ant_nas.training.failures import describe_failure

StudyCallback = Callable[[optuna.Study, FrozenTrial], None]


class SteeringError(SearchError):
    """The user's sampler or pruner has raised. As in Optuna, that ends the search and not just a trial."""


@dataclass(frozen=True)
class Steering:
    """What the workers get of them. The callbacks stay in the process that they belong to."""

    sampler: BaseSampler | None = None
    pruner: BasePruner | None = None
    has_callbacks: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.sampler, BaseSampler | None):
            raise InputError(f"sampler: got {self.sampler!r}. Give one such as optuna.samplers.TPESampler().")
        if not isinstance(self.pruner, BasePruner | None):
            raise InputError(f"pruner: got {self.pruner!r}. Give one such as optuna.pruners.NopPruner().")


NO_STEERING = Steering()


class SteeredStudy:
    """The outer study with the user's objects, for one invocation of the search.

    Its processes signal to each other with files that bear the supervisor's token, and so go when it does.
    """

    def __init__(self, run: Run, steering: Steering, supervisor: str) -> None:
        self._run = run
        self._steering = steering
        self._supervisor = supervisor

    def study(self) -> optuna.Study:
        """A new one each time, since a study shows its sampler the same trials until its next `ask`."""
        return _StoppableStudy(self._run, self._steering, self._signal("no-more-trials"))

    @property
    def is_stopped(self) -> bool:
        """Whether a callback or the sampler has called `study.stop()`."""
        return self._signal("no-more-trials").exists()

    def should_prune(self, entry: QueuedTrial) -> bool:
        trial = self._run.database.storage.get_trial(entry.id)
        study = self.study()
        with _blaming("pruner", entry):
            return study.pruner.prune(study, trial)

    def after_trial(self, entry: QueuedTrial, state: TrialState, values: Sequence[float] | None) -> None:
        """Tell the sampler how a trial is about to end."""
        if self._steering.sampler is None or entry.kind != "trial":
            return
        trial = self._run.database.storage.get_trial(entry.id)
        with _blaming("sampler", entry):
            self._steering.sampler.after_trial(self.study(), trial, state, values)

    def awaits_callbacks(self, entry: QueuedTrial) -> bool:
        is_due = self._steering.has_callbacks and entry.kind == "trial"
        return is_due and not self._signal(f"called-for-{entry.label}").exists()

    def mark_called(self, entry: QueuedTrial) -> None:
        self._signal(f"called-for-{entry.label}").touch()

    def _signal(self, name: str) -> Path:
        return self._run.folder.live / f"{self._supervisor}.{name}"


class CallbackRunner:
    """Calls back once for each trial of the outer study that finishes from now on."""

    def __init__(self, run: Run, steered: SteeredStudy, callbacks: Sequence[StudyCallback]) -> None:
        self._queue = TrialQueue(run)
        self._steered = steered
        self._callbacks = callbacks
        self._seen = {entry.label for entry in self._finished()}

    def poll(self) -> None:
        for entry in self._finished():
            if entry.label not in self._seen:
                self._seen.add(entry.label)
                for callback in self._callbacks:
                    callback(self._steered.study(), copy.deepcopy(entry.trial))
                self._steered.mark_called(entry)

    def _finished(self) -> list[QueuedTrial]:
        entries = self._queue.entries() if self._callbacks else []
        return [entry for entry in outer_trials(entries) if entry.state.is_finished()]


@contextmanager
def _blaming(culprit: str, entry: QueuedTrial) -> Iterator[None]:
    try:
        yield
    except (DatabaseError, OSError):
        raise
    except Exception as error:
        raise SteeringError(f"The {culprit} failed on {entry.label}: {describe_failure(error)}") from error


class _StoppableStudy(optuna.Study):
    """Optuna's own `stop` raises outside `optimize`, and would reach no other process."""

    def __init__(self, run: Run, steering: Steering, stop_signal: Path) -> None:
        super().__init__(run.name, run.database.storage, steering.sampler, steering.pruner)
        self._stop_signal = stop_signal

    def stop(self) -> None:
        self._stop_signal.touch()
