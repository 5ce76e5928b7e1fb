"""Reads ONNX models in QDQ form."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from tilewright.errors import InputError
from tilewright.formats.networks import layers
from tilewright.formats.networks.layers import Activation, Network, Unsupported, require
from tilewright.formats.networks.onnx_graph import Graph, Proto, Quantised, Stored, attributes, onnx, plain
from tilewright.formats.networks.onnx_operators import OPERATORS

_QUANTISE = (
    "Quantise it with onnxruntime.quantization.quantize_static, with quant_format=QuantFormat.QDQ and "
    "weight_type=QuantType.QInt8."
)


def read_onnx(path: Path, content: bytes) -> Network:
    return read_graph(path, content)[0]


def read_graph(path: Path, content: bytes) -> tuple[Network, Mapping[str, Stored]]:
    """Also gives how each of the file's tensors is stored."""
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load_model_from_string(content)
        onnx.load_external_data_for_model(model, str(path.parent))
        onnx.checker.check_model(model)
    except (DecodeError, ValueError, onnx.checker.ValidationError) as error:
        raise InputError(f"{layers.broken(path, 'ONNX')} ONNX says: {str(error).splitlines()[0]}") from error
    graph, nodes = Graph(model), list(model.graph.node)
    if not any(node.op_type == "DequantizeLinear" and _feeds_a_layer(graph, node) for node in nodes):
        raise InputError(
            f"{path} is not quantised in QDQ form: no layer follows a DequantizeLinear. {_QUANTISE}"
        )
    for node in nodes:
        _fold(graph, node)
    try:
        inputs = [_input(graph, each) for each in model.graph.input if each.name not in graph.constants]
    except Unsupported as error:
        raise InputError(f"In {path}, {error}.") from error

    problems = []
    for number, node in enumerate(nodes):
        try:
            _read(graph, node)
        except (Unsupported, ValueError, IndexError) as error:
            problems.append(f"{number} {node.op_type}{f' ({node.name})' * bool(node.name)}: {error}")
    if problems:
        others = f"Replace those layers, or cut the model before them. These are supported: {', '.join(OPERATORS)}."
        quantising = any("quantised" in problem or "int8" in problem for problem in problems)
        raise layers.refusal(path, problems, _QUANTISE if quantising else others)
    outputs = [_output(graph, graph.tensors[name]) for name in graph.outputs if name in graph.tensors]
    return layers.network_of(path, inputs, outputs, graph.layers), graph.tensors


def _feeds_a_layer(graph: Graph, node: Proto) -> bool:
    return any(reader.op_type in OPERATORS for reader in graph.readers[node.output[0]])


def _fold(graph: Graph, node: Proto) -> bool:
    """Works out a node whose inputs are constants. Gives whether its output is known."""
    name, constants = node.output[0], graph.constants
    if name in constants or name in graph.quantised:
        return True
    if node.op_type == "Shape" and node.input[0] in graph.tensors:
        given = {node.input[0]: np.broadcast_to(np.int8(0), graph.tensors[node.input[0]].shape)}
    elif all(each in constants for each in node.input if each):
        given = {each: constants[each] for each in node.input if each}
    else:
        return False
    if node.op_type == "DequantizeLinear":
        words, shape = given[node.input[0]], [1] * given[node.input[0]].ndim
        if graph.operand(node, 1).size > 1:
            shape[attributes(node).get("axis", 1)] = -1
        scales, zeros = (
            np.asarray(graph.operand(node, 1), np.float64),
            np.asarray(graph.operand(node, 2, 0), np.int64),
        )
        if scales.ndim < 2:
            graph.quantised[name] = Quantised(words, scales.reshape(shape), zeros.reshape(shape))
        return scales.ndim < 2
    if node.domain:
        return False
    from onnx.reference import ReferenceEvaluator

    results = ReferenceEvaluator(node, opsets={"": graph.opset}).run(None, given)
    constants.update(zip(node.output, map(np.asarray, results), strict=True))
    return True


def _read(graph: Graph, node: Proto) -> None:
    if _fold(graph, node):
        return
    known = [name for name in node.input if name in graph.tensors]
    if known or node.op_type not in ("Shape", "Gather", "Slice", "Cast"):
        require(node.op_type in OPERATORS, "this operator is not supported")
    # What follows a layer that was refused has no input to be checked against.
    if all(
        name in known or name in graph.constants or name in graph.quantised for name in node.input if name
    ):
        require(
            known and (node.op_type in ("Add", "Concat") or known[0] == node.input[0]),
            "its input is a constant",
        )
        graph.tensors[node.output[0]] = OPERATORS[node.op_type](graph, node, graph.tensors[known[0]])


def _input(graph: Graph, port: Proto) -> Activation:
    """A free batch size is 1."""
    sizes = [size.dim_value for size in port.type.tensor_type.shape.dim]
    require(sizes and all(sizes[1:]), f"{port.name} has a size that is not fixed. Export it with fixed sizes")
    unsigned = port.type.tensor_type.elem_type == onnx.TensorProto.UINT8
    first = next((node for node in graph.readers[port.name] if node.op_type == "DequantizeLinear"), None)
    steps = graph.stated(first) if first else graph.steps_for(port.name)
    if steps is None or (first and steps.unsigned != unsigned):
        raise Unsupported(f"{port.name} is not quantised with one scale and zero point. {_QUANTISE[:-1]}")
    x = inside = Activation(port.name, (sizes[0] or 1, *sizes[1:]), steps.scale, steps.zero)
    if steps.unsigned:
        x = replace(inside, zero=inside.zero + 128, signed=False)
        graph.layers.append(layers.Quantize(inputs=(x,), output=inside))
    graph.tensors[port.name] = Stored(inside, plain(len(sizes)), steps.unsigned)
    return x


def _output(graph: Graph, stored: Stored) -> Activation:
    y = graph.stored_as(stored, plain(len(stored.order))).activation
    if not stored.unsigned and any(layer.output is y for layer in graph.layers):
        return y
    outside = replace(y, zero=y.zero + 128 * stored.unsigned, signed=not stored.unsigned)
    graph.layers.append(layers.Quantize(inputs=(y,), output=outside))
    return outside
