"""Looking into a readable tree: one whose routers ask about a column, and whose leaves add a few terms."""

from ant_nas.model.modules.readable import Question, Sum
from ant_nas.model.nodes import Node
from ant_nas.model.terms import Term


def is_readable(root: Node) -> bool:
    """Growth never mixes these modules with others, so one tells."""
    return isinstance(root.own_part.module, Question | Sum)


def question_of(branch: Node) -> Term:
    """Return the step that is 1 for the inputs that go right."""
    module = branch.own_part.module
    assert isinstance(module, Question)
    return module.terms[0]


def sum_of(leaf: Node) -> Sum:
    module = leaf.own_part.module
    assert isinstance(module, Sum)
    return module
