"""A readable tree in full. Whoever follows this text by hand gets the model's answers."""

from collections.abc import Iterator

from ant_nas.data.preprocessing import Preprocessing
from ant_nas.model.nodes import Branch, Node, NodePath
from ant_nas.predictor.explaining.formulas import Wording
from ant_nas.predictor.storing.serialization import Member

_INDENT = "    "


def listing(member: Member, preprocessing: Preprocessing) -> str:
    wording = Wording(preprocessing)
    shares = dict(zip(member.tree.leaves(), member.shares, strict=True))

    def lines(node: Node, path: NodePath) -> Iterator[str]:
        if not isinstance(node, Branch):
            constant, *terms = wording.formula(node)
            share = f"{shares[path]:.0%}" if shares[path] >= 0.01 else "under 1%"
            remark = f"  # leaf {path}, {share} of the rows" if path else ""
            yield from [constant + remark, *terms]
            return
        yield f"if {wording.question(node)}:"
        yield from (_INDENT + line for line in lines(node.left, path + "L"))
        first, *rest = lines(node.right, path + "R")
        if isinstance(node.right, Branch):
            yield from [f"else {first}", *rest]
        else:
            yield from ["else:", *(_INDENT + line for line in [first, *rest])]

    body = lines(member.tree.root, "")
    return "\n".join(
        [f"{wording.subject()} =", *(_INDENT + line for line in body), *wording.notes(member.tree)]
    )
