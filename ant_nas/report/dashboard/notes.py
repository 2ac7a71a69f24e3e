"""The note that optuna-dashboard shows with each tree's trial."""

import re
import tempfile
import textwrap
from collections.abc import Sequence
from pathlib import Path

import optuna
from optuna.artifacts import FileSystemArtifactStore, upload_artifact
from optuna.storages import BaseStorage

from ant_nas.data.dataset import Dataset
from ant_nas.growth.fitting import FittedTree
from ant_nas.growth.history import Decision
from ant_nas.predictor.explaining.trace import node_name
from ant_nas.report.dashboard.note_store import read_note, save_note
from ant_nas.report.figures import figure_rows
from ant_nas.report.files import read_profile
from ant_nas.report.tree.picture import draw
from ant_nas.report.tree.text import draw_text
from ant_nas.search.run.database import has_study
from ant_nas.search.run.queue import QueuedTrial
from ant_nas.search.run.run import Run

_MAX_DECISIONS_SHOWN = 40
"""Every note of a study is sent with each of its pages, so notes stay short and pictures are artifacts."""


def write_note(run: Run, entry: QueuedTrial, fitted: FittedTree, data: Dataset) -> None:
    """Give a running trial a picture of its tree, its costs and the decisions that grew it."""
    trial = optuna.Trial(entry.study.study, entry.id)
    picture = draw(fitted.member, data.preprocessing, read_profile(run.folder, entry.label))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "tree.svg")
        path.write_text(picture.svg(), "utf-8")
        artifact = upload_artifact(
            artifact_store=artifact_store(run), file_path=str(path), study_or_trial=trial
        )
    storage = run.database.storage
    address = f"/artifacts/{entry.study.id}/{entry.id}/{artifact}"
    image = f"![To see the tree, open the run with ant-nas dashboard.]({address})"
    note = _note(image, storage, run.growth_study_name(entry.tree), fitted)
    ran = trial.user_attrs.get("settings", {})
    rows = [
        [_as_text(key), _as_text(f"{value:.3g}" if isinstance(value, float) else str(value))]
        for key, value in ran.items()
    ]
    save_note(
        storage, entry.study.id, entry.id, "\n".join([note, "", *_table(["setting", "as it ran"], rows)])
    )


def add_text_note(trial: optuna.Trial, growth_study: str, fitted: FittedTree, data: Dataset) -> None:
    """For a user's study, which may have no store for pictures. What its note says already stays."""
    storage = trial.storage
    study_id = storage.get_study_id_from_name(trial.study.study_name)
    trial_id = storage.get_trial_id_from_study_id_trial_number(study_id, trial.number)
    drawing = draw_text(fitted.member, data.preprocessing)
    code_block = textwrap.indent(drawing, "    ")  # unlike a fence, nothing in a column's name can end it
    notes = [read_note(storage, study_id, trial_id), _note(code_block, storage, growth_study, fitted)]
    save_note(storage, study_id, trial_id, "\n\n---\n\n".join(filter(None, notes)))


def artifact_store(run: Run) -> FileSystemArtifactStore:
    run.folder.artifacts.mkdir(exist_ok=True)
    return FileSystemArtifactStore(run.folder.artifacts)


def _note(picture: str, storage: BaseStorage, growth_study: str, fitted: FittedTree) -> str:
    costs = fitted.tree.costs(fitted.member.shares)
    link = _link(storage, growth_study)
    lines = [
        f"{picture}\n",
        *_table(["cost", "single-path", "multi-path"], figure_rows({}, costs)),
        f"\nGrowth study: {link}. The whole tree's validation NLL with each candidate:\n",
        *_decision_table(fitted.history.decisions),
    ]
    return "\n".join(lines)


def _link(storage: BaseStorage, study: str) -> str:
    if not has_study(storage, study):
        return _as_text(study)
    return f"[{_as_text(study)}](/dashboard/studies/{storage.get_study_id_from_name(study)})"


def _decision_table(decisions: Sequence[Decision]) -> list[str]:
    shown = decisions[:_MAX_DECISIONS_SHOWN]
    names = list(dict.fromkeys(record.name for decision in reversed(shown) for record in decision.attempts))
    lines = _table(["step", "leaf", *names], [_decision_row(decision, names) for decision in shown])
    if len(shown) < len(decisions):
        lines.append(f"\nThe growth study has the other {len(decisions) - len(shown)} steps.")
    return lines


def _decision_row(decision: Decision, names: Sequence[str]) -> list[str]:
    cells = {each.name: "failed" if each.nll is None else f"{each.nll:.4f}" for each in decision.attempts}
    for each in filter(decision.missed_its_margin, decision.attempts):
        cells[each.name] += " (missed its margin)"
    cells[decision.winner.name] = f"**{cells[decision.winner.name]}** ✓"
    return [str(decision.step), node_name(decision.path), *(cells.get(name, "") for name in names)]


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """The dashboard leaves no space between columns."""
    first, *rest = (f"|{'&emsp;|'.join(cells)}|" for cells in [header, *rows])
    return [first, "|:-" * len(header) + "|", *rest]


def _as_text(text: str) -> str:
    """Markdown takes any punctuation after a backslash literally."""
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", text)
