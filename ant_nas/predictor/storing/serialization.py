"""A model as plain data: a manifest, and the bytes of its weights."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import safetensors.torch
from pydantic import Field
from torch import Tensor

from ant_nas.common.errors import InputError, listing
from ant_nas.common.schema import Schema
from ant_nas.data.preprocessing import Preprocessing
from ant_nas.data.rows import Rows
from ant_nas.model.architecture import Architecture, weights_of
from ant_nas.model.likelihoods import Categorical, CompressedGaussian
from ant_nas.model.lowered.fixed_point import Scales
from ant_nas.model.mixture import Inference
from ant_nas.model.modules import registry
from ant_nas.model.modules.part import Part
from ant_nas.model.quantisation import Precision
from ant_nas.model.torch_state import seeded, torch_defaults
from ant_nas.model.tree import Tree
from ant_nas.predictor.calibration.intervals import Intervals
from ant_nas.predictor.scoring.evaluation import score_both
from ant_nas.predictor.scoring.metrics import Metric, Scores
from ant_nas.predictor.scoring.predictions import Thresholds
from ant_nas.predictor.signature import Signature

FORMAT = 3
"""2 added thresholds, weights, compressed targets, intervals and validation scores. 3 added the origins of
columns, the floors and units of targets, test scores, and how the rows were split."""


class Tested(Schema):
    """A model's scores on its run's test rows."""

    rows: int
    scores: dict[str, Scores]
    """By inference mode."""
    inference: Inference
    confidence: dict[str, list[float]]
    """These are for that mode alone."""


class Scoring(NamedTuple):
    """How a tree that was just fitted got its validation scores, so that an ensemble can get its own."""

    tree: Tree
    """As it was then, before any training on the validation rows."""
    rows: Rows
    metric: Metric | None


@dataclass(frozen=True)
class Member:
    """One tree of a model."""

    tree: Tree
    shares: Sequence[float]
    """The share of the validation rows that ended at each leaf."""
    validation: dict[str, Scores] | None = None
    """The scores of the model that this tree makes up, alone or with others."""
    intervals: Intervals | None = None
    scoring: Scoring | None = None
    """It is never stored."""
    before_refit: Mapping[str, Tensor] = field(default_factory=dict)
    """A refitted tree keeps the weights that had not seen the validation rows, for growth to go on from."""
    test: Tested | None = None
    """Like `validation`, it is of the whole model."""
    has_seen_all: bool = False
    """Whether it was refitted on all the rows, the test's too. All its scores are then from before."""


def assembled(members: Sequence[Member]) -> list[Member]:
    """Trees as one model. If they were just fitted, each gets the validation scores of the whole."""
    scorings = [member.scoring for member in members if member.scoring]
    changes: dict[str, Any] = {"scoring": None}
    if len(scorings) == len(members) > 1:
        first = scorings[0]
        changes["validation"] = score_both([each.tree for each in scorings], first.rows, first.metric)
    return [replace(member, **changes) for member in members]


class _StoredTree(Schema):
    architecture: Architecture
    shares: tuple[float, ...]
    precision: Precision = "float32"
    scales: tuple[Scales, ...] = ()
    """One for each of the root's `parts`, if it was trained for int8 with fixed scales."""
    thresholds: Thresholds = None
    offset: float | None = None
    intervals: Intervals | None = None
    validation: dict[str, Scores] | None = None
    test: Tested | None = None
    has_seen_all: bool = False


class UserModule(Schema):
    role: registry.Role
    name: str
    provider: str

    @property
    def is_registered(self) -> bool:
        return registry.is_users(self.role, self.name)


class Manifest(Schema):
    """The content of `model.json`."""

    format: int
    weights: str = Field(pattern=r"^[\w-]+\.safetensors$")
    sha256: str
    user_modules: tuple[UserModule, ...]
    preprocessing: Preprocessing
    trees: tuple[_StoredTree, ...] = Field(min_length=1)

    @property
    def has_seen_all(self) -> bool:
        return any(tree.has_seen_all for tree in self.trees)

    def describes(self, weights: bytes) -> bool:
        return hashlib.sha256(weights).hexdigest() == self.sha256


