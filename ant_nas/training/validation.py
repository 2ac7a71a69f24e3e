"""The score by which refinement keeps its best point."""

from ant_nas.data.rows import Rows
from ant_nas.model.mixture import Mixture
from ant_nas.model.tree import Tree
from ant_nas.predictor.scoring import scan, score
from ant_nas.training.settings import FitSettings


def validation_nll(tree: Tree, rows: Rows, settings: FitSettings) -> float:
    """Calibrate first, so that neither label smoothing nor overconfidence hides the better model."""
    if not settings.experimental.calibrate:
        return score([tree], rows, settings.inference)["nll"]
    likelihood = tree.likelihood
    log_reach, outputs = scan(
        [tree], rows, lambda x, _: tree.root.mixture(x, settings.inference), settings.inference
    )
    likelihood.calibrate(log_reach, outputs, rows.y, rows.weights)
    calibrated = Mixture(log_reach, likelihood.widen(outputs, likelihood.spread))
    return -rows.mean(calibrated.log_prob(likelihood, rows.y)).item()
