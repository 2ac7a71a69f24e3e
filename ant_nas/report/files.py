"""The files that a report adds to a run's folder."""

from pathlib import Path

from ant_nas.common.files import refuse_to_replace, write_json
from ant_nas.data.dataset import Dataset
from ant_nas.data.tables.encoding import TableEncoding
from ant_nas.growth.fitting import FittedTree
from ant_nas.predictor.explaining.importance import permutation_importance
from ant_nas.predictor.storing import store
from ant_nas.report.effects import Effects
from ant_nas.report.trade_off import TradeOff
from ant_nas.report.tree.profile import Profile, affordable
from ant_nas.search.run.folder import OTHER_FOLDER, RunFolder, read_json
from ant_nas.search.run.queue import QueuedTrial
from ant_nas.search.run.run import Run

_MAX_COLUMNS_SHUFFLED = 128
_MIN_ROWS_SHUFFLED = 200
_MAX_ROWS_SHUFFLED = 1_000
_MAX_MACS_SHUFFLED = 3e9
_N_COLUMNS_KEPT = 10
_NEGLIGIBLE = 0.01
"""As a share of the greatest importance."""


def report_path(folder: RunFolder) -> Path:
    return folder.root / "report.html"


def refuse_other_report(folder: RunFolder) -> None:
    """Raise if `report.html` exists, unless a run in this folder has written it."""

    def is_own(path: Path) -> bool:
        return folder.is_claimed and b": ant-nas report</title>" in path.read_bytes()

    refuse_to_replace(report_path(folder), OTHER_FOLDER, is_own=is_own)


def write_profile(run: Run, entry: QueuedTrial, fitted: FittedTree, data: Dataset) -> None:
    """A tree that was pruned in mid-refinement is not kept, so it needs none."""
    if fitted.history.refinements:
        profile = Profile.of(fitted.tree, data.preprocessing, data.selection)
        findings = {
            "importance": _quick_importance(fitted, data),
            "trade_off": TradeOff.of(fitted.tree, affordable(fitted.tree, data.selection)),
        }
        profile = profile.model_copy(update=findings)
        write_json(_profile_path(run.folder, entry.label), profile.model_dump())


def read_profile(folder: RunFolder, label: str) -> Profile | None:
    path = _profile_path(folder, label)
    return Profile.parse(read_json(path), f"{path} is damaged") if path.exists() else None


def write_effects(run: Run, data: Dataset) -> None:
    """They are of `best/` as it is shipped, and take too long to find for every trial."""
    members, preprocessing = store.load(run.folder.best)
    if effects := Effects.of([member.tree for member in members], preprocessing, data.selection):
        write_json(_effects_path(run.folder, run.outer.get("best")[0]), effects.model_dump())


def read_effects(folder: RunFolder, label: str) -> Effects | None:
    path = _effects_path(folder, label)
    return Effects.parse(read_json(path), f"{path} is damaged") if path.exists() else None


def _quick_importance(fitted: FittedTree, data: Dataset) -> dict[str, float]:
    """Empty for images, and where a pass for each column would hold the search up."""
    encoding = data.preprocessing.inputs
    if not isinstance(encoding, TableEncoding) or len(encoding.columns) > _MAX_COLUMNS_SHUFFLED:
        return {}
    macs = fitted.tree.costs(fitted.member.shares)["macs"]["single"]
    n_rows = min(_MAX_ROWS_SHUFFLED, int(_MAX_MACS_SHUFFLED / max(1, macs * len(encoding.columns))))
    if n_rows < _MIN_ROWS_SHUFFLED:
        return {}
    rows = data.selection.thinned(n_rows)
    # Within the latest weeks a month or a season hardly varies, so shuffling those alone would hide it.
    donors = None if rows.times is None else data.train.thinned(n_rows)
    if donors:
        rows = rows.thinned(len(donors))
    rises = permutation_importance([fitted.tree], encoding, rows, "single", 1, donors)["importance"]
    return {
        str(name): rise
        for name, rise in rises[rises > _NEGLIGIBLE * max(0, rises.max())].head(_N_COLUMNS_KEPT).items()
    }


def _profile_path(folder: RunFolder, label: str) -> Path:
    return folder.model(label) / "profile.json"


def _effects_path(folder: RunFolder, label: str) -> Path:
    return folder.model(label) / "effects.json"
