"""Layers with constant weights: convolutions and fully connected layers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tilewright.formats.networks.layers import (
    MOST_ELEMENTS,
    UNCLIPPED,
    Clip,
    Layer,
    Reshape,
    Unsupported,
    Window,
    broadcast,
    require,
)
from tilewright.formats.networks.onnx_graph import (
    OnnxGraph,
    Proto,
    Quantisation,
    StoredTensor,
    attributes,
    plain,
)
from tilewright.formats.networks.onnx_operands import (
    NORM_ATTRIBUTES,
    SLIDING,
    affine,
    affine_after,
    on_map,
    onnx_window,
)
from tilewright.formats.networks.operators import reads_onnx, reads_tflite
from tilewright.formats.networks.tflite_operator import TfliteOperator
from tilewright.hdl.sizes import ceil_div
from tilewright.hls.networks import scaling
from tilewright.hls.networks.lowering import (
    lower,
    per_row,
    sliding,
)
from tilewright.hls.networks.operators.matmul import onnx_matmul
from tilewright.hls.networks.reference import (
    Array,
    meaning,
    rescaled,
    taps_of,
)
from tilewright.hls.networks.work import PixelLoop, Taps, Work

_UNIT_WEIGHT = 64
"""Stands for a gain alone. It makes the steps of the bias that much finer than the input's."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Weighted(Layer):
    weights: np.ndarray
    """Less their zero point, with the output channels first. Any two, and 0, are at most 255 apart."""
    scales: np.ndarray
    """The real value of one step of the weights: one for all output channels, or one for each."""
    bias: np.ndarray
    """In steps of the input's scale times the weights'."""

    def check_channels(self) -> int:
        count = len(self.weights)
        require(len(self.scales) in (1, count), f"it has {len(self.scales)} scales for {count} channels")
        require((self.scales >= 0).all() and np.isfinite(self.scales).all(), "a weight scale is not a size")
        require(self.bias.shape == (count,), f"it has {self.bias.size} biases for {count} channels")
        return count

    @property
    def macs(self) -> int:
        return self.output.size * self.weights[0].size


