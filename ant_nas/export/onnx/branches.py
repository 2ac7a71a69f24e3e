"""Making an ONNX graph jump over each side of a router that no row takes.

A side is NonZero, all that is computed from those rows, and the ScatterND that puts its answers back. Without
rows that changes nothing, but calling its operators takes a small tree longer than its arithmetic does.
`torch.cond` would say the same, but takes minutes to trace when it is nested.
"""

from collections.abc import Iterator

from onnx import GraphProto, NodeProto, TensorProto, helper

_RESHAPES = ("Reshape", "Squeeze", "Transpose", "Unsqueeze")


def skip_empty_sides(graph: GraphProto) -> None:
    """Put each side into an If, the innermost first."""
    nodes = list(graph.node)
    weights = {tensor.name: tensor for tensor in graph.initializer}
    makers = {name: node for node in nodes for name in node.output}
    for scatter in [node for node in nodes if node.op_type == "ScatterND"]:
        source = makers.get(scatter.input[1])
        while source and source.op_type in _RESHAPES:
            source = makers.get(source.input[0])
        if source and source.op_type == "NonZero":
            nodes = _with_if(nodes, source.output[0], scatter, weights)

    outer = {name for node in nodes for name in node.output}
    shapes = [info for info in graph.value_info if info.name in outer]
    for field, content in [("node", nodes), ("initializer", weights.values()), ("value_info", shapes)]:
        graph.ClearField(field)
        getattr(graph, field).extend(content)


def _with_if(
    nodes: list[NodeProto], rows: str, scatter: NodeProto, weights: dict[str, TensorProto]
) -> list[NodeProto]:
    """Weights that only this side uses move into it, out of `weights`, where a runtime can fuse them."""
    position = next(n for n, node in enumerate(nodes) if node is scatter)
    before = []
    side = []
    after = nodes[position + 1 :]
    inner = {rows}
    for node in nodes[:position]:
        if inner.isdisjoint(_reads(node)):
            before.append(node)
        else:
            side.append(node)
            inner.update(node.output)
    outside = {name for node in [*before, *after] for name in _reads(node)} | {scatter.input[0]}
    if not inner.isdisjoint(outside):  # a user's module does something else with such rows
        return nodes

    answer = scatter.output[0]
    own = sorted({name for node in side for name in _reads(node)} & weights.keys() - outside)

    def branch(name: str, body: list[NodeProto], tensors: list[TensorProto]) -> GraphProto:
        return helper.make_graph(body, name, [], [helper.make_empty_tensor_value_info(name)], tensors)

    taken, skipped, n_rows, has_rows = (f"{answer}_{word}" for word in ("taken", "skipped", "size", "any"))
    side.append(helper.make_node("ScatterND", scatter.input, [taken]))
    side[-1].attribute.extend(scatter.attribute)
    choice = helper.make_node(
        "If",
        [has_rows],
        [answer],
        then_branch=branch(taken, side, [weights.pop(name) for name in own]),
        else_branch=branch(skipped, [helper.make_node("Identity", scatter.input[:1], [skipped])], []),
    )
    test = [
        helper.make_node("Size", [rows], [n_rows]),
        helper.make_node("Cast", [n_rows], [has_rows], to=TensorProto.BOOL),
    ]
    return [*before, *test, choice, *after]


def _reads(node: NodeProto) -> Iterator[str]:
    yield from filter(None, node.input)
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _reads(inner)
