"""A model's scores beside those that they should be read against."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from ant_nas.predictor.scoring.metrics import Scores


@dataclass(frozen=True)
class Comparison:
    """On the test data if any was scored, and in the mode that is deployed. What a run lacks is empty."""

    split: str
    metric: str
    """The one that the verdict goes by."""
    own: Scores
    confidence: Mapping[str, list[float]]
    baseline: Scores
    teacher: Scores

    @classmethod
    def of(cls, result: Mapping[str, Any]) -> Self:
        """From a `result.json` of any release."""
        best = result["best"]
        split = "test" if best["test"] else "validation"
        scores = best[split][result["inference"]]
        baseline, teacher = ((result.get(key) or {}).get(split) or {} for key in ("baseline", "teacher"))
        choices = result.get("metric") or "", "error", "rmse", "mse"
        return cls(
            split=split,
            metric=next(name for name in choices if name in scores),
            own={name: scores[name] for name in sorted(scores, key=lambda name: name == "nll")},
            confidence=best.get("confidence") or {},
            baseline=baseline,
            teacher=teacher,
        )
