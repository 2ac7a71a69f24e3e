"""What an export says of the model that it was made from, so that a deployed file can be traced back."""

from collections.abc import Sequence
from typing import Any

from ant_nas.data.preprocessing import Preprocessing
from ant_nas.predictor.storing.serialization import Member, serialize


def provenance(members: Sequence[Member], preprocessing: Preprocessing) -> dict[str, Any]:
    """docs/export.md explains each key."""
    manifest, _ = serialize(members, preprocessing)
    first = manifest.trees[0]
    # The trees of an ensemble that was never scored as one each have their own scores.
    are_one = all(tree.validation == first.validation for tree in manifest.trees)
    split = preprocessing.split
    return {
        "sha256": manifest.sha256,
        "precision": first.precision,
        "validation": first.validation if are_one else None,
        "test": first.test and first.test.model_dump(),
        "refitted": any(member.before_refit for member in members),
        "scored_before_refit": manifest.has_seen_all,
        "split": split and split.model_dump(mode="json"),
    }
