"""All of a tree as nested entries, which the report lets its reader fold and unfold."""

from dataclasses import dataclass

from ant_nas.model.nodes import Branch, Node, NodePath
from ant_nas.predictor.storing.serialization import Member
from ant_nas.report.tree.profile import NodeProfile, Profile
from ant_nas.report.tree.text import describe_part, describe_router


@dataclass(frozen=True)
class Outline:
    path: NodePath
    modules: str
    share: float
    n_leaves: int
    stats: NodeProfile | None
    children: tuple["Outline", ...]

    @classmethod
    def of(cls, member: Member, profile: Profile | None) -> "Outline":
        shares = dict(zip(member.tree.leaves(), member.shares, strict=True))

        def entry(node: Node, path: NodePath) -> Outline:
            turns = "LR" if isinstance(node, Branch) else ""
            children = tuple(entry(member.tree.node(path + turn), path + turn) for turn in turns)
            own = (
                describe_router(node)
                if isinstance(node, Branch)
                else f"solver {describe_part(node.own_part)}"
            )
            parts = [*map(describe_part, node.transformers), own]
            share = sum(child.share for child in children) if children else shares[path]
            stats = profile.nodes.get(path) if profile else None
            return cls(
                path=path,
                modules=" → ".join(parts),
                share=profile.share(path) if profile and stats else share,
                n_leaves=sum(child.n_leaves for child in children) or 1,
                stats=stats,
                children=children,
            )

        return entry(member.tree.root, "")
