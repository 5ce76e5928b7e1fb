"""Each ONNX operator as layers. A function takes the graph, the node and its first input, and gives its output."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tilewright.formats.networks import layers
from tilewright.formats.networks.layers import Activation, Window, require
from tilewright.formats.networks.onnx_graph import CLIPS, Graph, Proto, Steps, Stored, attributes, plain

_CHANNELS_LAST = (0, 3, 1, 2)


def _quantize(graph: Graph, node: Proto, x: Stored) -> Stored:
    return graph.rescaled(x, graph.stated(node))


def _dequantize(graph: Graph, node: Proto, x: Stored) -> Stored:
    steps = graph.stated(node)
    return x if steps == x.steps else graph.add(layers.Reshape, [x], x.activation.shape, steps)


def _weighted(graph: Graph, node: Proto, x: Stored, channel_axis: int) -> dict[str, Any]:
    """The weights with their output channels first, their scales, and the bias."""
    require(node.input[1] in graph.quantised, "its weights are not quantised constants")
    words, scales, zeros = graph.quantised[node.input[1]]
    weights = np.moveaxis(words - zeros, channel_axis, 0)
    require(-128 <= weights.min() <= weights.max() < 128, "its weights are not symmetric int8")
    require(scales.size in (1, scales.shape[channel_axis]), "its weights' scales run along another axis")
    scales, real = scales.ravel(), np.ravel(graph.operand(node, 2, 0.0))
    require(len(real) in (1, len(weights)), "its bias is not one value for each channel")
    bias = np.broadcast_to(np.rint(real / (x.activation.scale * scales)), len(weights))
    require((np.abs(bias) < 2**31 + 256).all(), "its bias does not fit 32 bits")
    return {
        "weights": weights.astype(np.int8),
        "scales": scales,
        "bias": bias.clip(-(2**31), 2**31 - 1).astype(np.int32),
    }


def _on_map(function: Callable[[Graph, Proto, Stored], Stored]) -> Callable[[Graph, Proto, Stored], Stored]:
    """Gives `function` a 2-D map with its channels last. A 1-D one becomes a column."""

    def operator(graph: Graph, node: Proto, x: Stored) -> Stored:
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


def _window(node: Proto, size: tuple[int, ...], x: Stored) -> Window:
    given, rank, shape = attributes(node), len(size), x.activation.shape
    pads, mode = given.get("pads", [0] * 2 * rank), given.get("auto_pad", b"NOTSET")
    steps = size, given.get("strides", [1] * rank), given.get("dilations", [1] * rank)
    pairs = [(each[0], (*each, 1)[1]) for each in steps]
    window = Window(*pairs, *[(each[0], (*each, 0)[1]) for each in (pads[:rank], pads[rank:])])
    if mode.startswith(b"SAME"):
        window = window.keeping(shape)
        return window if mode == b"SAME_UPPER" else replace(window, before=window.after, after=window.before)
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
def _conv(graph: Graph, node: Proto, x: Stored) -> Stored:
    given, (steps, clip) = _weighted(graph, node, x, 0), graph.result(node)
    weights = given.pop("weights")
    window = _window(node, weights.shape[2:], x)
    weights = weights.reshape(*weights.shape[:2], *window.size).transpose(0, 2, 3, 1)
    shape = (1, *window.places(x.activation.shape), len(weights))
    return graph.add(layers.Conv, [x], shape, steps, clip=clip, weights=weights, window=window, **given)


def _dense(graph: Graph, node: Proto, x: Stored) -> Stored:
    options = attributes(node)
    simple = options.get("alpha", 1) == options.get("beta", 1) == 1 and not options.get("transA")
    require(simple, "alpha and beta must be 1, and transA 0")
    require(np.ndim(graph.operand(node, 1)) == 2, "its weights must be a matrix")
    given, (steps, clip) = _weighted(graph, node, x, 0 if options.get("transB") else 1), graph.result(node)
    shape = (*x.shape[:-1], len(given["weights"]))
    return graph.add(layers.Dense, [graph.stored_as(x, plain(len(shape)))], shape, steps, clip=clip, **given)


@_on_map
def _pool(graph: Graph, node: Proto, x: Stored) -> Stored:
    given = attributes(node)
    require(len(node.output) == 1, "it cannot give indices")
    window = _window(node, tuple(given.get("kernel_shape", x.shape[2:])), x)
    shape = (1, *window.places(x.activation.shape), x.shape[1])
    if "Max" in node.op_type:
        return graph.add(layers.Pool, [x], shape, window=window, largest=True)
    (steps, clip), counts = graph.result(node), bool(given.get("count_include_pad"))
    options = {"window": window, "largest": False, "rescales": True, "counts_padding": counts}
    return graph.add(layers.Pool, [x], shape, steps, clip=clip, **options)  # type: ignore[arg-type]


def _axes(graph: Graph, node: Proto, rank: int, place: int = 1) -> list[int]:
    return [int(axis) % rank for axis in graph.operand(node, place, attributes(node).get("axes", []))]


def _mean(graph: Graph, node: Proto, x: Stored) -> Stored:
    given, rank = attributes(node), len(x.shape)
    require(not given.get("noop_with_empty_axes"), "noop_with_empty_axes must be 0")
    axes = _axes(graph, node, rank) or list(range(rank) if node.op_type == "ReduceMean" else range(2, rank))
    steps, clip = graph.result(node)
    stored = tuple(x.order[axis] for axis in axes)
    shape = [1 if axis in stored else size for axis, size in enumerate(x.activation.shape)]
    y = graph.add(layers.Mean, [x], shape, steps, clip=clip, axes=stored)
    return (
        y
        if given.get("keepdims", 1)
        else graph.reshaped(y, [n for k, n in enumerate(y.shape) if k not in axes])
    )


def _beside(graph: Graph, name: str, x: Stored) -> Stored:
    """Another input, stored as `x` is."""
    if name in graph.tensors:
        require(len(graph.tensors[name].shape) == len(x.shape), "its inputs differ in rank")
        return graph.stored_as(graph.tensors[name], x.order)
    require(name in graph.quantised, f"{name} is not quantised")
    words, scales, zeros = graph.quantised[name]
    require(scales.size == 1 and words.ndim <= len(x.shape), f"{name} must have one scale, and no more axes")
    unsigned = words.dtype == np.uint8
    require(unsigned or words.dtype == np.int8, f"{name} is {words.dtype}")
    words = np.array(words.astype(np.int16) - 128 * unsigned, np.int8, ndmin=len(x.shape)).transpose(
        np.argsort(x.order)
    )
    return Stored(
        Activation(name, words.shape, scales.item(), zeros.item() - 128 * unsigned, True, words), x.order
    )


def _add(graph: Graph, node: Proto, x: Stored) -> Stored:
    inputs, (steps, clip) = [_beside(graph, name, x) for name in node.input], graph.result(node)
    shape = np.broadcast_shapes(*(each.activation.shape for each in inputs))
    return graph.add(layers.Add, inputs, shape, steps, clip=clip)


def _concatenate(graph: Graph, node: Proto, x: Stored) -> Stored:
    (steps, clip), axis = graph.result(node), x.order[attributes(node)["axis"]]
    inputs, shape = (
        [graph.rescaled(_beside(graph, name, x), steps) for name in node.input],
        list(x.activation.shape),
    )
    shape[axis] = sum(each.activation.shape[axis] for each in inputs)
    y = graph.add(layers.Concatenate, inputs, shape, axis=axis)
    return y if clip == layers.UNCLIPPED else graph.add(layers.Quantize, [y], shape, clip=clip)


def _softmax(graph: Graph, node: Proto, x: Stored) -> Stored:
    rank = len(x.shape)
    axis = attributes(node).get("axis", -1 if graph.opset >= 13 else 1) % rank
    require(graph.opset >= 13 or math.prod(x.shape[axis + 1 :]) == 1, "it must run along one axis")
    x = graph.stored_as(x, [*range(axis), rank - 1, *range(axis, rank - 1)])
    return graph.add(layers.Softmax, [x], x.activation.shape, Steps(1 / 256, -128, x.unsigned))


def _relu(graph: Graph, node: Proto, x: Stored) -> Stored:
    if node.output[0] in graph.clipped:
        return x
    steps, shape = graph.steps_for(node.output[0]), x.activation.shape
    if node.op_type in CLIPS:
        return graph.add(layers.Quantize, [x], shape, steps, clip=graph.clip_of(node))
    return graph.add(layers.Quantize, [x], shape, steps, slope=attributes(node).get("alpha", 0.01))


def _pad(graph: Graph, node: Proto, x: Stored) -> Stored:
    given, rank, stored = attributes(node), len(x.shape), x.activation
    require(given.get("mode", b"constant") == b"constant", "it can only pad with a constant")
    pads, widths = np.reshape(graph.operand(node, 1, given.get("pads")), (2, -1)), [(0, 0)] * rank
    for axis, before, after in zip(_axes(graph, node, rank, 3) or range(rank), *pads.tolist(), strict=True):
        widths[x.order[axis]] = before, after
    fill = (
        round(np.asarray(graph.operand(node, 2, given.get("value", 0))).item() / stored.scale) + stored.zero
    )
    require(-128 <= fill < 128, "its constant lies outside its input's range")
    shape = [size + sum(pair) for size, pair in zip(stored.shape, widths, strict=True)]
    return graph.add(layers.Pad, [x], shape, widths=tuple(widths), fill=fill)


def _reshape(graph: Graph, node: Proto, x: Stored) -> Stored:
    like = np.broadcast_to(np.int8(0), x.shape)
    if node.op_type == "Flatten":
        like = like.reshape(math.prod(x.shape[: attributes(node).get("axis", 1)]), -1)
    elif node.op_type == "Reshape":
        like = like.reshape(
            [size or x.shape[axis] for axis, size in enumerate(graph.operand(node, 1).tolist())]
        )
    else:
        axes = tuple(graph.operand(node, 1, attributes(node).get("axes", ())))
        like = like.squeeze(axes or None) if node.op_type == "Squeeze" else np.expand_dims(like, axes)
    return graph.reshaped(x, like.shape)


def _transpose(graph: Graph, node: Proto, x: Stored) -> Stored:
    return replace(
        x, order=tuple(x.order[axis] for axis in attributes(node).get("perm", plain(len(x.order))[::-1]))
    )


OPERATORS: dict[str, Callable[[Graph, Proto, Stored], Stored]] = {
    "QuantizeLinear": _quantize,
    "DequantizeLinear": _dequantize,
    "Conv": _conv,
    **dict.fromkeys(["Gemm", "MatMul"], _dense),
    **dict.fromkeys(["AveragePool", "MaxPool", "GlobalMaxPool"], _pool),
    **dict.fromkeys(["GlobalAveragePool", "ReduceMean"], _mean),
    "Add": _add,
    "Concat": _concatenate,
    "Softmax": _softmax,
    **dict.fromkeys([*CLIPS, "LeakyRelu"], _relu),
    "Pad": _pad,
    **dict.fromkeys(["Reshape", "Flatten", "Squeeze", "Unsqueeze"], _reshape),
    "Transpose": _transpose,
    **dict.fromkeys(["Identity", "Dropout"], lambda graph, node, x: x),
}
