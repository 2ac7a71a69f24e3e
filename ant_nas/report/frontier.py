"""A frontier's models beside those that they should be read against, for the terminal and the report."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from ant_nas.growth.limits.axes import AXES
from ant_nas.report.figures import metric_noun, metric_value


@dataclass(frozen=True)
class Point:
    name: str
    """For a tree, this is its folder within the run."""
    scores: Mapping[str, float | None]
    """The metric, by split."""
    cost: int | None = None
    cap: int | None = None
    n_bytes: int | None = None
    working_bytes: int | None = None

    @classmethod
    def of(cls, name: str, entry: Mapping[str, Any], measure: str) -> Self:
        scores = {"validation": entry["val_metric"], "test": entry["test_metric"]}
        return cls(name, scores, entry[measure], entry.get("cap"), entry["bytes"], entry["working_bytes"])


@dataclass(frozen=True)
class Frontier:
    measure: str
    metric: str
    splits: tuple[str, ...]
    """The last is the one to draw."""
    caps: list[int]
    trees: list[Point]
    """These go from the cheapest to the most accurate."""
    linear: Point | None
    teacher: Point | None
    is_refitted: bool

    @classmethod
    def of(cls, result: Mapping[str, Any]) -> Self | None:
        """Read a `result.json`, which has a frontier only if one was asked for."""
        frontier = result.get("frontier")
        if not frontier or not result["pareto"]:
            return None
        measure = frontier["measure"]
        entries = result["pareto"][::-1]
        metric = entries[0]["metric"]
        splits = ("validation", "test") if result["best"]["test"] else ("validation",)
        linear = frontier["linear"]
        teacher = result["teacher"]
        teachers_scores = {split: ((teacher or {}).get(split) or {}).get(metric) for split in splits}
        return cls(
            measure=measure,
            metric=metric,
            splits=splits,
            caps=frontier["caps"],
            trees=[Point.of(entry["model"], entry, measure) for entry in entries],
            linear=Point.of("a linear model", linear, measure) if linear else None,
            teacher=Point("the teacher", teachers_scores) if teacher else None,
            is_refitted=any(entry["refitted"] for entry in entries),
        )

    @property
    def noun(self) -> str:
        return AXES[self.measure].noun

    def table(self, folder: str = "") -> list[list[str]]:
        """Return the headings and then a row for each model. `folder` goes before each tree's path."""
        has_own_column = self.measure != "bytes"
        scores = [f"{split} {metric_noun(self.metric)}" for split in self.splits]
        costs = [self.noun, "bytes"] if has_own_column else ["bytes"]
        rows = [["model", "cap", *costs, "working bytes", *scores]]
        for point in [*self.trees, *filter(None, [self.linear, self.teacher])]:
            own = [point.cost] if has_own_column else []
            counts = [point.cap, *own, point.n_bytes, point.working_bytes]
            values = [point.scores[split] for split in self.splits]
            rows.append(
                [
                    folder + point.name if point.cap else point.name,
                    *("" if count is None else f"{count:,}" for count in counts),
                    *("" if value is None else metric_value(self.metric, value) for value in values),
                ]
            )
        return rows

    def notes(self) -> list[str]:
        """Say what a reader of the table could otherwise get wrong."""
        notes = []
        shown = {point.cap for point in self.trees}
        if missing := [f"{cap:,}" for cap in self.caps if cap not in shown]:
            caps = f"cap of {missing[0]}" if len(missing) == 1 else f"caps of {' and '.join(missing)}"
            notes.append(
                f"The {caps} gave no tree that beats the others for its cost, on the validation rows."
            )
        if self.is_refitted:
            notes.append("The trees' validation figures are from before they were trained on those rows too.")
        if "test" in self.splits:
            notes.append("Choose among them by the validation figures, so that the test's stay unbiased.")
        return notes
