"""Each ONNX operator as layers. A function takes the graph, the node and its first input, and gives its output."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tilewright.formats.networks import layers
from tilewright.formats.networks.layers import Activation, Unsupported, Window, require
from tilewright.formats.networks.onnx_graph import (
    CLIPS,
    KEEP_ORDER,
    OnnxGraph,
    Proto,
    Quantisation,
    StoredTensor,
    attributes,
    plain,
)

_CHANNELS_LAST = (0, 3, 1, 2)
_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def _quantize(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    return replace(graph.rescaled(x, graph.stated(node)), integers=True)


def _dequantize(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    require(x.integers, "it takes integers, and its input is floats")
    return replace(graph.relabelled(x, graph.stated(node, x.unsigned)), integers=False)


def _weighted(graph: OnnxGraph, node: Proto, x: StoredTensor, channel_axis: int) -> dict[str, Any]:
    """The weights with their output channels first, their scales, and the bias as one row or several."""
    require(node.input[1] in graph.quantised, "its weights are not quantised constants")
    words, scales, zeros = graph.quantised[node.input[1]]
    weights = np.moveaxis(words - zeros, channel_axis, 0)
    require(-128 <= weights.min() <= weights.max() < 128, "its weights are not symmetric int8")
    require(scales.size in (1, scales.shape[channel_axis]), "its weights' scales run along another axis")
    scales, real = scales.ravel(), np.atleast_2d(np.asarray(graph.operand(node, 2, 0.0), np.float64))
    require(
        real.ndim == 2 and real.shape[1] in (1, len(weights)), "its bias is not one value for each channel"
    )
    require((scales > 0).all(), "a scale of its weights is not above 0")
    bias = np.rint(real / (x.activation.scale * scales)) * np.ones(len(weights))
    bias = bias[0] if (bias == bias[0]).all() else bias
    require((np.abs(bias) < 2**31 + 256).all(), "its bias does not fit 32 bits")
    return {
        "weights": weights.astype(np.int8),
        "scales": scales,
        "bias": bias.clip(-(2**31), 2**31 - 1).astype(np.int32),
    }


def _on_map(
    function: Callable[[OnnxGraph, Proto, StoredTensor], StoredTensor],
) -> Callable[[OnnxGraph, Proto, StoredTensor], StoredTensor]:
    """Gives `function` a 2-D map with its channels last. A 1-D one becomes a column."""

    def operator(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
        require(len(x.shape) in (3, 4), "it takes a 1-D or a 2-D map")
        if len(x.shape) == 4:
            return function(graph, node, graph.stored_as(x, _CHANNELS_LAST))
        batch, channels, length = x.shape
        column = [graph.stored_as(x, (0, 2, 1))]
        y = function(
            graph,
            node,
            graph.add(layers.Reshape, column, (batch, length, 1, channels), stored=_CHANNELS_LAST),
        )
        return graph.add(layers.Reshape, [y], (batch, y.shape[2], y.shape[1]), stored=(0, 2, 1))

    return operator


def _window(node: Proto, size: tuple[int, ...], x: StoredTensor) -> Window:
    given, rank, shape = attributes(node), len(size), x.activation.shape
    pads, mode = given.get("pads", [0] * 2 * rank), given.get("auto_pad", b"").decode() or "NOTSET"
    steps = size, given.get("strides", [1] * rank), given.get("dilations", [1] * rank)
    require(mode in _AUTO_PADS, f"its auto_pad is {mode}, and must be one of {', '.join(_AUTO_PADS)}")
    require(mode == "NOTSET" or not any(pads), "it cannot have both pads and auto_pad")
    require(tuple(given.get("kernel_shape", size)) == size, "its kernel_shape is not that of its weights")
    require(
        {*map(len, steps), len(pads) / 2} == {rank} and (rank == 2 or (rank, shape[2]) == (1, 1)),
        "its kernel, strides, dilations and pads must each have the axes of its map",
    )
    pairs = [(each[0], (*each, 1)[1]) for each in steps]
    window = Window(*pairs, *[(each[0], (*each, 0)[1]) for each in (pads[:rank], pads[rank:])])
    if mode.startswith("SAME"):
        # ONNX's formula then gives a padding below 0, which runtimes read in different ways.
        spare = max((shape[1 + n] - 1) % window.stride[n] + 1 - window.reach(n) for n in (0, 1))
        require(spare < 2 or node.op_type == "Conv", f"{mode} is ambiguous for its strides. Give its pads")
        window = window.keeping(shape)
        return window if mode == "SAME_UPPER" else replace(window, before=window.after, after=window.before)
    if not given.get("ceil_mode"):
        return window
    after = list(window.after)
    for n, count in enumerate(window.places(shape)):
        short = count * window.stride[n] + window.reach(n) - shape[1 + n] - window.before[n] - after[n]
        if short < window.stride[n] and count * window.stride[n] < shape[1 + n] + window.before[n]:
            require(not given.get("count_include_pad"), "it cannot have both ceil_mode and count_include_pad")
            after[n] += short
    return replace(window, after=(after[0], after[1]))


@_on_map
def _conv(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    given, (steps, clip) = _weighted(graph, node, x, 0), graph.result(node)
    weights, groups = given.pop("weights"), attributes(node).get("group", 1)
    require(
        weights.shape[1] * groups == x.shape[1],
        f"weights of shape {weights.shape} do not suit {x.shape[1]} channels in {groups} groups",
    )
    window = _window(node, weights.shape[2:], x)
    weights = weights.reshape(*weights.shape[:2], *window.size).transpose(0, 2, 3, 1)
    shape = (1, *window.places(x.activation.shape), len(weights))
    return graph.add(layers.Conv, [x], shape, steps, clip=clip, weights=weights, window=window, **given)


def _with_bias_by_row(
    x: StoredTensor, weights: np.ndarray, scales: np.ndarray, bias: np.ndarray
) -> dict[str, Any]:
    """A layer has one bias for each channel, so all rows become one, with the weights repeated along a diagonal."""
    rows = len(bias)
    require(x.shape[:-1] == (rows,), f"its bias has {rows} rows, and its input the shape {x.shape}")
    require(rows**2 * weights.size <= layers.MOST_ELEMENTS, "its bias differs between too many rows")
    return {
        "weights": np.kron(np.eye(rows, dtype=np.int8), weights),
        "scales": np.tile(scales, rows) if len(scales) > 1 else scales,
        "bias": bias.ravel(),
    }


def _dense(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    options = attributes(node)
    simple = options.get("alpha", 1) == options.get("beta", 1) == 1 and not options.get("transA")
    require(simple, "alpha and beta must be 1, and transA 0")
    require(np.ndim(graph.operand(node, 1)) == 2, "its weights must be a matrix")
    given, (steps, clip) = _weighted(graph, node, x, 0 if options.get("transB") else 1), graph.result(node)
    shape = (*x.shape[:-1], len(given["weights"]))
    if given["bias"].ndim == 2:
        given = _with_bias_by_row(x, **given)
    return graph.add(layers.Dense, [graph.stored_as(x, plain(len(shape)))], shape, steps, clip=clip, **given)


@_on_map
def _pool(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    given = attributes(node)
    require(not any(node.output[1:]), "it cannot give indices")
    window = _window(node, tuple(given.get("kernel_shape", x.shape[2:])), x)
    shape = (1, *window.places(x.activation.shape), x.shape[1])
    if "Max" in node.op_type:
        return graph.add(layers.Pool, [x], shape, window=window, largest=True)
    (steps, clip), counts = graph.result(node), bool(given.get("count_include_pad"))
    options = {"window": window, "largest": False, "rescales": True, "counts_padding": counts}
    return graph.add(layers.Pool, [x], shape, steps, clip=clip, **options)  # type: ignore[arg-type]


def _axes(graph: OnnxGraph, node: Proto, rank: int, place: int = 1) -> list[int]:
    axes = graph.operand(node, place, attributes(node).get("axes", []))
    return [normalize_axis_index(int(axis), rank) for axis in axes]


def _mean(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    given, rank = attributes(node), len(x.shape)
    if not (axes := _axes(graph, node, rank)) and given.get("noop_with_empty_axes"):
        return x
    axes = axes or list(range(rank) if node.op_type == "ReduceMean" else range(2, rank))
    steps, clip = graph.result(node)
    stored = tuple(x.order[axis] for axis in axes)
    shape = [1 if axis in stored else size for axis, size in enumerate(x.activation.shape)]
    y = graph.add(layers.Mean, [x], shape, steps, clip=clip, axes=stored)
    return (
        y
        if given.get("keepdims", 1)
        else graph.reshaped(y, [n for k, n in enumerate(y.shape) if k not in axes])
    )


def _beside(graph: OnnxGraph, name: str, x: StoredTensor) -> StoredTensor:
    """Another input, stored as `x` is."""
    if name in graph.tensors:
        other = graph.tensors[name]
        require(len(other.shape) == len(x.shape), "its inputs differ in rank")
        alike = other.integers == x.integers and (other.unsigned == x.unsigned or not x.integers)
        require(alike, "its inputs differ in type")
        return graph.stored_as(other, x.order)
    require(name in (graph.constants if x.integers else graph.quantised), f"{name} is not quantised")
    words, scales, zeros = graph.quantised.get(name) or (graph.constants[name], np.ones(1), np.zeros(1, int))
    require(scales.size == 1 and words.ndim <= len(x.shape), f"{name} must have one scale, and no more axes")
    unsigned = words.dtype == np.uint8
    require(unsigned or words.dtype == np.int8, f"{name} is {words.dtype}")
    words = np.array(words.astype(np.int16) - 128 * unsigned, np.int8, ndmin=len(x.shape)).transpose(
        np.argsort(x.order)
    )
    constant = Activation(name, words.shape, scales.item(), zeros.item() - 128 * unsigned, True, words)
    return StoredTensor(constant, x.order, unsigned, x.integers)


def _add(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    inputs, (steps, clip) = [_beside(graph, name, x) for name in node.input], graph.result(node)
    shape = np.broadcast_shapes(*(each.activation.shape for each in inputs))
    return graph.add(layers.Add, inputs, shape, steps, clip=clip)


def _concatenate(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    inputs, clip = [_beside(graph, name, x) for name in node.input], layers.UNCLIPPED
    if x.integers:
        inputs = [graph.relabelled(each, x.steps) for each in inputs]
    elif graph.steps_for(node.output[0]) or len({each.steps for each in inputs}) > 1:
        steps, clip = graph.result(node)
        inputs = [graph.rescaled(each, steps) for each in inputs]
    axis, shape = x.order[attributes(node)["axis"]], list(x.activation.shape)
    shape[axis] = sum(each.activation.shape[axis] for each in inputs)
    y = graph.add(layers.Concatenate, inputs, shape, axis=axis)
    return y if clip == layers.UNCLIPPED else graph.mapped(y, None, clip=clip)


def _softmax(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    rank = len(x.shape)
    axis = attributes(node).get("axis", -1 if graph.opset >= 13 else 1)
    axis = normalize_axis_index(axis, rank)
    require(graph.opset >= 13 or math.prod(x.shape[axis + 1 :]) == 1, "it must run along one axis")
    x = graph.stored_as(x, [*range(axis), rank - 1, *range(axis, rank - 1)])
    return graph.add(layers.Softmax, [x], x.activation.shape, Quantisation(1 / 256, -128, x.unsigned))


def _clip(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    if node.output[0] in graph.clipped:
        return x
    steps = None if x.integers else graph.steps_for(node.output[0])
    low, high = map(x.real, graph.clip_of(node))
    if steps is None:
        # The result stays in the input's steps, which must hold each bound that the input can pass.
        lowest, highest = ((byte - x.steps.zero) * x.steps.scale for byte in (-128, 127))
        exact = all(x.steps.holds(min(max(bound, lowest), highest)) for bound in (low, high))
        inside = low <= highest and lowest <= high
        require(x.integers or (inside and (exact or graph.is_last(node))), "its result is not quantised")
    return graph.mapped(x, steps, clip=(steps or x.steps).rounded((low, high)))


def _leaky_relu(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    steps, slope = graph.steps_for(node.output[0]), attributes(node).get("alpha", 0.01)
    require(steps or (slope <= 1 and graph.is_last(node)), "its result is not quantised")
    return graph.mapped(x, steps, slope=slope)


def _pad(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    given, rank = attributes(node), len(x.shape)
    require(given.get("mode", b"constant") == b"constant", "it can only pad with a constant")
    pads, widths = np.reshape(graph.operand(node, 1, given.get("pads")), (2, -1)), [(0, 0)] * rank
    for axis, before, after in zip(_axes(graph, node, rank, 3) or range(rank), *pads.tolist(), strict=True):
        widths[x.order[axis]] = before, after
    value = x.real(graph.number(node, 2, "value", 0))
    # The constant is rounded, and saturates, where the padded map is quantised.
    steps = None if x.integers else graph.steps_for(node.output[0])
    x = graph.rescaled(x, steps)
    fill = x.steps.nearest(value) + x.steps.zero
    exact = -128 <= fill < 128 and (x.steps.holds(value) or graph.is_last(node))
    never_largest = fill < -128 and all(
        "MaxPool" in reader.op_type for reader in graph.value_readers(node.output[0]) or [node]
    )
    require(
        steps or exact or never_largest,
        f"its result is not quantised, and its input's bytes cannot hold its constant, {value:g}",
    )
    shape = [size + sum(pair) for size, pair in zip(x.activation.shape, widths, strict=True)]
    return graph.add(layers.Pad, [x], shape, widths=tuple(widths), fill=int(min(max(fill, -128), 127)))


def _reshape(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    like, given = np.broadcast_to(np.int8(0), x.shape), attributes(node)
    if node.op_type == "Flatten":
        like = like.reshape(math.prod(x.shape[: given.get("axis", 1)]), -1)
    elif node.op_type == "Reshape":
        sizes = graph.operand(node, 1).tolist()
        like = like.reshape(
            sizes if given.get("allowzero") else [size or x.shape[axis] for axis, size in enumerate(sizes)]
        )
    else:
        axes = tuple(np.ravel(graph.operand(node, 1, given.get("axes", ()))).tolist())
        like = like.squeeze(axes or None) if node.op_type == "Squeeze" else np.expand_dims(like, axes)
    return graph.reshaped(x, like.shape)


def _transpose(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    rank = len(x.order)
    order = normalize_axis_tuple(attributes(node).get("perm", plain(rank)[::-1]), rank)
    require(len(order) == rank, f"{order} is no order of {rank} axes")
    return replace(x, order=tuple(x.order[axis] for axis in order))


def _dropout(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    require(not graph.operand(node, 2), "it is in training mode. Export the model for inference")
    return x


class Operator(NamedTuple):
    read: Callable[[OnnxGraph, Proto, StoredTensor], StoredTensor]
    attributes: tuple[str, ...] = ()
    """Those that `read` obeys, or that cannot change its result. Any other is refused."""


_SLIDING = ("auto_pad", "dilations", "kernel_shape", "pads", "strides")
OPERATORS: dict[str, Operator] = {
    "QuantizeLinear": Operator(_quantize, ("axis", "block_size", "output_dtype", "precision", "saturate")),
    "DequantizeLinear": Operator(_dequantize, ("axis", "block_size", "output_dtype")),
    "Conv": Operator(_conv, (*_SLIDING, "group")),
    "Gemm": Operator(_dense, ("alpha", "beta", "transA", "transB")),
    "MatMul": Operator(_dense),
    "AveragePool": Operator(_pool, (*_SLIDING, "ceil_mode", "count_include_pad")),
    "MaxPool": Operator(_pool, (*_SLIDING, "ceil_mode", "storage_order")),
    "GlobalMaxPool": Operator(_pool),
    "GlobalAveragePool": Operator(_mean),
    "ReduceMean": Operator(_mean, ("axes", "keepdims", "noop_with_empty_axes")),
    "Add": Operator(_add),
    "Concat": Operator(_concatenate, ("axis",)),
    "Softmax": Operator(_softmax, ("axis",)),
    **dict.fromkeys(CLIPS, Operator(_clip, ("min", "max"))),
    "LeakyRelu": Operator(_leaky_relu, ("alpha",)),
    "Pad": Operator(_pad, ("mode", "pads", "value")),
    "Reshape": Operator(_reshape, ("allowzero",)),
    "Flatten": Operator(_reshape, ("axis",)),
    **dict.fromkeys(["Squeeze", "Unsqueeze"], Operator(_reshape, ("axes",))),
    "Transpose": Operator(_transpose, ("perm",)),
    "Identity": Operator(lambda graph, node, x: x),
    "Dropout": Operator(_dropout, ("ratio", "seed")),
}
_ON_INTEGERS = (*KEEP_ORDER, "Concat", "DequantizeLinear")


def check_operator(node: Proto) -> None:
    """Refuses an operator, or an attribute of one, whose meaning is not known here."""
    # onnxruntime's own pair differs from the standard one only in the types that it allows.
    alike = node.domain == "com.microsoft" and node.op_type in ("QuantizeLinear", "DequantizeLinear")
    require(node.domain in ("", "ai.onnx") or alike, f"the operators of {node.domain} are not supported")
    require(node.op_type in OPERATORS, "this operator is not supported")
    if unknown := attributes(node).keys() - OPERATORS[node.op_type].attributes:
        raise Unsupported(f"its attribute {min(unknown)} is not known")


def apply_operator(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    require(
        not x.integers or node.op_type in _ON_INTEGERS,
        "it takes integers, with no DequantizeLinear before it",
    )
    return OPERATORS[node.op_type].read(graph, node, x)
