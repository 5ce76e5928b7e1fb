"""Reads ONNX models in QDQ form."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from tilewright.errors import InputError
from tilewright.formats.networks import layers
from tilewright.formats.networks.layers import Activation, Network, Unsupported, require
from tilewright.formats.networks.onnx_graph import (
    BYTES,
    FLOATS,
    KEEP_ORDER,
    OnnxGraph,
    Proto,
    QuantisedConstant,
    StoredTensor,
    attributes,
    onnx,
    plain,
    type_name,
)
from tilewright.formats.networks.operators import ONNX_OPERATORS

_QUANTISE = (
    "Quantise it with onnxruntime.quantization.quantize_static, with quant_format=QuantFormat.QDQ and "
    "weight_type=QuantType.QInt8."
)
_OTHER_FORMS = ("QLinear", "QGemm", "DynamicQuantize", "ConvInteger", "MatMulInteger")
"""How the names of operators start that have their quantisation built in."""
_RANDOM = ("Random", "Bernoulli", "Multinomial")
_INTEGERS = ("int2", "uint2", "int4", "uint4", "int8", "uint8", "int16", "uint16", "int32")
_ON_INTEGERS = (*KEEP_ORDER, "Concat", "DequantizeLinear")
_MALFORMED = (Unsupported, ValueError, IndexError, TypeError)
"""What a node raises if its inputs or attributes do not suit it."""


def read_onnx(path: Path, content: bytes) -> Network:
    return read_graph(path, content)[0]


def read_graph(path: Path, content: bytes) -> tuple[Network, Mapping[str, StoredTensor]]:
    """Also gives how each of the file's tensors is stored."""
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load_model_from_string(content)
        onnx.load_external_data_for_model(model, str(path.parent))
        onnx.checker.check_model(model)
        graph, nodes = OnnxGraph(model), list(model.graph.node)
    except (DecodeError, ValueError, OSError, onnx.checker.ValidationError) as error:
        raise InputError(f"{layers.broken(path, 'ONNX')} ONNX says: {str(error).splitlines()[0]}") from error
    kinds = {node.op_type for node in nodes}
    if not kinds & {"QuantizeLinear", "DequantizeLinear"} or any(k.startswith(_OTHER_FORMS) for k in kinds):
        raise InputError(
            f"{path} is not quantised in QDQ form, where layers follow a DequantizeLinear. {_QUANTISE}"
        )
    for node in nodes:
        # The node fails again below, where it is reported.
        with suppress(*_MALFORMED):
            _fold(graph, node)
    try:
        inputs = [_input(graph, each) for each in model.graph.input if each.name not in graph.constants]
    except _MALFORMED as error:
        raise InputError(f"In {path}, {error}.") from error

    problems = []
    for number, node in enumerate(nodes):
        try:
            _read(graph, node)
        except _MALFORMED as error:
            quantising = "quantised" in str(error) or "int8" in str(error)
            others = f"{layers.REPLACE} These are supported: {', '.join(sorted(ONNX_OPERATORS))}."
            layer = f"{number} ({node.name})" if node.name else str(number)
            problems.append(
                layers.Problem(node.op_type, layer, str(error), _QUANTISE if quantising else others)
            )
    if problems:
        raise layers.refusal(path, problems)
    if other := [name for name in graph.outputs if name not in graph.tensors]:
        raise InputError(f"In {path}, the output {other[0]} is not a layer's result. Export it without that.")
    outputs = [_output(graph, graph.tensors[name]) for name in graph.outputs]
    return replace(layers.network_of(path, inputs, outputs, graph.layers), ties_to_even=True), graph.tensors


def _fold(graph: OnnxGraph, node: Proto) -> bool:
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
        graph.quantised[name] = _quantised_constant(graph, node)
        return True
    # A subgraph may read any tensor, whatever the node's own inputs are.
    branches = any(each.type == onnx.AttributeProto.GRAPH for each in node.attribute)
    require(
        not (node.domain or branches or node.op_type.startswith(_RANDOM)), "this operator is not supported"
    )
    from onnx.reference import ReferenceEvaluator

    try:
        results = ReferenceEvaluator(node, opsets={"": graph.opset}).run(None, given)
    except Exception as error:
        raise Unsupported(f"its constant result cannot be worked out ({error})") from error
    constants.update(zip(node.output, map(np.asarray, results), strict=True))
    return True


