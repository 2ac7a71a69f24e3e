import optuna
import optuna_dashboard

from ant_nas.integrations.dashboard import _save_note


def test_the_dashboard_reads_each_note_as_it_was_last_saved():
    storage = optuna.storages.InMemoryStorage()
    study = optuna.create_study(storage=storage)
    trial, other = study.ask(), study.ask()
    optuna_dashboard.save_note(other, "a user's own")
    for text in ["short", "✓ long " * 1_000, "short again"]:
        _save_note(storage, study._study_id, trial._trial_id, text)
        assert optuna_dashboard.get_note(trial) == text
    assert optuna_dashboard.get_note(other) == "a user's own"
