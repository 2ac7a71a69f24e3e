"""What a teacher provides, and the teacher that is a tree."""

import copy
from abc import ABC, abstractmethod

import torch
from torch import Tensor

from ant_nas.common.budget import Budget
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.rows import Rows
from ant_nas.data.tables.units import seen_by, standardised
from ant_nas.model.likelihoods import Categorical, Likelihood
from ant_nas.model.tree import Tree
from ant_nas.predictor.calibration.tuning import tune, tuned_thresholds
from ant_nas.predictor.scoring.evaluation import predictions_of_targets
from ant_nas.predictor.scoring.metrics import Metric, Scores, measure
from ant_nas.predictor.scoring.predictions import Predictions
from ant_nas.teaching.blend.ensemble import refit_teacher

_ROWS_AT_ONCE = 512
"""All the members of an ensemble run side by side, so a chunk must be small to stay in the cache."""


class Teacher(ABC):
    likelihood: Likelihood
    prior_power = 0.0
    """Its probabilities are multiplied by the classes' mean weights, raised to this power."""

    @abstractmethod
    def label(self, rows: Rows) -> Tensor:
        """Soft targets for the rows. It does not look at their own."""

    def view(self, rows: Rows) -> Rows:
        """Return the rows with their cells as this teacher reads them."""
        return rows

    def refitted(self, rows: Rows, budget: Budget) -> "Teacher | None":
        """Return a teacher that has learned all these rows, if this one can be trained again."""
        return None

    def predictions(self, rows: Rows) -> Predictions:
        return predictions_of_targets(self.likelihood, rows, self.label(rows))

    def score(self, rows: Rows, metric: Metric | None = None) -> Scores:
        return measure(self.predictions(rows), metric)

    def tune(self, held_out: Rows, metric: Metric | None) -> None:
        """Give its answers what a tree's get, so that their scores can be compared."""
        if isinstance(self.likelihood, Categorical) and metric:
            self.likelihood.thresholds = tuned_thresholds(
                self.predictions(held_out), metric, held_out.splitter()
            )


class BuiltInTeacher(Teacher):
    """A tree of one leaf that was trained on this data's encoding."""

    def __init__(self, tree: Tree, preprocessing: Preprocessing, device: torch.device) -> None:
        self.tree = tree.eval()
        self.preprocessing = standardised(preprocessing)  # A readable student takes its rows otherwise.
        self._device = device
        self.likelihood = tree.likelihood

    def tune(self, held_out: Rows, metric: Metric | None) -> None:
        tune(self.tree, seen_by(self.preprocessing, held_out), "single", metric)

    def refitted(self, rows: Rows, budget: Budget) -> Teacher | None:
        tree = refit_teacher(self.tree, seen_by(self.preprocessing, rows), self.preprocessing, budget)
        return BuiltInTeacher(tree, self.preprocessing, self._device) if tree else None

    @torch.no_grad()
    def label(self, rows: Rows) -> Tensor:
        tree = self.tree if self._device.type == "cpu" else copy.deepcopy(self.tree).to(self._device)
        rows = seen_by(self.preprocessing, rows)
        chunks = torch.arange(len(rows)).split(_ROWS_AT_ONCE)
        outputs = torch.cat([tree(rows.x(chunk).to(self._device)).outputs[:, 0] for chunk in chunks])
        return self.likelihood.soft_targets(outputs.cpu())
