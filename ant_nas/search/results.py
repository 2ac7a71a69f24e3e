"""What a run leaves for its user: `best/`, `result.json` and `trials.csv`."""

import logging
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pandas as pd
from optuna.trial import TrialState

from ant_nas.common.errors import InputError, count
from ant_nas.common.files import write_file, write_json
from ant_nas.common.spreadsheet import to_csv
from ant_nas.data.dataset import Dataset
from ant_nas.data.rows import Rows
from ant_nas.predictor import store
from ant_nas.predictor.predictor import Predictor
from ant_nas.predictor.scoring import score_both
from ant_nas.search.ledger import Entry, Ledger, outcomes_of
from ant_nas.search.outcomes import TREE_FACTS, Outcome, choose, pareto_front
from ant_nas.search.run import Run
from ant_nas.search.run_folder import FORMAT
from ant_nas.search.study_file import EnsembleSettings, Study

log = logging.getLogger(__name__)

_MAX_FAILURES_ALIKE, _MAX_FAILURES = 3, 10
_COLUMNS = (*TREE_FACTS, "steps", "seconds", "failure", "stopped")


def hopelessness(entries: Sequence[Entry], since: float, *, at_the_end: bool = False) -> str | None:
    """Why to stop, if nothing succeeds. Earlier invocations' failures may have been mended since."""
    if outcomes_of(entries):
        return None
    failed = [entry.trial.user_attrs for entry in entries if entry.trial.state == TrialState.FAIL]
    reasons = [facts["failure"] for facts in failed if at_the_end or facts["finished"] >= since]
    n_alike = max(Counter(reason[:20] for reason in reasons).values(), default=0)
    if reasons and (at_the_end or n_alike >= _MAX_FAILURES_ALIKE or len(reasons) >= _MAX_FAILURES):
        return f"Every trial failed ({count(len(failed), 'trial')}). The last one: {reasons[-1]}"
    return None


def publish_best(run: Run, ensemble: EnsembleSettings) -> list[Outcome]:
    """Bring `best/` up to date, and say what it holds. Call it under the lock."""
    outcomes = Ledger(run).outcomes()
    while chosen := choose(outcomes, ensemble):
        labels = [outcome.label for outcome in chosen]
        if labels == run.recall("best"):
            with suppress(InputError):
                store.load(run.folder.best)
                break
        members = []
        for outcome in chosen:
            try:
                (member,), preprocessing = store.load(run.folder.model(outcome.label))
                members.append(member)
            except InputError as error:
                log.warning(f"{error} Leaving {outcome.label} out of the choice.")
                outcomes.remove(outcome)
        if len(members) == len(chosen):
            store.save(run.folder.best, members, preprocessing)
            run.remember("best", labels)
            break
    return chosen


def write_results(run: Run, study: Study, data: Dataset, test: Rows | None, started: float) -> dict[str, Any]:
    """Write `result.json` and `trials.csv`. The test split is scored only if this model has not been yet."""
    with run.database.lock():
        entries, chosen = Ledger(run).entries(), publish_best(run, study.settings.ensemble)
        model = Predictor(*store.load(run.folder.best)) if chosen else None
    write_file(run.folder.root / "trials.csv", to_csv(trials_table(entries)))
    states = Counter(entry.trial.state for entry in entries if entry.kind == "trial")
    best = _describe_best(run, chosen, model, data, test) if model else None
    result = {
        "format": FORMAT,
        "study": study.name,
        "name": run.name,
        "task": data.preprocessing.targets.task,
        "recipe": study.settings.recipe,
        "inference": study.settings.inference,
        "seconds": round(time.time() - started, 1),
        "rows": {"train": len(data.train), "validation": data.n_held_out, "test": len(test or ())},
        "trials": {
            "complete": states[TrialState.COMPLETE],
            "pruned": states[TrialState.PRUNED],
            "failed": states[TrialState.FAIL],
        },
        "best": best,
    }
    if study.settings.second_objective:
        result["pareto"] = [_describe_rival(outcome) for outcome in pareto_front(outcomes_of(entries))]
    write_json(run.folder.result, result)
    return result


def _describe_best(
    run: Run, chosen: list[Outcome], model: Predictor, data: Dataset, test: Rows | None
) -> dict[str, Any]:
    first, labels = chosen[0], [outcome.label for outcome in chosen]
    validation = first.facts["validation"] if len(chosen) == 1 else score_both(model.trees, data.selection)
    scores = None
    if test is not None:
        subject = [*labels, test.fingerprint()]
        scored, scores = run.recall("test", (None, None))
        if scored != subject:
            scores = score_both(model.trees, test)
            run.remember("test", [subject, scores])
    return {
        "trial": first.tree.trial,
        "models": [f"models/{label}" for label in labels],
        "params": run.trials.get_trials(deepcopy=False)[first.tree.trial].params,
        "leaves": sum(outcome.facts["leaves"] for outcome in chosen),
        "depth": max(outcome.facts["depth"] for outcome in chosen),
        "val_nll": {inference: each["nll"] for inference, each in validation.items()},
        "validation": validation,
        "test": scores,
        **model.costs,
    }


def _describe_rival(outcome: Outcome) -> dict[str, Any]:
    return {
        "trial": outcome.tree.trial,
        "model": f"models/{outcome.label}",
        "val_nll": outcome.nll,
        "n_params": outcome.facts["path_params"],
        "macs": outcome.facts["path_macs"],
    }


def trials_table(entries: Sequence[Entry]) -> pd.DataFrame:
    """One row for each trial of the outer study."""
    final_nll: dict[int, float] = {}
    for outcome in sorted(outcomes_of(entries), key=lambda outcome: -outcome.nll):
        if outcome.is_final:
            final_nll[outcome.tree.trial] = outcome.nll
    rows = [
        {
            "trial": trial.number,
            "state": "failed" if trial.state == TrialState.FAIL else trial.state.name.lower(),
            "val_nll": trial.values[0] if trial.state == TrialState.COMPLETE else None,
            "final_val_nll": final_nll.get(trial.number),
            **{key: trial.user_attrs[key] for key in _COLUMNS if key in trial.user_attrs},
            **{f"budget_{key}": value for key, value in trial.user_attrs["budget"].items()},
            **trial.params,
        }
        for trial in (entry.trial for entry in entries if entry.kind == "trial")
    ]
    return pd.DataFrame(rows, dtype=object)
