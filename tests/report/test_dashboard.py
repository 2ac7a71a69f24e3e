import shutil
from contextlib import closing

import optuna
import optuna_dashboard
import pytest

import ant_nas
from ant_nas.cli import main
from ant_nas.growth.history import Decision
from ant_nas.report import charts
from ant_nas.report.dashboard import notes
from ant_nas.report.tree import canvas, profile
from ant_nas.search.run.run import Run
from tests.support.data import TINY, blobs_frame


def test_a_trials_note_has_its_picture_and_the_chosen_candidates(table_run, tmp_path):
    run = Run.open(shutil.copytree(table_run.out, tmp_path / "run"))
    with closing(run.database):
        trial_id = run.outer.trial_id(run.outer.trials()[0])
        note = optuna_dashboard.get_note(optuna.Trial(run.outer.study, trial_id))
    artifact = note.partition(f"(/artifacts/{run.outer.id}/{trial_id}/")[2].partition(")")[0]
    assert (run.folder.artifacts / artifact).read_text().startswith("<svg")
    for decision in run.folder.read_history("trial-0").decisions:
        assert f"**{decision.winner.nll:.4f}** ✓" in note


@pytest.mark.parametrize(
    ("owner", "name"), [(profile.Profile, "of"), (canvas.Canvas, "svg"), (charts, "learning_curve")]
)
def test_a_failure_to_draw_fails_neither_a_trial_nor_the_search(owner, name, tmp_path, monkeypatch, caplog):
    settings = TINY | {"refinement.final_factor": 0}
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, lambda *_: 1 / 0)
        result = ant_nas.run_search(data=blobs_frame(), target="kind", trials=1, out=tmp_path, set=settings)
    assert result.summary["trials"] == {"complete": 1, "pruned": 0, "failed": 0}
    assert "ZeroDivisionError" in caplog.text
    assert main(["report", str(tmp_path)]) == 0


def test_a_rival_that_lost_with_a_lower_nll_is_said_to_have_missed_its_margin():
    attempts = [
        {"action": action, "nll": nll} for action, nll in [("keep", 0.5), ("split", 0.49), ("deepen", 0.6)]
    ]
    *_, row = notes._decision_table([Decision(step=1, path="", attempts=attempts, chosen="keep")])
    assert row.split("&emsp;|")[2:] == ["**0.5000** ✓", "0.4900 (missed its margin)", "0.6000|"]
