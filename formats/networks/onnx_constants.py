"""Works out the nodes of an ONNX graph that depend only on constants and on shapes."""

import numpy as np

from tilewright.formats.networks.layers import Unsupported, require
from tilewright.formats.networks.onnx_graph import (
    MOVES,
    OnnxGraph,
    Proto,
    QuantisedConstant,
    attributes,
    onnx,
)
from tilewright.formats.networks.operators import ONNX_OPERATORS

_RANDOM = ("Random", "Bernoulli", "Multinomial")
_INTEGERS = ("int2", "uint2", "int4", "uint4", "int8", "uint8", "int16", "uint16", "int32")


def fold(graph: OnnxGraph, node: Proto) -> bool:
    """Gives whether the node's output is now a constant."""
    if graph.is_constant(node.output[0]):
        return True
    if node.op_type == "Shape" and node.input[0] in graph.tensors:
        given = {node.input[0]: np.broadcast_to(np.int8(0), graph.tensors[node.input[0]].shape)}
    elif all(map(graph.is_constant, filter(None, node.input))):
        if node.op_type == "DequantizeLinear":
            graph.quantised[node.output[0]] = _quantised_constant(graph, node)
            return True
        given = {name: graph.operand(node, place) for place, name in enumerate(node.input) if name}
        given |= {name: np.asarray(given[name], np.float32) for name in given.keys() & graph.quantised.keys()}
    else:
        return False
    # A subgraph may read any tensor, whatever the node's own inputs are.
    branches = any(each.type == onnx.AttributeProto.GRAPH for each in node.attribute)
    require(
        not (node.domain or branches or node.op_type.startswith(_RANDOM)), "this operator is not supported"
    )
    if node.op_type in MOVES and (moved := graph.quantised.get(node.input[0])):
        whole = (np.broadcast_to(each, moved.words.shape) for each in moved)
        parts = (graph.evaluated(node, given | {node.input[0]: each}) for each in whole)
        for name, words, scales, zeros in zip(node.output, *parts, strict=True):
            graph.quantised[name] = QuantisedConstant(words, _shrunk(scales), _shrunk(zeros))
    else:
        graph.constants.update(zip(node.output, graph.evaluated(node, given), strict=True))
    return True


def _shrunk(array: np.ndarray) -> np.ndarray:
    """The least array that is broadcast to this one."""
    for axis in range(array.ndim):
        first = array.take([0], axis)
        array = first if (array == first).all() else array
    return array


def _quantised_constant(graph: OnnxGraph, node: Proto) -> QuantisedConstant:
    check_operator(node)
    name, words, scales = node.input[0], graph.operand(node, 0), graph.scales(node)
    require(words.dtype.name in _INTEGERS, f"{name} is {words.dtype.name}, not int8")
    zeros, shape = np.asarray(graph.operand(node, 2, 0)).astype(np.int64), [1] * words.ndim
    if scales.size > 1:
        axis = attributes(node).get("axis", 1)
        require(scales.shape == (words.shape[axis],), f"the scales of {name} do not run along axis {axis}")
        shape[axis] = -1
    narrow = words.dtype.name.endswith(("int2", "int4"))
    return QuantisedConstant(
        words.astype(np.int8) if narrow else words,
        scales.reshape(shape),
        zeros.reshape(shape if zeros.size > 1 else [1] * words.ndim),
    )


def check_operator(node: Proto) -> None:
    """Refuses an operator, or an attribute of one, whose meaning is not known here."""
    # onnxruntime's own pair differs from the standard one only in the types that it allows.
    alike = node.domain == "com.microsoft" and node.op_type in ("QuantizeLinear", "DequantizeLinear")
    require(node.domain in ("", "ai.onnx") or alike, f"the operators of {node.domain} are not supported")
    require(node.op_type in ONNX_OPERATORS, "this operator is not supported")
    if unknown := attributes(node).keys() - ONNX_OPERATORS[node.op_type].attributes:
        raise Unsupported(f"its attribute {min(unknown)} is not known")
