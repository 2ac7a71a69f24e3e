"""A run's `trials.csv`."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from optuna.trial import TrialState

from ant_nas.config.settings import StudySettings
from ant_nas.search.run.queue import QueuedTrial, outer_trials, results_of


def trials_table(entries: Sequence[QueuedTrial], settings: StudySettings) -> pd.DataFrame:
    """One row for each trial of the outer study."""
    final_nll: dict[int, float] = {}
    for each in sorted(results_of(entries), key=lambda each: each.values, reverse=True):
        if each.kind == "final":
            final_nll[each.tree.trial] = each.nll
    rows = [_table_row(entry, final_nll.get(entry.trial.number), settings) for entry in outer_trials(entries)]
    return pd.DataFrame(rows, dtype=object)


def _table_row(entry: QueuedTrial, final_nll: float | None, settings: StudySettings) -> dict[str, Any]:
    attributes = entry.record.attributes()
    is_complete = entry.state == TrialState.COMPLETE
    chosen = {}
    if settings.metric and entry.record.validation:
        chosen["val_metric"] = entry.record.validation[settings.inference][settings.metric]
    if constraints := entry.trial.constraints:
        chosen["feasible"] = max(constraints.values()) <= 0
    return {
        "trial": entry.trial.number,
        "state": "failed" if entry.state == TrialState.FAIL else entry.state.name.lower(),
        "val_nll": entry.nll if is_complete else None,
        "final_val_nll": final_nll,
        **chosen,
        **{key: attributes.get(key) for key in ("cap", "parent", "cost") if settings.frontier},
        **entry.record.summary(),
        **{key: attributes[key] for key in ("steps", "seconds", "failure", "stopped") if key in attributes},
        **{f"budget_{key}": value for key, value in entry.record.budget.model_dump().items()},
        **entry.trial.params,
        **{f"ran.{key}": value for key, value in (entry.record.settings or {}).items()},
    }