@dataclass(frozen=True, eq=False, kw_only=True)
class Conv(Weighted):
    """Weights are (outputs, height, width, inputs of a group). With one input in a group, it is depthwise."""

    window: Window

    def shape(self) -> tuple[int, ...]:
        places, count = self.window.places(self.x.shape), self.check_channels()
        require(
            self.x.shape[3] % self.weights.shape[3] == 0 and count % self.groups == 0,
            f"weights of shape {self.weights.shape} do not suit {self.x.shape[3]} channels",
        )
        return (self.x.shape[0], *places, count)

    @property
    def groups(self) -> int:
        return int(self.x.shape[3] // self.weights.shape[3])

    @property
    def kind(self) -> str:
        return "depthwise" if self.groups == self.x.shape[3] > 1 else "conv"


@dataclass(frozen=True, eq=False, kw_only=True)
class TransposedConv(Weighted):
    """Each pixel adds its products with the kernel to the output, at `stride` times its own place less `before`."""

    stride: tuple[int, int]
    before: tuple[int, int]

    def shape(self) -> tuple[int, ...]:
        require(len(self.x.shape) == len(self.output.shape) == 4, "it takes and gives 2-D maps")
        require(min(self.stride) > 0, "its strides must be above 0")
        require(
            self.weights.shape[3] == self.x.shape[3],
            f"weights of shape {self.weights.shape} do not suit {self.x.shape[3]} channels",
        )
        return (self.x.shape[0], *self.output.shape[1:3], self.check_channels())

    @property
    def kind(self) -> str:
        return "transposed conv"

    @property
    def macs(self) -> int:
        return self.x.size // self.x.shape[3] * self.weights.size


@dataclass(frozen=True, eq=False, kw_only=True)
class Dense(Weighted):
    """Weights are (outputs, inputs). The input is cut into rows of that many values."""

    def shape(self) -> None:
        rows, spare = divmod(self.x.size, self.weights.shape[1])
        require(
            not spare and rows * self.check_channels() == self.output.size,
            f"weights of shape {self.weights.shape} cannot turn {self.x.shape} into {self.output.shape}",
        )


@reads_tflite("CONV_2D", "DEPTHWISE_CONV_2D", inputs=(2, 3))
def _tflite_conv(op: TfliteOperator) -> Layer:
    depthwise = op.name == "DEPTHWISE_CONV_2D"
    options = op.options("DepthwiseConv2DOptions" if depthwise else "Conv2DOptions", 7)
    given = op.weighted(options, 4, channels_last=depthwise)
    dilation = options.DilationHFactor(), options.DilationWFactor()
    layer = Conv(**given, window=op.window(options, given["weights"].shape[1:3], dilation))
    # Newer converters may leave the multiplier out, as it follows from the shapes.
    if depthwise and (multiplier := options.DepthMultiplier()):
        fits = multiplier * layer.groups == len(layer.weights)
        require(fits, f"its depth multiplier, {multiplier}, does not suit its weights")
    return layer


@reads_tflite("FULLY_CONNECTED", inputs=(2, 3))
def _tflite_dense(op: TfliteOperator) -> Layer:
    options = op.options("FullyConnectedOptions", 5, needed=False)
    require(not options or options.WeightsFormat() == 0, "its weights are shuffled")
    return Dense(**op.weighted(options, 2, symmetric=False))


@reads_tflite("TRANSPOSE_CONV", inputs=(3, 4))
def _tflite_transposed_conv(op: TfliteOperator) -> Layer:
    """Its inputs are the output's shape, the weights, the map and the bias."""
    options = op.options("TransposeConvOptions", 5)
    op.inputs = [op.inputs[2], op.inputs[1], *op.inputs[3:]]
    given = op.weighted(options, 4)
    window = op.window(options, given["weights"].shape[1:3], shape=given["output"].shape)
    return TransposedConv(**given, stride=window.stride, before=window.before)


def _weighted(
    graph: OnnxGraph, node: Proto, x: StoredTensor, channel_axis: int, groups: int = 1
) -> dict[str, Any]:
    """The weights with their output channels first, their scales, the bias as one row or several, and the result's
    steps and clip. A batch norm or the like that follows in floats is folded in.

    With `groups`, the weights' first axis has the inputs of all, and `channel_axis` the outputs of one.
    """
    require(node.input[1] in graph.quantised, "its weights are not quantised constants")
    words, scales, zeros = graph.quantised[node.input[1]]
    weights = np.moveaxis(words - zeros, channel_axis, 0)
    scales = np.broadcast_to(np.moveaxis(scales, channel_axis, 0), weights.shape)
    weights, scales = (np.concatenate(np.split(each, groups, 1)) for each in (weights, scales))
    scales, count = scales.reshape(len(weights), -1), len(weights)
    require((scales == scales[:, :1]).all(), "its weights' scales run along another axis")
    require((scales > 0).all(), "a scale of its weights is not above 0")
    real = np.atleast_2d(np.asarray(graph.operand(node, 2, 0.0), np.float64))
    require(real.ndim == 2 and real.shape[1] in (1, count), "its bias is not one value for each channel")
    rank = len(graph.tensors[node.input[0]].shape)
    shape = (1, count, *[1] * (rank - 2)) if "Conv" in node.op_type else (*[1] * (rank - 1), count)
    last, gain, offset = affine_after(graph, node, shape)
    steps, clip = graph.result(last)
    return _with_gain(x, weights, scales[:, 0] * gain, real * gain + offset, steps) | {
        "steps": steps,
        "clip": clip,
    }


def _with_gain(
    x: StoredTensor, weights: Array, scales: Array, real: Array, steps: Quantisation
) -> dict[str, Any]:
    """For `scales` of either sign, and a `real` bias with an axis for rows."""
    rows, unit = weights.reshape(len(weights), -1), steps.scale / x.activation.scale
    # A channel whose weights move its result by next to nothing is its bias alone, which then needs fewer bits.
    idle = 255 * np.abs(rows).sum(axis=1) * np.abs(scales) < unit / 64
    rows = rows * np.where(idle, 0, np.sign(scales)).astype(int)[:, None]
    require(max(rows.max(), 0) - min(rows.min(), 0) < 256, "its weights are not int8 with one zero point")
    scales = np.where(idle, unit / 256, np.abs(scales))
    bias = np.rint(real / (x.activation.scale * scales))
    bias = bias[0] if (bias == bias[0]).all() else bias
    require((np.abs(bias) < 2**31 + 256).all(), "its bias does not fit 32 bits")
    return {
        "weights": rows.reshape(weights.shape).astype(np.int16),
        "scales": scales[:1] if (scales == scales[0]).all() else scales,
        "bias": bias.clip(-(2**31), 2**31 - 1).astype(np.int32),
    }


def scaled_and_shifted(
    graph: OnnxGraph, x: StoredTensor, gain: Array, offset: Array, steps: Quantisation, clip: Clip = UNCLIPPED
) -> StoredTensor:
    """A depthwise 1 x 1 layer, whose channels are the axes from the first along which the constants vary."""
    require(
        broadcast(x.shape, gain.shape, offset.shape) == x.shape,
        "its constant is not quantised, and is the larger",
    )
    both, shape = np.broadcast_arrays(gain, offset), x.activation.shape
    gain, offset = (np.array(each, ndmin=len(shape)).transpose(np.argsort(x.order)) for each in both)
    first = next((axis for axis, size in enumerate(gain.shape) if size > 1), len(shape))
    gain, offset = (np.broadcast_to(each[(0,) * first], shape[first:]).ravel() for each in (gain, offset))
    given = _with_gain(
        x, np.full((len(gain), 1, 1, 1), _UNIT_WEIGHT), gain / _UNIT_WEIGHT, offset[None], steps
    )
    rows = graph.add(Reshape, [x], (1, 1, x.activation.size // len(gain), len(gain)))
    y = graph.add(Conv, [rows], rows.activation.shape, steps, clip=clip, window=Window((1, 1)), **given)
    return graph.add(Reshape, [y], shape)


@reads_onnx("BatchNormalization", attributes=NORM_ATTRIBUTES)
def onnx_affine(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    """Also reads arithmetic with a constant that is not bytes."""
    if not (pair := affine(graph, node, len(x.shape))):
        raise Unsupported(
            "it can only divide by a constant" if node.op_type == "Div" else "it needs constants"
        )
    require(x.values is None, "its input is not quantised")
    shape = broadcast((1,) * len(x.shape), *(each.shape for each in pair))
    last, *after = affine_after(graph, node, shape)
    gain, offset = (each.reshape(shape) for each in after)
    return scaled_and_shifted(graph, x, pair[0] * gain, pair[1] * gain + offset, *graph.result(last))


@reads_onnx("Conv", attributes=(*SLIDING, "group"))
@on_map
def _onnx_conv(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    given = _weighted(graph, node, x, 0)
    weights, groups = given.pop("weights"), attributes(node).get("group", 1)
    require(
        weights.shape[1] * groups == x.shape[1],
        f"weights of shape {weights.shape} do not suit {x.shape[1]} channels in {groups} groups",
    )
    window = onnx_window(node, weights.shape[2:], x)
    weights = weights.reshape(*weights.shape[:2], *window.size).transpose(0, 2, 3, 1)
    shape = (x.shape[0], *window.places(x.activation.shape), len(weights))
    return graph.add(Conv, [x], shape, weights=weights, window=window, **given)


@reads_onnx("ConvTranspose", attributes=(*SLIDING, "group", "output_padding"))
@on_map
def _onnx_transposed_conv(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    """Groups and dilations become zeros among the weights."""
    options = attributes(node)
    require(
        not options.get("auto_pad", b"").startswith(b"SAME"), "its auto_pad cannot be SAME. Give its pads"
    )
    given = _weighted(graph, node, x, 1, groups := options.get("group", 1))
    own, more = given.pop("weights"), [*options.get("output_padding", []), 0, 0]
    window = onnx_window(node, own.shape[2:], x)
    own = own.reshape(*own.shape[:2], *window.size).transpose(0, 2, 3, 1)
    weights = np.zeros((len(own), window.reach(0), window.reach(1), groups, own.shape[3]), own.dtype)
    for channel, kernel in enumerate(own):
        weights[channel, :: window.dilation[0], :: window.dilation[1], channel * groups // len(own)] = kernel
    size = [
        (x.shape[2 + n] - 1) * window.stride[n]
        + window.reach(n)
        + more[n]
        - window.before[n]
        - window.after[n]
        for n in (0, 1)
    ]
    given |= {
        "weights": weights.reshape(*weights.shape[:3], -1),
        "stride": window.stride,
        "before": window.before,
    }
    return graph.add(TransposedConv, [x], (x.shape[0], *size, len(own)), **given)


def _with_bias_by_row(
    x: StoredTensor, weights: np.ndarray, scales: np.ndarray, bias: np.ndarray
) -> dict[str, Any]:
    """A layer has one bias for each channel, so all rows become one, with the weights repeated along a diagonal."""
    rows = len(bias)
    require(x.shape[:-1] == (rows,), f"its bias has {rows} rows, and its input the shape {x.shape}")
    require(rows**2 * weights.size <= MOST_ELEMENTS, "its bias differs between too many rows")
    return {
        "weights": np.kron(np.eye(rows, dtype=np.int8), weights),
        "scales": np.tile(scales, rows) if len(scales) > 1 else scales,
        "bias": bias.ravel(),
    }


@reads_onnx("Gemm", "MatMul", attributes=("alpha", "beta", "transA", "transB"))
def _onnx_dense(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    options = attributes(node)
    simple = options.get("alpha", 1) == options.get("beta", 1) == 1 and not options.get("transA")
    require(simple, "alpha and beta must be 1, and transA 0")
    if node.op_type == "MatMul" and (node.input[1] in graph.tensors or np.ndim(graph.operand(node, 1)) > 2):
        return onnx_matmul(graph, node)
    require(np.ndim(graph.operand(node, 1)) == 2, "its weights must be a matrix")
    given = _weighted(graph, node, x, 0 if options.get("transB") else 1)
    shape = (*x.shape[:-1], len(given["weights"]))
    if given["bias"].ndim == 2:
        given |= _with_bias_by_row(x, given["weights"], given["scales"], given["bias"])
    return graph.add(Dense, [graph.stored_as(x, plain(len(shape)))], shape, **given)


def _biased(sums: Array, layer: Weighted, ratio: ArrayLike) -> Array:
    return (
        rescaled((sums.astype(np.int64) + layer.bias).astype(np.int32).astype(np.int64), ratio)
        + layer.output.zero
    )


@meaning.register
def _(layer: Conv, x: Array) -> Array:
    taps = taps_of((x - layer.x.zero).astype(np.float64), layer.window)
    taps = taps.reshape(*taps.shape[:3], layer.groups, -1, *taps.shape[4:])
    weights = layer.weights.reshape(layer.groups, -1, *layer.weights.shape[1:]).astype(np.float64)
    sums = np.einsum("nyxgirc,gorci->nyxgo", taps, weights, optimize=layer.groups == 1)
    return _biased(sums.reshape(layer.output.shape), layer, layer.x.scale * layer.scales / layer.output.scale)


@meaning.register
def _(layer: Dense, x: Array) -> Array:
    sums = (x.reshape(-1, layer.weights.shape[1]) - layer.x.zero) @ layer.weights.T.astype(np.float64)
    return _biased(sums, layer, layer.x.scale * layer.scales / layer.output.scale)


@meaning.register
def _(layer: TransposedConv, x: Array) -> Array:
    (count, *size, channels), kernel = layer.output.shape, layer.weights.shape[1:3]
    places = [np.arange(x.shape[1 + n]) * layer.stride[n] - layer.before[n] for n in (0, 1)]
    sums = np.zeros((count, *size, channels))
    for tap in np.ndindex(kernel):
        rows, columns = (
            np.flatnonzero((places[n] + tap[n] >= 0) & (places[n] + tap[n] < size[n])) for n in (0, 1)
        )
        products = (x[:, rows[:, None], columns] - layer.x.zero) @ layer.weights[:, tap[0], tap[1]].T.astype(
            np.float64
        )
        sums[:, places[0][rows, None] + tap[0], places[1][columns] + tap[1]] += products
    return _biased(sums, layer, layer.x.scale * layer.scales / layer.output.scale)


def _with_weights(work: Work, layer: Weighted, weights: np.ndarray) -> Work:
    return replace(
        work,
        run=weights.shape[3] if weights.ndim == 4 else 0,
        weights=weights,
        source_zero=layer.x.zero,
        bias=layer.bias.tolist() if layer.bias.any() else [0],
        scales=scaling.channel_scales(layer, layer.scales),
        zero=layer.output.zero,
        limits=scaling.limits(layer),
    )


@lower.register
def _(layer: Dense) -> Iterator[Work]:
    yield _with_weights(per_row(layer, *layer.weights.shape[::-1]), layer, layer.weights[:, None, None])


@lower.register
def _(layer: Conv) -> Iterator[Work]:
    weights, window, work = layer.weights, layer.window, sliding(layer, layer.window)
    if window == Window((1, 1), window.stride, window.dilation):
        # With no padding, only the pixels that are read need be on chip.
        loops = tuple(
            PixelLoop(n, plane + down * work.pitch + across, target=to)
            for n, plane, down, across, to, _ in work.loops
        )
        work = replace(work, rows=1, row_bytes=layer.x.shape[3], loops=loops)
    if layer.groups == len(weights) == layer.x.shape[3] > 1:
        yield _with_weights(work, layer, weights[..., 0])
        return
    if layer.groups > 1:
        # Any other grouping is a dense convolution with zeros between the groups.
        in_group = np.eye(layer.groups, dtype=np.int8).repeat(len(weights) // layer.groups, axis=0)
        weights = (in_group[:, None, None, :, None] * weights[:, :, :, None]).reshape(*weights.shape[:3], -1)
    if window.dilation[1] == 1:
        # A row of the kernel is one run of bytes, however few the channels.
        work, weights = replace(work, tap_columns=Taps()), weights.reshape(*weights.shape[:2], 1, -1)
    yield _with_weights(work, layer, weights)


@lower.register
def _(layer: TransposedConv) -> Iterator[Work]:
    """The outputs that lie a stride apart take the same taps, so each such phase is a plain convolution."""
    (down, across), (_, height, width, channels) = layer.stride, layer.output.shape
    work = sliding(layer, Window((1, 1)))
    planes, rows, columns = work.loops
    for row, column in np.ndindex(min(down, height), min(across, width)):
        (top, first_row), (left, first_column) = (
            divmod(row + layer.before[0], down),
            divmod(column + layer.before[1], across),
        )
        taps = layer.weights[:, first_row::down, first_column::across][:, ::-1, ::-1]
        taps = taps if taps.size else np.zeros_like(layer.weights[:, :1, :1])
        phase = replace(
            work,
            top=top - taps.shape[1] + 1,
            left=(left - taps.shape[2] + 1) * layer.x.shape[3],
            loops=(
                planes,
                rows._replace(trips=ceil_div(height - row, down), target=down * rows.target),
                columns._replace(trips=ceil_div(width - column, across), target=across * channels),
            ),
            tap_rows=Taps(taps.shape[1]),
            target=work.target.after((row * width + column) * channels),
        )
        yield _with_weights(phase, layer, taps.reshape(*taps.shape[:2], 1, -1))
