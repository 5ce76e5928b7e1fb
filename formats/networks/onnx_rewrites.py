"""Rewrites the nodes of an ONNX graph as those that the readers know: QOperator form as QDQ form, and the nodes of a
decomposed layer norm as one or two."""

from collections.abc import Iterator, Sequence

import numpy as np

from tilewright.formats.networks.onnx_graph import OnnxGraph, Proto, attributes, onnx

VARIANCE, CENTRED_QUOTIENT, NORMAL = "layer norm's variance", "layer norm's quotient", "layer norm's core"
"""Operators that no file has. Each has the attribute `axes`."""
_ON_ONE = ("Sigmoid", "LeakyRelu", "AveragePool", "GlobalAveragePool", "Softmax")
_QUANTISED_OPERATORS = {
    **{("", f"QLinear{kind}"): kind for kind in ("Conv", "MatMul")},
    **{("com.microsoft", f"QLinear{kind}"): kind for kind in ("Add", "Mul", "Concat", *_ON_ONE)},
    ("com.microsoft", "QGemm"): "Gemm",
}


def in_qdq_form(node: Proto, opset: int) -> Iterator[Proto]:
    """The node itself, unless its quantisation is built in."""
    kind, given, names = (
        _QUANTISED_OPERATORS.get((node.domain, node.op_type)),
        attributes(node),
        [*node.input],
    )
    names += [""] * (9 - len(names)) * (kind != "Concat")
    if kind == "Concat":
        steps, operands, bias = names[:2], [names[n : n + 3] for n in range(2, len(names), 3)], ""
    elif kind in _ON_ONE:
        steps, operands, bias = names[3:5], [names[:3]], ""
    else:
        operands = [names[:3], names[3:6]]
        steps, bias = (names[7:9], names[6]) if kind == "Gemm" else (names[6:8], "".join(names[8:9]))
    if not kind or not all(steps):
        yield node
        return
    # An attribute that stays, and that the plain operator lacks, is refused there.
    if not given.get("channels_last"):
        given.pop("channels_last", None)
    if (given.get("opset", opset) >= 13) == (opset >= 13):
        given.pop("opset", None)
    make, y = onnx.helper.make_node, node.output[0]
    axis = 0 if kind == "Conv" or given.get("transB") else -1
    if bias:
        yield make("Mul", [operands[0][1], operands[1][1]], [f"{y}'s bias scale"], node.name)
        operands.append([bias, f"{y}'s bias scale"])
    reals = [f"{y}'s operand {n}" for n in range(len(operands))]
    for operand, real in zip(operands, reals, strict=True):
        yield make("DequantizeLinear", operand, [real], node.name, axis=axis)
    yield make(kind, reals, [f"{y} in floats"], node.name, **given)
    yield make("QuantizeLinear", [f"{y} in floats", *steps], [y], node.name)


def with_layer_norms(graph: OnnxGraph, nodes: Sequence[Proto]) -> list[Proto | None]:
    """For each node, itself, another, or None if nothing reads it any more. Constants have been worked out."""
    makers = {name: node for node in nodes for name in node.output if not node.domain}

    def made(name: str, kind: str) -> Proto | None:
        return node if (node := makers.get(name)) and node.op_type == kind else None

    def mean(name: str) -> tuple[str, list[int]] | None:
        """Of what, and along which axes."""
        if not (node := made(name, "ReduceMean")) or not attributes(node).get("keepdims", 1):
            return None
        axes = graph.constants.get(node.input[-1], attributes(node).get("axes", []))
        return (node.input[0], sorted(map(int, axes))) if len(axes) else None

    def centred(name: str) -> tuple[str, list[int]] | None:
        found = (node := made(name, "Sub")) and mean(node.input[1])
        return found if node and found and found[0] == node.input[0] else None

    def variance(name: str) -> tuple[str, list[int]] | None:
        if not (outer := mean(name)) or not (node := made(outer[0], "Pow") or made(outer[0], "Mul")):
            return None
        power = np.ravel(graph.constants.get(node.input[1], [])).tolist()
        squares = power == [2] if node.op_type == "Pow" else node.input[0] == node.input[1]
        return found if squares and (found := centred(node.input[0])) and found[1] == outer[1] else None

    def rewritten(node: Proto) -> Proto:
        make = onnx.helper.make_node
        if found := variance(node.output[0]):
            return make(VARIANCE, found[:1], node.output, node.name, axes=found[1])
        if not made(node.output[0], "Div") or not (found := centred(node.input[0])):
            return node
        total = (root := made(node.input[1], "Sqrt")) and made(root.input[0], "Add")
        if (
            total
            and variance(total.input[0]) == found
            and np.size(graph.constants.get(total.input[1], [])) == 1
        ):
            epsilon = float(graph.constants[total.input[1]].item())
            return make(NORMAL, found[:1], node.output, node.name, axes=found[1], epsilon=epsilon)
        return make(CENTRED_QUOTIENT, [found[0], node.input[1]], node.output, node.name, axes=found[1])

    read, kept = set(graph.outputs), list[Proto | None]()
    for node in map(rewritten, reversed(nodes)):
        spare = read.isdisjoint(node.output) and any(graph.readers[name] for name in node.output)
        kept.append(None if spare else node)
        read.update(() if spare else node.input)
    return kept[::-1]
