"""Reductions along axes: the mean, the sum, the largest and the least, and where those lie."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tilewright.formats.networks.layers import (
    Activation,
    Layer,
    Reshape,
    Transpose,
    require,
)
from tilewright.formats.networks.onnx_graph import (
    OnnxGraph,
    Proto,
    StoredTensor,
    attributes,
    plain,
)
from tilewright.formats.networks.onnx_operands import onnx_axes
from tilewright.formats.networks.operators import reads_onnx, reads_tflite
from tilewright.formats.networks.tflite_operator import TfliteOperator
from tilewright.hls.networks import scaling
from tilewright.hls.networks.lowering import (
    expand,
    lower,
    per_row,
)
from tilewright.hls.networks.operators.elementwise import Binary, BinaryOperation
from tilewright.hls.networks.operators.joins import Concatenate, Pad
from tilewright.hls.networks.operators.tables import Tabled
from tilewright.hls.networks.reference import (
    Array,
    meaning,
    split_ratio,
    times,
)
from tilewright.hls.networks.scaling import Scale
from tilewright.hls.networks.work import Taps, Work


@dataclass(frozen=True, eq=False, kw_only=True)
class AxisReduction(Layer):
    axes: tuple[int, ...]

    def shape(self) -> None:
        require(
            self.axes and all(0 <= axis < len(self.x.shape) for axis in self.axes), "an axis does not exist"
        )
        require(self.count < 1 << 16, "it may be of at most 65,535 values")
        require(
            math.prod(self.output.shape) * self.count == self.x.size, f"it cannot give {self.output.shape}"
        )

    @property
    def count(self) -> int:
        return math.prod(self.x.shape[axis] for axis in set(self.axes))

    @property
    def inner(self) -> int:
        """The values that lie within one step of its last axis."""
        return math.prod(self.x.shape[max(self.axes) + 1 :])


@dataclass(frozen=True, eq=False, kw_only=True)
class Mean(AxisReduction):
    sums: bool = False
    """Whether it gives the sum, and does not divide."""

    @property
    def kind(self) -> str:
        return "sum" if self.sums else "mean"


@dataclass(frozen=True, eq=False, kw_only=True)
class Extreme(AxisReduction):
    least: bool = False

    def shape(self) -> None:
        require(self.x.same_steps(self.output), "its input and output must share one scale")
        super().shape()

    @property
    def kind(self) -> str:
        return "least" if self.least else "largest"


@dataclass(frozen=True, eq=False, kw_only=True)
class ArgExtreme(AxisReduction):
    """The first place along its one axis that holds the largest value, or the least."""

    least: bool = False
    gives_indices = True

    def shape(self) -> None:
        require(
            len(self.axes) == 1 and self.output.index_bytes, "it takes one axis, and gives int32 or int64"
        )
        require(self.count <= 255 * 256, "it may be of at most 65,280 values")
        super().shape()

    @property
    def kind(self) -> str:
        return "arg min" if self.least else "arg max"


@reads_tflite("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "ARG_MAX", "ARG_MIN", inputs=(2, 2))
def _tflite_reduction(op: TfliteOperator) -> Layer:
    places = op.name.startswith("ARG")
    op.options(f"Arg{op.name[4:].title()}Options" if places else "ReducerOptions", 1, needed=False)
    x, y = op.activation(0), op.reader.indices(op.outputs[0]) if places else op.output()
    axes = tuple(n + len(x.shape) * (n < 0) for n in op.integers(1).ravel().tolist())
    if op.name in ("MEAN", "SUM"):
        return Mean(inputs=(x,), output=y, axes=axes, sums=op.name == "SUM")
    return (ArgExtreme if places else Extreme)(
        inputs=(x,), output=y, axes=axes, least=op.name.endswith("MIN")
    )


@reads_onnx("ArgMax", "ArgMin", attributes=("axis", "keepdims", "select_last_index"))
def _onnx_place(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    given, order = attributes(node), plain(len(x.shape))
    require(
        not given.get("select_last_index"),
        "it gives the first of equal values, so select_last_index must be 0",
    )
    axis = order[given.get("axis", 0)]
    others = [x.order[n] for n in order if n != axis]
    x = x if others == sorted(others) else graph.stored_as(x, order)
    shape = (*x.shape[:axis], *[1] * given.get("keepdims", 1), *x.shape[axis + 1 :])
    y = Activation(node.output[0], shape, 1, 0, index_bytes=8)
    least = node.op_type == "ArgMin"
    graph.layers.append(ArgExtreme(inputs=(x.activation,), output=y, axes=(x.order[axis],), least=least))
    return StoredTensor(y, plain(len(shape)))


@reads_onnx(
    *("GlobalAveragePool", "ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin"),
    attributes=("axes", "keepdims", "noop_with_empty_axes"),
)
def _onnx_reduction(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    given, rank = attributes(node), len(x.shape)
    if not (axes := onnx_axes(graph, node, rank)) and given.get("noop_with_empty_axes"):
        return x
    axes = axes or list(range(2 * (node.op_type == "GlobalAveragePool"), rank))
    stored = tuple(x.order[axis] for axis in axes)
    shape = [1 if axis in stored else size for axis, size in enumerate(x.activation.shape)]
    if node.op_type in ("ReduceMax", "ReduceMin"):
        y = graph.add(Extreme, [x], shape, axes=stored, least=node.op_type == "ReduceMin")
    else:
        steps, clip = graph.result(node)
        y = graph.add(Mean, [x], shape, steps, clip=clip, axes=stored, sums=node.op_type == "ReduceSum")
    return (
        y
        if given.get("keepdims", 1)
        else graph.reshaped(y, [n for k, n in enumerate(y.shape) if k not in axes])
    )


@meaning.register
def _(layer: Mean, x: Array) -> Array:
    (multiplier, exponent), count = (
        split_ratio(layer.x.scale / layer.output.scale),
        1 if layer.sums else layer.count,
    )
    more = min(count.bit_length() - 1, 31 + int(exponent))
    sums = (x - layer.x.zero).sum(axis=tuple(set(layer.axes)))
    return times(sums, (multiplier << more) // count, exponent - more) + layer.output.zero


@meaning.register
def _(layer: Extreme, x: Array) -> Array:
    return np.asarray((x.min if layer.least else x.max)(axis=tuple(set(layer.axes))))


@meaning.register
def _(layer: ArgExtreme, x: Array) -> Array:
    return np.asarray((x.argmin if layer.least else x.argmax)(axis=layer.axes[0]))


def _reversing(x: Activation, y: Activation) -> Layer:
    return Tabled(inputs=(x,), output=y, table=list(range(127, -129, -1)))


@expand.register
def _(layer: AxisReduction) -> list[Layer]:
    """The engine reduces neighbouring axes, and finds the largest."""
    x, y, axes = layer.x, layer.output, sorted(set(layer.axes))
    if math.prod(x.shape[axes[0] : axes[-1] + 1]) != layer.count:
        between = [axis for axis in range(axes[-1]) if axis not in axes]
        order = (*between, *axes, *range(axes[-1] + 1, len(x.shape)))
        moved = Transpose(inputs=(x,), output=x.like([x.shape[axis] for axis in order]), order=order)
        return [moved, replace(layer, inputs=(moved.output,), axes=tuple(range(len(between), axes[-1] + 1)))]
    if isinstance(layer, Extreme | ArgExtreme) and layer.least:
        turned, found = x.like(x.shape), y if y.index_bytes else y.like(y.shape)
        largest = replace(layer, inputs=(turned,), output=found, least=False)
        return [_reversing(x, turned), largest, *([] if found is y else [_reversing(found, y)])]
    return _first_place(layer) if isinstance(layer, ArgExtreme) else []


def _first_place(layer: ArgExtreme) -> list[Layer]:
    """Finds the place a byte at a time. Each place that is still in the running gets a key, which is larger for a lower
    byte, and the others get -128. Those with the largest key stay in the running."""
    shape, layers = (layer.x.size // layer.count // layer.inner, layer.count, layer.inner), list[Layer]()
    one = (shape[0], 1, shape[2])

    def new(
        kind: type[Layer], inputs: Sequence[Activation], shape: Sequence[int], **options: Any
    ) -> Activation:
        layers.append(kind(inputs=tuple(inputs), output=Activation("keys", tuple(shape), 1, 0), **options))
        return layers[-1].output

    keys, parts = new(Reshape, layer.inputs, shape), list[Activation]()
    top = new(Extreme, [keys], one, axes=(1,))
    for digits in (np.arange(layer.count) // 256, np.arange(layer.count) % 256)[layer.count <= 256 :]:
        below = new(Binary, [keys, top], shape, operation=BinaryOperation.SUB)
        running = new(Tabled, [below], shape, table=[-128] * 128 + [127] * 128)
        own = Activation("places", (layer.count, 1), 1, 0, constant=(127 - digits).astype(np.int8)[:, None])
        keys = new(Binary, [running, own], shape, operation=BinaryOperation.MINIMUM)
        top = new(Extreme, [keys], one, axes=(1,))
        digit = new(Tabled, [top], one, table=(127 - np.arange(-128, 128)).astype(np.int8).tolist())
        parts.insert(0, new(Reshape, [digit], (math.prod(one), 1)))
    width = layer.output.index_bytes
    joined = new(Concatenate, parts, (math.prod(one), len(parts)), axis=1)
    whole = new(Pad, [joined], (math.prod(one), width), widths=((0, 0), (0, width - len(parts))), fill=0)
    return [*layers, Reshape(inputs=(whole,), output=layer.output)]


def _down_the_axes(layer: AxisReduction) -> Work:
    work = per_row(layer, layer.count * layer.inner, layer.inner)
    return replace(
        work, rows=layer.count, row_bytes=layer.inner, pitch=layer.inner, tap_rows=Taps(layer.count)
    )


@lower.register
def _(layer: Mean) -> Iterator[Work]:
    x, y = layer.x, layer.output
    yield replace(
        _down_the_axes(layer)
        if layer.inner > 1
        else replace(per_row(layer, layer.count, 1), run=layer.count),
        source_zero=x.zero,
        scales=[Scale.of(x.scale / y.scale, 1 if layer.sums else layer.count)],
        zero=y.zero,
        limits=scaling.limits(layer),
    )


@lower.register
def _(layer: Extreme) -> Iterator[Work]:
    yield replace(
        _down_the_axes(layer), largest=True, source_zero=-128, zero=-128, limits=scaling.limits(layer)
    )