def _quantised_constant(graph: OnnxGraph, node: Proto) -> QuantisedConstant:
    _check_operator(node)
    name, words, scales = node.input[0], graph.operand(node, 0), graph.scales(node)
    require(words.dtype.name in _INTEGERS, f"{name} is {words.dtype.name}, not int8")
    zeros, shape = np.asarray(graph.operand(node, 2, 0)).astype(np.int64), [1] * words.ndim
    if scales.size > 1:
        axis = attributes(node).get("axis", 1)
        require(scales.shape == (words.shape[axis],), f"the scales of {name} do not run along axis {axis}")
        shape[axis] = -1
    narrow = words.dtype.name.endswith(("int2", "int4"))
    return QuantisedConstant(
        words.astype(np.int8) if narrow else words, scales.reshape(shape), zeros.reshape(shape)
    )


def _read(graph: OnnxGraph, node: Proto) -> None:
    if _fold(graph, node):
        return
    known = [name for name in node.input if name in graph.tensors]
    if known or node.op_type not in ("Shape", "Gather", "Slice", "Cast"):
        _check_operator(node)
    # What follows a layer that was refused has no input to be checked against.
    if all(
        name in known or name in graph.constants or name in graph.quantised for name in node.input if name
    ):
        require(
            known and (node.op_type in ("Add", "Concat") or known[0] == node.input[0]),
            "its input is a constant",
        )
        graph.tensors[node.output[0]] = _apply_operator(graph, node, graph.tensors[known[0]])


def _input(graph: OnnxGraph, port: Proto) -> Activation:
    """A free batch size is 1."""
    sizes = [size.dim_value for size in port.type.tensor_type.shape.dim]
    kind = port.type.tensor_type.elem_type
    require(sizes and all(sizes[1:]), f"{port.name} has a size that is not fixed. Export it with fixed sizes")
    require(kind in (*FLOATS, *BYTES), f"{port.name} is {type_name(kind)}, and must be float, int8 or uint8")
    if kind in BYTES:
        readers = graph.readers[graph.followed(port.name)]
        first = next((node for node in readers if node.op_type == "DequantizeLinear"), None)
        steps = first and graph.stated(first, kind == onnx.TensorProto.UINT8)
    else:
        steps = graph.steps_for(port.name)
    if not steps:
        raise Unsupported(f"{port.name} is not quantised with one scale and zero point. {_QUANTISE[:-1]}")
    x = inside = Activation(port.name, (sizes[0] or 1, *sizes[1:]), steps.scale, steps.zero)
    if steps.unsigned:
        x = replace(inside, zero=inside.zero + 128, signed=False)
        graph.layers.append(layers.Quantize(inputs=(x,), output=inside))
    graph.tensors[port.name] = StoredTensor(inside, plain(len(sizes)), steps.unsigned, kind in BYTES)
    return x


def _output(graph: OnnxGraph, stored: StoredTensor) -> Activation:
    y = graph.stored_as(stored, plain(len(stored.order))).activation
    if not stored.unsigned and any(layer.output is y for layer in graph.layers):
        return y
    outside = replace(y, zero=y.zero + 128 * stored.unsigned, signed=not stored.unsigned)
    graph.layers.append(layers.Quantize(inputs=(y,), output=outside))
    return outside


def _check_operator(node: Proto) -> None:
    """Refuses an operator, or an attribute of one, whose meaning is not known here."""
    # onnxruntime's own pair differs from the standard one only in the types that it allows.
    alike = node.domain == "com.microsoft" and node.op_type in ("QuantizeLinear", "DequantizeLinear")
    require(node.domain in ("", "ai.onnx") or alike, f"the operators of {node.domain} are not supported")
    require(node.op_type in ONNX_OPERATORS, "this operator is not supported")
    if unknown := attributes(node).keys() - ONNX_OPERATORS[node.op_type].attributes:
        raise Unsupported(f"its attribute {min(unknown)} is not known")


def _apply_operator(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    require(
        not x.integers or node.op_type in _ON_INTEGERS,
        "it takes integers, with no DequantizeLinear before it",
    )
    y: StoredTensor = ONNX_OPERATORS[node.op_type].read(graph, node, x)
    return y
