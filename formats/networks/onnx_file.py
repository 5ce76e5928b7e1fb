"""Reads ONNX models in QDQ or QOperator form."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tilewright.errors import InputError
from tilewright.formats.networks import layers
from tilewright.formats.networks.layers import Activation, Network, Unsupported, require
from tilewright.formats.networks.onnx_constants import check_operator, fold
from tilewright.formats.networks.onnx_graph import (
    ARITHMETIC,
    BYTES,
    FLOATS,
    KEEP_ORDER,
    MOVES,
    ON_EACH_VALUE,
    RESIZES,
    OnnxGraph,
    Proto,
    StoredTensor,
    onnx,
    plain,
    type_name,
)
from tilewright.formats.networks.onnx_rewrites import CENTRED_QUOTIENT, in_qdq_form, with_layer_norms
from tilewright.formats.networks.operators import ONNX_OPERATORS

_QUANTISE = "Give the float model with --calibration FILE, or quantise it with onnxruntime's quantize_static."
_QONNX = ("qonnx.", "finn.", "onnx.brevitas")
"""How the domains of QONNX's operators start."""
_DYNAMIC = ("DynamicQuantize", "ConvInteger", "MatMulInteger", "MatMulNBits")
"""How the names of operators start whose activations are floats, or get their steps while the model runs."""
_ON_INTEGERS = (*KEEP_ORDER, *RESIZES, "Concat", "ArgMax", "ArgMin", "DequantizeLinear")
_ON_FLOATS = (*ON_EACH_VALUE, *MOVES, "Cast", "QuantizeLinear", CENTRED_QUOTIENT)
"""These can take a function of a byte that has not been rounded."""
_ON_SUMS = ("Add", "Sub", "Mul", "Div", "QuantizeLinear")
_MALFORMED = (Unsupported, ValueError, IndexError, TypeError)
"""What a node raises if its inputs or attributes do not suit it."""


def read_onnx(path: Path, content: bytes) -> Network:
    return read_graph(path, content)[0]


def load(path: Path, content: bytes) -> Proto:
    """Refuses a damaged model, and one that is quantised in a way that cannot be read."""
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load_model_from_string(content)
        if any(node.domain.startswith(_QONNX) for node in model.graph.node):
            raise InputError(
                f"{path} is a QONNX model. Export it as QCDQ: with brevitas.export.export_onnx_qcdq, or from this "
                "file with qonnx's QuantToQCDQ transformation."
            )
        onnx.load_external_data_for_model(model, str(path.parent))
        onnx.checker.check_model(model)
    except (DecodeError, ValueError, OSError, onnx.checker.ValidationError) as error:
        raise InputError(f"{layers.broken(path, 'ONNX')} ONNX says: {str(error).splitlines()[0]}") from error
    if any(node.op_type.startswith(_DYNAMIC) for node in model.graph.node):
        raise InputError(
            f"{path} is quantised dynamically, so its activations have no fixed steps. Use static quantisation. "
            f"{_QUANTISE}"
        )
    return model


def is_float(model: Proto) -> bool:
    marks = ("QuantizeLinear", "DequantizeLinear", "QLinear", "QGemm")
    return not any(node.op_type.startswith(marks) for node in model.graph.node)


def read_graph(path: Path, content: bytes) -> tuple[Network, Mapping[str, StoredTensor]]:
    """Also gives how each of the file's tensors is stored."""
    if is_float(model := load(path, content)):
        raise InputError(
            f"{path} is a float model. To have it quantised, add --calibration FILE, with a .npy or .npz file of "
            "typical inputs."
        )
    try:
        graph = OnnxGraph(model)
    except ValueError as error:
        raise layers.broken(path, "ONNX") from error
    numbered = [
        (n, each) for n, node in enumerate(model.graph.node) for each in in_qdq_form(node, graph.opset)
    ]
    numbers, nodes = zip(*numbered, strict=True)
    for node in nodes:
        # The node fails again below, where it is reported.
        with suppress(*_MALFORMED):
            fold(graph, node)
    graph.connect(nodes)
    numbered = [pair for pair in zip(numbers, with_layer_norms(graph, nodes), strict=True) if pair[1]]
    graph.connect(node for _, node in numbered)
    try:
        inputs = [_input(graph, each) for each in model.graph.input if each.name not in graph.constants]
    except _MALFORMED as error:
        raise InputError(f"In {path}, {error}.") from error

    problems = []
    for number, node in numbered:
        try:
            _read(graph, node)
        except _MALFORMED as error:
            quantising = "quantised" in str(error) or "int8" in str(error)
            known = ", ".join(sorted(filter(str.isalnum, ONNX_OPERATORS)))
            others = f"{layers.REPLACE} These are supported: {known}."
            layer = f"{number} ({node.name})" if node.name else str(number)
            problems.append(
                layers.Problem(node.op_type, layer, str(error), _QUANTISE if quantising else others)
            )
    if problems:
        raise layers.refusal(path, problems)
    if other := [name for name in graph.outputs if name not in graph.tensors]:
        raise InputError(f"In {path}, the output {other[0]} is not a layer's result. Export it without that.")
    if other := [name for name in graph.outputs if graph.tensors[name].values is not None]:
        raise InputError(f"In {path}, the output {other[0]} is not quantised. {_QUANTISE}")
    outputs = [_output(graph, graph.tensors[name]) for name in graph.outputs]
    return replace(layers.network_of(path, inputs, outputs, graph.layers), ties_to_even=True), graph.tensors


def _read(graph: OnnxGraph, node: Proto) -> None:
    if fold(graph, node):
        return
    known = [name for name in node.input if name in graph.tensors]
    if known or node.op_type != "Shape":
        check_operator(node)
    # What follows a layer that was refused has no input to be checked against.
    if not all(name in known or graph.is_constant(name) for name in node.input if name):
        return
    any_order = node.op_type in (*ARITHMETIC, "Pow", "Concat", "MatMul")
    require(known and (any_order or known[0] == node.input[0]), "its input is a constant")
    x = graph.tensors[known[0]]
    if node.output[0] in graph.absorbed:
        graph.tensors[node.output[0]] = x
        return
    for name in known:
        each = graph.tensors[name]
        require(not each.activation.index_bytes, f"{name} holds indices, which no layer takes")
        require(each.values is None or node.op_type in _ON_FLOATS, f"{name} is not quantised")
        require(not each.total or node.op_type in _ON_SUMS, f"{name} is not quantised")
        require(
            not each.integers or node.op_type in _ON_INTEGERS,
            "it takes integers, with no DequantizeLinear before it",
        )
    given = ONNX_OPERATORS[node.op_type].read(graph, node, x)
    for name, y in zip(node.output, given if isinstance(given, list) else [given], strict=False):
        graph.tensors[name] = replace(y, values=x.values) if node.op_type in MOVES else y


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