def modules_in(members: Sequence[Member]) -> list[tuple[registry.Role, str]]:
    parts = (module for member in members for module in member.tree.modules() if isinstance(module, Part))
    return sorted({(part.role, part.spec.name) for part in parts})


def weights_name(digest: str) -> str:
    return f"weights-{digest[:8]}.safetensors"


def scored_digest(member: Member) -> str:
    """Return the digest that this tree had as a model of its own, before any refit."""
    own = member.before_refit or weights_of(member.tree)
    return hashlib.sha256(safetensors.torch.save({f"0.{key}": own[key] for key in own})).hexdigest()


def serialize(members: Sequence[Member], preprocessing: Preprocessing) -> tuple[Manifest, bytes]:
    tensors = {
        prefix + key: tensor
        for n, member in enumerate(members)
        for prefix, own in [(f"{n}.", weights_of(member.tree)), (f"before_refit.{n}.", member.before_refit)]
        for key, tensor in own.items()
    }
    weights = safetensors.torch.save(tensors)
    digest = hashlib.sha256(weights).hexdigest()
    manifest = Manifest(
        format=FORMAT,
        weights=weights_name(digest),
        sha256=digest,
        user_modules=tuple(
            UserModule(role=role, name=name, provider=provider)
            for role, name in modules_in(members)
            if (provider := registry.provider(role, name))
        ),
        preprocessing=preprocessing,
        trees=tuple(
            _StoredTree(
                architecture=Architecture.of(member.tree.root),
                shares=tuple(member.shares),
                precision=member.tree.root.precision,
                scales=tuple(part.scales for part in member.tree.root.parts if part.scales),
                thresholds=getattr(member.tree.likelihood, "thresholds", None),
                offset=getattr(member.tree.likelihood, "offset", None),
                intervals=member.intervals,
                validation=member.validation if are_finite(member.validation or {}) else None,
                test=member.test,
                has_seen_all=member.has_seen_all,
            )
            for member in members
        ),
    )
    return manifest, weights


def are_finite(validation: dict[str, Scores]) -> bool:
    return all(math.isfinite(value) for scores in validation.values() for value in scores.values())


@torch_defaults()
def deserialize(manifest: Manifest, weights: bytes, source: object) -> list[Member]:
    """`source` is what errors call the manifest."""
    if absent := [module for module in manifest.user_modules if not module.is_registered]:
        modules = listing(f"the {module.role} {module.name!r} from {module.provider}" for module in absent)
        raise InputError(
            f"{source} uses {modules}. Import the code that registers it before loading; on the command "
            "line, add --plugin MODULE_OR_FILE."
        )
    tensors = safetensors.torch.load(weights)
    signature = Signature.of(manifest.preprocessing)
    members = []
    for n, stored in enumerate(manifest.trees):
        try:
            with seeded(0):
                tree = signature.restore(stored.architecture, _under(f"{n}.", tensors))
        except InputError as error:
            raise InputError(f"{source}: {error}") from error
        tree.root.set_precision(stored.precision)
        _restore_scales(tree, stored.scales, source)
        if isinstance(tree.likelihood, Categorical):
            tree.likelihood.thresholds = stored.thresholds
        elif isinstance(tree.likelihood, CompressedGaussian):
            tree.likelihood.offset = stored.offset or 0.0
        before = _under(f"before_refit.{n}.", tensors)
        member = Member(tree, stored.shares, stored.validation, stored.intervals, before_refit=before)
        members.append(replace(member, test=stored.test, has_seen_all=stored.has_seen_all))
    return members


def _restore_scales(tree: Tree, scales: Sequence[Scales], source: object) -> None:
    if not scales:
        return
    parts = tree.root.parts
    if len(scales) != len(parts):
        raise InputError(f"{source} is damaged: it has scales for {len(scales)} of {len(parts)} modules.")
    for part, each in zip(parts, scales, strict=True):
        part.scales = each


def _under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}


def parse_manifest(text: str | bytes, source: object) -> Manifest:
    try:
        content = json.loads(text)
        version = int(content["format"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{source} is damaged: {error!r}") from None
    if version > FORMAT:
        raise InputError(
            f"{source} has format {version}, which is newer than this ant-nas reads. Upgrade ant-nas."
        )
    return Manifest.parse(content, f"{source} is damaged")
