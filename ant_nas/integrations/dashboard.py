"""optuna-dashboard: a note and a picture for each tree, and a server that can show them."""

import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

import optuna
from optuna.artifacts import FileSystemArtifactStore, upload_artifact
from optuna.storages import BaseStorage

from ant_nas.common.errors import InputError
from ant_nas.predictor.store import Member
from ant_nas.predictor.trace import node_name
from ant_nas.report.figures import figure_rows
from ant_nas.search.ledger import Entry, Ledger
from ant_nas.search.run import Run
from ant_nas.training.history import Decision, History
from ant_nas.training.settings import ACTIONS

_MAX_DECISIONS_SHOWN = 40
"""Every note of a study is sent with each of its pages, so notes stay short and pictures are artifacts."""
_NOTE_PIECE = 2_000


def annotate(run: Run, entry: Entry, member: Member, history: History, svg: str) -> None:
    """Give a running trial its note."""
    trial, storage = optuna.Trial(entry.study, entry.id), run.database.storage
    study_id = storage.get_study_id_from_name(entry.study.study_name)
    with tempfile.TemporaryDirectory() as folder:
        (picture := Path(folder, "tree.svg")).write_text(svg, "utf-8")
        artifact = upload_artifact(
            artifact_store=_artifacts(run), file_path=str(picture), study_or_trial=trial
        )
    picture_path = f"/artifacts/{study_id}/{entry.id}/{artifact}"
    name = Ledger(run).growth_study_name(entry.tree)
    link = (
        f"/dashboard/studies/{storage.get_study_id_from_name(name)}" if run.database.has_study(name) else ""
    )
    decisions = history.decisions
    lines = [
        f"![To see the tree, open the run with ant-nas dashboard.]({picture_path})\n",
        *_table(["cost", "single-path", "multi-path"], figure_rows({}, member.tree.costs(member.shares))),
        f"\nGrowth study: [{_as_text(name)}]({link}). The whole tree's validation NLL with each candidate:\n",
        *_table(
            ["step", "leaf", *ACTIONS],
            [_decision_row(decision) for decision in decisions[:_MAX_DECISIONS_SHOWN]],
        ),
        f"\nThe growth study has the other {len(decisions) - _MAX_DECISIONS_SHOWN} steps."
        * (len(decisions) > _MAX_DECISIONS_SHOWN),
    ]
    _save_note(storage, study_id, entry.id, "\n".join(lines))


def _save_note(storage: BaseStorage, study_id: int, trial_id: int, text: str) -> None:
    """Store what `optuna_dashboard.save_note` would. Importing that takes each worker seconds."""
    prefix, stored = f"dashboard:{trial_id}:note_", storage.get_study_system_attrs(study_id)
    pieces = {key: "" for key in stored if key.startswith(f"{prefix}str:")}
    for n, start in enumerate(range(0, len(text), _NOTE_PIECE)):
        pieces[f"{prefix}str:{n}"] = text[start : start + _NOTE_PIECE]
    for key, value in (pieces | {f"{prefix}ver": stored.get(f"{prefix}ver", 0) + 1}).items():
        storage.set_study_system_attr(study_id, key, value)


def _decision_row(decision: Decision) -> list[str]:
    cells = {a.action: "failed" if a.nll is None else f"{a.nll:.4f}" for a in decision.attempts}
    cells[decision.chosen] = f"**{cells[decision.chosen]}** ✓"
    return [str(decision.step), node_name(decision.path), *(cells.get(action, "") for action in ACTIONS)]


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """The dashboard leaves no space between columns."""
    first, *rest = (f"|{'&emsp;|'.join(cells)}|" for cells in [header, *rows])
    return [first, "|:-" * len(header) + "|", *rest]


def _as_text(text: str) -> str:
    """Markdown takes any punctuation after a backslash literally."""
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", text)


def _artifacts(run: Run) -> FileSystemArtifactStore:
    run.folder.artifacts.mkdir(exist_ok=True)
    return FileSystemArtifactStore(run.folder.artifacts)


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


class _QuietHandler(WSGIRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


def serve(run: Run, host: str, port: int, announce: Callable[[str], None]) -> None:
    """Serve until interrupted. `announce` gets the address of the outer study once it can be opened."""
    import optuna_dashboard

    storage = run.database.storage
    application = optuna_dashboard.wsgi(storage, artifact_store=_artifacts(run))
    try:
        server = make_server(host, port, application, _Server, _QuietHandler)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"The dashboard cannot listen on {host}:{port}: {error}. Give another --port."
        ) from None
    with server:
        announce(
            f"http://{host}:{server.server_port}/dashboard/studies/{storage.get_study_id_from_name(run.name)}"
        )
        server.serve_forever()
