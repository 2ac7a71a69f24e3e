"""How far ahead of the first trial a brief one could be by chance."""

from collections.abc import Sequence

from ant_nas.common.errors import InputError
from ant_nas.growth.fitting import FittedTree
from ant_nas.predictor.scoring.confidence import paired_margin
from ant_nas.predictor.scoring.evaluation import predictions_of
from ant_nas.predictor.scoring.metrics import METRICS
from ant_nas.predictor.storing import store
from ant_nas.search.policy.selection import first_trial
from ant_nas.search.run.folder import RunFolder
from ant_nas.search.run.records import TrialResult
from ant_nas.training.loop import place


def noise_of_lead(rival: FittedTree, peers: Sequence[TrialResult], folder: RunFolder) -> float | None:
    """Return the paired margin on the rows that rank trees, if the rival leads the first of its peers."""
    first = first_trial(peers)
    if first is None or rival.objective >= first.values[0]:
        return None
    try:
        (member,), _ = store.load(folder.model(first.label))
    except InputError:  # The choice of the best model says that it is damaged.
        return None
    rows = rival.selection
    place(member.tree, rows.device)
    rivals, firsts = (predictions_of([tree], rows, rival.inference) for tree in (rival.tree, member.tree))
    return paired_margin(rival.metric or METRICS["nll"], rivals, firsts, rows.splitter())
