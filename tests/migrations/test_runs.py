import shutil
from contextlib import closing

import pytest

from ant_nas.config.study import load_study
from ant_nas.migrations.runs import read_identity
from ant_nas.search.run.run import Run
from tests.support.data import FIXTURES


@pytest.mark.parametrize(("out", "was_halving"), [("killed-halving-run", True), ("lambda-run", False)])
def test_a_run_that_recorded_halving_goes_on_with_it_as_brief_trials(tmp_path, out, was_halving):
    run = Run.open(shutil.copytree(FIXTURES / "format-2" / out, tmp_path / out))
    with closing(run.database):
        stored = run.outer.get("run")
    assert stored["settings"]["experimental.halving"] is was_halving

    study = load_study("digits", {"experimental": {"brief_trials": not was_halving}})
    begun = read_identity(stored, study, out).restored(study)
    assert begun.settings.experimental.brief_trials is was_halving
