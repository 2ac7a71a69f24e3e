"""The note that optuna-dashboard shows with each tree's trial."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

import optuna
from optuna.artifacts import FileSystemArtifactStore, upload_artifact

from ant_nas.data.dataset import Dataset
from ant_nas.growth.fitting import FittedTree
from ant_nas.growth.history import Decision
from ant_nas.predictor.trace import node_name
from ant_nas.report.figures import figure_rows
from ant_nas.report.files import read_profile
from ant_nas.report.tree.picture import draw
from ant_nas.search.run.queue import QueuedTrial
from ant_nas.search.run.run import Run

_MAX_DECISIONS_SHOWN = 40
"""Every note of a study is sent with each of its pages, so notes stay short and pictures are artifacts."""


def write_note(run: Run, entry: QueuedTrial, fitted: FittedTree, data: Dataset) -> None:
    """Give a running trial a picture of its tree, its costs and the decisions that grew it."""
    import optuna_dashboard.artifact  # takes two seconds, which the commands that only read a run can save

    trial = optuna.Trial(entry.study.study, entry.id)
    picture = draw(fitted.member, read_profile(run.folder, entry.label))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "tree.svg")
        path.write_text(picture.svg(), "utf-8")
        artifact = upload_artifact(
            artifact_store=artifact_store(run), file_path=str(path), study_or_trial=trial
        )
    address = optuna_dashboard.artifact.get_artifact_path(trial, artifact)
    costs = fitted.tree.costs(fitted.member.shares)
    lines = [
        f"![To see the tree, open the run with ant-nas dashboard.]({address})\n",
        *_table(["cost", "single-path", "multi-path"], figure_rows({}, costs)),
        f"\nGrowth study: {_growth_link(run, entry)}. The whole tree's validation NLL with each candidate:\n",
        *_decision_table(fitted.history.decisions),
    ]
    optuna_dashboard.save_note(trial, "\n".join(lines))


def artifact_store(run: Run) -> FileSystemArtifactStore:
    run.folder.artifacts.mkdir(exist_ok=True)
    return FileSystemArtifactStore(run.folder.artifacts)


def _growth_link(run: Run, entry: QueuedTrial) -> str:
    name = run.growth_study_name(entry.tree)
    if not run.database.has_study(name):
        return _as_text(name)
    return f"[{_as_text(name)}](/dashboard/studies/{run.database.storage.get_study_id_from_name(name)})"


def _decision_table(decisions: Sequence[Decision]) -> list[str]:
    shown = decisions[:_MAX_DECISIONS_SHOWN]
    names = list(dict.fromkeys(record.name for decision in reversed(shown) for record in decision.attempts))
    lines = _table(["step", "leaf", *names], [_decision_row(decision, names) for decision in shown])
    if len(shown) < len(decisions):
        lines.append(f"\nThe growth study has the other {len(decisions) - len(shown)} steps.")
    return lines


def _decision_row(decision: Decision, names: Sequence[str]) -> list[str]:
    cells = {each.name: "failed" if each.nll is None else f"{each.nll:.4f}" for each in decision.attempts}
    cells[decision.winner.name] = f"**{cells[decision.winner.name]}** ✓"
    return [str(decision.step), node_name(decision.path), *(cells.get(name, "") for name in names)]


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """The dashboard leaves no space between columns."""
    first, *rest = (f"|{'&emsp;|'.join(cells)}|" for cells in [header, *rows])
    return [first, "|:-" * len(header) + "|", *rest]


def _as_text(text: str) -> str:
    """Markdown takes any punctuation after a backslash literally."""
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", text)
