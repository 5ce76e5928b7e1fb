"""Layers that put an input beside others, or beside padding."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tilewright.formats.networks.layers import (
    UNCLIPPED,
    Layer,
    Pair,
    Reshape,
    require,
)
from tilewright.formats.networks.onnx_graph import (
    OnnxGraph,
    Proto,
    StoredTensor,
    attributes,
)
from tilewright.formats.networks.onnx_operands import beside, onnx_axes
from tilewright.formats.networks.operators import reads_onnx, reads_tflite
from tilewright.formats.networks.tflite_operator import TfliteOperator
from tilewright.hls.networks.lowering import (
    FLAT_ROW,
    copying,
    lower,
)
from tilewright.hls.networks.reference import (
    Array,
    meaning,
)
from tilewright.hls.networks.work import Location, PixelLoop, Work


@dataclass(frozen=True, eq=False, kw_only=True)
class Pad(Layer):
    widths: tuple[Pair, ...]
    """Before and after, for each axis."""
    fill: int

    def shape(self) -> tuple[int, ...]:
        fits = len(self.widths) == len(self.x.shape) and all(min(pair) >= 0 for pair in self.widths)
        require(fits, "it needs two widths of 0 or more for each axis")
        return tuple(n + sum(pair) for n, pair in zip(self.x.shape, self.widths, strict=True))


@dataclass(frozen=True, eq=False, kw_only=True)
class Concatenate(Layer):
    axis: int

    def shape(self) -> tuple[int, ...]:
        require(0 <= self.axis < len(self.x.shape), f"there is no axis {self.axis}")
        others = {each.shape[: self.axis] + each.shape[self.axis + 1 :] for each in self.inputs}
        require(len(others) == 1, "its inputs differ in shape")
        require(all(map(self.output.same_steps, self.inputs)), "its inputs and output must share one scale")
        length = sum(each.shape[self.axis] for each in self.inputs)
        return (*self.x.shape[: self.axis], length, *self.x.shape[self.axis + 1 :])


@reads_tflite("CONCATENATION", "PACK", inputs=(1, math.inf))
def _tflite_concatenate(op: TfliteOperator) -> list[Layer]:
    packs, count = op.name == "PACK", len(op.inputs)
    options = op.options("PackOptions" if packs else "ConcatenationOptions", 2)
    require(packs or not options.FusedActivationFunction(), "it cannot have a fused activation")
    axis = options.Axis() + len(op.reader.shape(op.outputs[0])) * (options.Axis() < 0)
    if op.gives("int32", "int64"):
        op.fold((np.stack if packs else np.concatenate)([op.integers(n) for n in range(count)], axis))
        return []
    ends = op.ends(count)
    if not packs:
        return [Concatenate(**ends, axis=axis)]
    y = ends["output"]
    parts = [
        Reshape(inputs=(x,), output=y.like((*x.shape[:axis], 1, *x.shape[axis:]))) for x in ends["inputs"]
    ]
    return [*parts, Concatenate(inputs=tuple(each.output for each in parts), output=y, axis=axis)]


@reads_tflite("PAD", "PADV2", inputs=(2, 3))
def _tflite_pad(op: TfliteOperator) -> Layer:
    ends = op.ends()
    fill = ends["output"].zero
    if op.inputs[2:]:
        fill = op.reader.constant(op.inputs[2], "int8").item()
        same = op.reader.activation(op.inputs[2]).same_steps(ends["output"])
        require(same, "its constant and its output must share one scale")
    return Pad(**ends, widths=tuple(map(tuple, op.integers(1).reshape(-1, 2).tolist())), fill=fill)


@reads_onnx("Concat", attributes=("axis",))
def _onnx_concatenate(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    steps = None if x.integers else graph.steps_for(node.output[0])
    inputs, clip = [beside(graph, name, x, steps) for name in node.input], UNCLIPPED
    if x.integers:
        inputs = [graph.relabelled(each, x.steps) for each in inputs]
    elif steps or len({each.steps for each in inputs}) > 1:
        steps, clip = graph.result(node)
        inputs = [graph.rescaled(each, steps) for each in inputs]
    axis, shape = x.order[attributes(node)["axis"]], list(x.activation.shape)
    shape[axis] = sum(each.activation.shape[axis] for each in inputs)
    y = graph.add(Concatenate, inputs, shape, axis=axis)
    return y if clip == UNCLIPPED else graph.mapped(y, None, clip=clip)


@reads_onnx("Pad", attributes=("mode", "pads", "value"))
def _onnx_pad(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    given, rank = attributes(node), len(x.shape)
    require(given.get("mode", b"constant") == b"constant", "it can only pad with a constant")
    pads, widths = np.reshape(graph.operand(node, 1, given.get("pads")), (2, -1)), [(0, 0)] * rank
    for axis, before, after in zip(
        onnx_axes(graph, node, rank, 3) or range(rank), *pads.tolist(), strict=True
    ):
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
    return graph.add(Pad, [x], shape, widths=tuple(widths), fill=int(min(max(fill, -128), 127)))


@meaning.register
def _(layer: Pad, x: Array) -> Array:
    return np.pad(x, layer.widths, constant_values=layer.fill)


@meaning.register
def _(layer: Concatenate, *inputs: Array) -> Array:
    return np.concatenate(inputs, layer.axis)


@lower.register
def _(layer: Pad) -> Iterator[Work]:
    """Two neighbouring axes at a time: one as the rows, and the next as the start of each row."""
    x, widths = layer.x, [*layer.widths, (0, 0)]
    pending = [axis for axis, pair in enumerate(widths) if any(pair)]
    while pending:
        # The last axis is never the rows, so that a row is more than a byte.
        axis, before = min(pending[0], len(x.shape) - 2), [*x.shape, 1]
        pairs = [widths[n] if n in pending else (0, 0) for n in (axis, axis + 1)]
        rows, columns = (before[n] + sum(pair) for n, pair in zip((axis, axis + 1), pairs, strict=True))
        inner, planes = math.prod(before[axis + 2 :]), math.prod(before[: max(axis, 0)])
        pending, length = [later for later in pending if later > axis + 1], columns * inner
        shape = (*x.shape[:axis], rows, columns, *x.shape[axis + 2 :])
        y = replace(x, shape=shape, constant=None) if pending else layer.output
        cut = inner if length > 2 * FLAT_ROW <= 64 * inner else length
        yield Work(
            source=Location(x),
            rows=before[axis],
            row_bytes=before[axis + 1] * inner,
            pitch=before[axis + 1] * inner,
            top=-pairs[0][0],
            left=-pairs[1][0] * inner,
            loops=(
                PixelLoop(planes, x.size // planes, target=rows * length),
                PixelLoop(rows, down=1, target=length),
                PixelLoop(length // cut, across=cut, target=cut),
            ),
            channels=cut,
            source_zero=layer.fill,
            zero=layer.fill,
            target=Location(y),
        )
        x = y


@lower.register
def _(layer: Concatenate) -> Iterator[Work]:
    y, offset = layer.output, 0
    rows = math.prod(y.shape[: layer.axis])
    for x in layer.inputs:
        length = x.size // rows
        loops = [PixelLoop(rows, length, target=y.size // rows), PixelLoop(length, 1, target=1)]
        yield from copying(Location(x), Location(y, offset), loops)
        offset += length
