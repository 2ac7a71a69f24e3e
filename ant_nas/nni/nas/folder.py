"""The folder in which `GrowthStrategy` and its trials keep their state."""

from dataclasses import dataclass, replace
from pathlib import Path

from ant_nas.common.errors import InputError, listing
from ant_nas.common.files import json_object_in, refuse_to_replace, write_json
from ant_nas.config.identity import Identity
from ant_nas.config.problem import Problem
from ant_nas.growth.candidates import Proposal
from ant_nas.migrations.readings import as_read_before
from ant_nas.migrations.runs import resume
from ant_nas.nni.nas.model_space import ANTSpace
from ant_nas.search.run.folder import FORMAT, read_json

_REMEDY = "give another `out`"


@dataclass(frozen=True)
class StrategyFolder:
    root: Path

    @property
    def tree(self) -> Path:
        return self.root / "tree.safetensors"

    @property
    def best(self) -> Path:
        return self.root / "best"

    def candidate(self, proposal: Proposal) -> Path:
        return self.root / f"candidate-{proposal.step}-{proposal.name}.safetensors"

    def join(self, space: ANTSpace) -> Problem:
        """Claim a new folder, or check that this growth began here. Give the problem as it began."""
        path = self.root / "growth.json"
        problem = space._problem
        seed = problem.study.settings.seed
        refuse_to_replace(path, _REMEDY, is_own=lambda path: "space_origin" in json_object_in(path))
        if not path.exists():
            for other in [self.best, self.tree, *self.root.glob("candidate-*.safetensors")]:
                refuse_to_replace(other, _REMEDY)
            record = Identity.of(problem.study, problem.data).model_dump(mode="json")
            record["settings"]["seed"] = seed
            write_json(path, {"format": FORMAT, **record})
            return problem
        stored = read_json(path)
        problem = as_read_before(problem, stored.get("data", ""), space._read)
        study, changed, _ = resume(stored, problem, f"{path} is damaged")
        if (begun := stored["settings"]["seed"]) != seed:
            changed.append(f"seed ({begun} before, {seed} now)")
        if changed:
            raise InputError(
                f"{self.root} cannot be resumed, because these differ: {listing(changed)}. "
                "Give another `out`."
            )
        return replace(problem, study=study)
