"""Searches in real processes, and checks of what they leave behind."""

import json
import os
import uuid
from collections import Counter
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import psutil
from optuna.trial import TrialState

import ant_nas
from ant_nas.api import searching
from ant_nas.search.run.run import Run
from ant_nas.search.run.stored_study import StoredStudy
from tests.support import forking
from tests.support.data import QUICK_FLAGS
from tests.support.services import wait_for
from tests.support.spare_workers import keep_spare_workers

STEERED_FLAGS = [
    *("--data", "blobs.csv", "--target", "kind", "--out", "run", "--plugin", "tests.support.plugin"),
    *("--set", "modules.root=null", "--set", "modules.transformer=steered", "--set", "modules.widen=2"),
    *QUICK_FLAGS,
]
"""The root has the width 8, so `hold-at-16` stops a tree in the middle of its second growth step."""


def environment(folder):
    path = os.pathsep.join([str(Path(__file__).parents[2]), os.environ["PYTHONPATH"]])
    return os.environ | {"STEERING": str(folder), "PYTHONPATH": path}


class Command:
    """A Python module or script, run in a folder. It is killed with its children when the block ends."""

    def __init__(self, folder, *arguments, prepare=None, **variables):
        self._folder, self._log = folder, folder / f"{uuid.uuid4().hex}.log"
        self._log.touch()
        self._fork = forking.start(
            list(map(str, arguments)), folder, environment(folder) | variables, self._log, prepare
        )
        self.process = psutil.Process(self._fork.pid)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(psutil.NoSuchProcess):
            for process in [*self.process.children(recursive=True), self.process]:
                process.kill()
        self._fork.join()

    @property
    def output(self):
        return self._log.read_text()

    def until(self, condition, what):
        def check():
            result = condition()
            assert result or self._fork.is_alive(), self.output
            return result

        return wait_for(check, what)

    def held(self, n_workers=1):
        """Wait until this many workers crawl, and give their processes."""
        self.until(lambda: len(list(self._folder.glob("held-*"))) >= n_workers, "workers to be held")
        return [psutil.Process(int(path.name[5:])) for path in self._folder.glob("held-*")]

    def finish(self, exit_code=0):
        self._fork.join(180)
        assert self._fork.exitcode == exit_code, self.output
        assert "Traceback" not in self.output, self.output
        return self.output


def steered_search(folder, *flags, n_spare_workers=0):
    """It draws no report. With spare workers, it need not wait for new ones to import torch."""
    prepare = partial(_prepare_search, n_spare_workers)
    return Command(folder, "ant_nas.search", *STEERED_FLAGS, *flags, prepare=prepare)


def _prepare_search(n_spare_workers):
    searching.try_to_write_report = lambda run, data: None
    if n_spare_workers:
        keep_spare_workers(n_spare_workers)


def is_dead(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def listening(process):
    """The addresses on which a process accepts connections."""
    return {each.laddr.ip for each in process.net_connections() if each.status == psutil.CONN_LISTEN}


def studies_of(out, storage=None):
    """The trials of each of the database's studies, by its name."""
    run = Run.open(Path(out), storage)
    with closing(run.database):
        names = [study.study_name for study in run.database.storage.get_all_studies()]
        return {name: StoredStudy(run.database, name).trials() for name in names}


def assert_whole(out, n_trials, storage=None):
    """Exactly these trials have ended well, each candidate is recorded once, and the best model opens."""
    import tests.support.plugin  # noqa: F401

    result, studies = json.loads((out / "result.json").read_text()), studies_of(out, storage)
    assert (
        result["trials"]["complete"] + result["trials"]["pruned"] == len(studies[result["name"]]) == n_trials
    )
    for name, trials in studies.items():
        assert {trial.state for trial in trials} <= {TrialState.COMPLETE, TrialState.PRUNED}, name
        if "/growth/" in name:
            assert set(
                Counter(
                    (t.params["step"], t.user_attrs.get("candidate") or t.params["action"]) for t in trials
                ).values()
            ) == {1}
    assert sum("/growth/" in name for name in studies) == n_trials
    assert not list(out.glob("checkpoints/*.safetensors"))
    assert ant_nas.load(out).labels == ["ant", "bee", "wasp"]
    return studies
