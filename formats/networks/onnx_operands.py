"""What the readers of several ONNX operators need: maps, windows, axes, and further inputs."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tilewright.formats.networks.layers import Activation, Reshape, Window, require
from tilewright.formats.networks.onnx_graph import OnnxGraph, Proto, Quantisation, StoredTensor, attributes

SLIDING = ("auto_pad", "dilations", "kernel_shape", "pads", "strides")
NORM_ATTRIBUTES = ("epsilon", "momentum", "training_mode")
_CHANNELS_LAST = (0, 3, 1, 2)
_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def on_map(
    function: Callable[[OnnxGraph, Proto, StoredTensor], StoredTensor],
) -> Callable[[OnnxGraph, Proto, StoredTensor], StoredTensor]:
    """Gives `function` a 2-D map with its channels last. A 1-D one becomes a column."""

    @wraps(function)
    def operator(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
        require(len(x.shape) in (3, 4), "it takes a 1-D or a 2-D map")
        if len(x.shape) == 4:
            return function(graph, node, graph.stored_as(x, _CHANNELS_LAST))
        batch, channels, length = x.shape
        column = [graph.stored_as(x, (0, 2, 1))]
        y = function(
            graph,
            node,
            graph.add(Reshape, column, (batch, length, 1, channels), stored=_CHANNELS_LAST),
        )
        return graph.add(Reshape, [y], (batch, y.shape[2], y.shape[1]), stored=(0, 2, 1))

    return operator


def onnx_window(node: Proto, size: tuple[int, ...], x: StoredTensor) -> Window:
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


def onnx_axes(graph: OnnxGraph, node: Proto, rank: int, place: int = 1) -> list[int]:
    axes = graph.operand(node, place, attributes(node).get("axes", []))
    return [normalize_axis_index(int(axis), rank) for axis in axes]


def with_rank(graph: OnnxGraph, x: StoredTensor, rank: int) -> StoredTensor:
    """With axes of 1 in front, if it has fewer."""
    return graph.reshaped(x, (1,) * (rank - len(x.shape)) + x.shape) if len(x.shape) < rank else x


def input_shapes(graph: OnnxGraph, node: Proto) -> list[tuple[int, ...]]:
    return [
        graph.tensors[name].shape if name in graph.tensors else np.shape(graph.operand(node, place))
        for place, name in enumerate(node.input)
    ]


def beside(graph: OnnxGraph, name: str, x: StoredTensor, steps: Quantisation | None = None) -> StoredTensor:
    """Another input, stored as `x` is. With `steps`, it may be a float constant, which is rounded to those."""
    if name in graph.tensors:
        other = with_rank(graph, graph.tensors[name], len(x.shape))
        require(len(other.shape) == len(x.shape), "its inputs differ in rank")
        alike = other.integers == x.integers and (other.unsigned == x.unsigned or not x.integers)
        require(alike, "its inputs differ in type")
        return graph.stored_as(other, x.order)
    if name in graph.constants and not x.integers and steps:
        rounded = np.rint(graph.constants[name].astype(np.float32) / np.float32(steps.scale)) + steps.zero
        words = np.array(rounded.clip(-128, 127), np.int8, ndmin=len(x.shape)).transpose(np.argsort(x.order))
        return StoredTensor(Activation(name, words.shape, *steps[:2], True, words), x.order, steps.unsigned)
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


def widest(graph: OnnxGraph, node: Proto) -> StoredTensor:
    """The largest of its inputs that is no constant, with as many axes as any has."""
    shapes = input_shapes(graph, node)
    known = (graph.tensors[name] for name in node.input if name in graph.tensors)
    x, rank = max(known, key=lambda each: (each.activation.size, len(each.shape))), max(map(len, shapes))
    return with_rank(graph, x, rank)


def affine(graph: OnnxGraph, node: Proto, rank: int) -> tuple[np.ndarray, np.ndarray] | None:
    """The gain and the offset, if all that the node does to its one varying input is to apply them."""
    varying = [place for place, name in enumerate(node.input) if not graph.is_constant(name)]
    kind, given = node.op_type, attributes(node)
    if node.domain or len(varying) != 1:
        return None
    if kind == "BatchNormalization" and varying == [0] and given.keys() <= {*NORM_ATTRIBUTES}:
        require(not given.get("training_mode"), "it is in training mode. Export the model for inference")
        gain, offset, mean, variance = (
            np.asarray(graph.operand(node, n), np.float64).reshape(-1, *[1] * (rank - 2)) for n in range(1, 5)
        )
        gain = gain / np.sqrt(variance + given.get("epsilon", 1e-5))
        return gain, offset - mean * gain
    if given or not (kind in ("Add", "Sub", "Mul") or (kind, varying) == ("Div", [0])):
        return None
    value = np.asarray(graph.operand(node, 1 - varying[0]), np.float64)
    require(np.isfinite(value).all() and (kind != "Div" or value.all()), "its result is not finite")
    if kind in ("Mul", "Div"):
        return value if kind == "Mul" else 1 / value, np.zeros(())
    sign = -1 if kind == "Sub" else 1
    return (np.array(sign), value) if varying[0] else (np.ones(()), sign * value)


def affine_after(
    graph: OnnxGraph, node: Proto, shape: tuple[int, ...]
) -> tuple[Proto, np.ndarray, np.ndarray]:
    """Absorbs the nodes after this one that scale and shift it by constants that are broadcast to `shape`.

    Gives the last of them, and their gain and offset, flattened.
    """
    gain, offset = np.ones(shape), np.zeros(shape)
    while (after := graph.only_reader(node)) and (pair := affine(graph, after, len(shape))):
        if np.broadcast_shapes(shape, pair[0].shape, pair[1].shape) != shape:
            break
        node, gain, offset = after, gain * pair[0], offset * pair[0] + pair[1]
        graph.absorbed.add(node.output[0])
    return node, gain.ravel(), offset.ravel()
