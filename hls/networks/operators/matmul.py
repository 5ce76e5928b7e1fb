"""Products of two matrices, of which the second may be an activation too."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tilewright.formats.networks.layers import (
    Activation,
    Layer,
    Transpose,
    broadcast,
    require,
)
from tilewright.formats.networks.onnx_graph import OnnxGraph, Proto, StoredTensor, plain
from tilewright.formats.networks.onnx_operands import beside, input_shapes, widest
from tilewright.formats.networks.operators import reads_tflite
from tilewright.formats.networks.tflite_operator import TfliteOperator
from tilewright.hls.networks import scaling
from tilewright.hls.networks.lowering import (
    lower,
    strides,
)
from tilewright.hls.networks.reference import (
    Array,
    meaning,
    rescaled,
)
from tilewright.hls.networks.scaling import Scale
from tilewright.hls.networks.work import Location, PixelLoop, Work


@dataclass(frozen=True, eq=False, kw_only=True)
class MatMul(Layer):
    """Each row of the first input times each *row* of the second. Their outer axes are broadcast."""

    def shape(self) -> tuple[int, ...]:
        a, b = (each.shape for each in self.inputs)
        require(min(len(a), len(b)) > 1 and a[-1] == b[-1], f"the shapes {a} and {b} do not suit a product")
        return (*broadcast(a[:-2], b[:-2]), a[-2], b[-2])

    @property
    def macs(self) -> int:
        return self.output.size * self.x.shape[-1]


def swapped(x: Activation) -> Transpose:
    """Its last two axes."""
    require(len(x.shape) > 1, f"{x.name} is no matrix")
    order = (*range(len(x.shape) - 2), len(x.shape) - 1, len(x.shape) - 2)
    return Transpose(inputs=(x,), output=x.like([x.shape[axis] for axis in order]), order=order)


@reads_tflite("BATCH_MATMUL", inputs=(2, 2))
def _tflite_matmul(op: TfliteOperator) -> list[Layer]:
    options, ends, layers = op.options("BatchMatMulOptions", 3), op.ends(2), list[Layer]()
    operands = list(ends["inputs"])
    for place, swaps in enumerate((options.AdjX(), not options.AdjY())):
        if swaps and (words := operands[place].constant) is not None and words.ndim > 1:
            words = words.swapaxes(-1, -2)
            operands[place] = replace(operands[place], shape=words.shape, constant=words)
        elif swaps:
            layers.append(swapped(operands[place]))
            operands[place] = layers[-1].output
    return [*layers, MatMul(inputs=tuple(operands), output=ends["output"])]


def onnx_matmul(graph: OnnxGraph, node: Proto) -> StoredTensor:
    """A `MatMul` whose second input is not one constant matrix."""
    shapes = input_shapes(graph, node)
    require(min(map(len, shapes)) > 1, "its inputs must be matrices")
    x, (steps, clip) = widest(graph, node), graph.result(node)
    order = plain(len(x.shape))
    orders = order, (*order[:-2], order[-1], order[-2])
    inputs = [
        beside(graph, name, replace(x, order=own)) for name, own in zip(node.input, orders, strict=True)
    ]
    shape = (*broadcast(shapes[0][:-2], shapes[1][:-2]), shapes[0][-2], shapes[1][-1])
    return graph.add(MatMul, inputs, shape, steps, clip=clip)


@meaning.register
def _(layer: MatMul, a: Array, b: Array) -> Array:
    first, second = layer.inputs
    sums = ((a - first.zero).astype(np.float64) @ (b - second.zero).swapaxes(-1, -2)).astype(np.int64)
    return rescaled(sums, first.scale * second.scale / layer.output.scale) + layer.output.zero


@lower.register
def _(layer: MatMul) -> Iterator[Work]:
    """A matrix that is the same along the output's innermost outer axes serves them all in one work."""
    (a, b), y = layer.inputs, layer.output
    *outer, rows, channels = y.shape
    length, steps = a.shape[-1], [strides(each.shape, y.shape)[: len(outer)] for each in (a, b, y)]
    own = max((axis + 1 for axis, step in enumerate(steps[1]) if step), default=0)
    loops = [PixelLoop(outer[axis], steps[0][axis], target=steps[2][axis]) for axis in range(own, len(outer))]
    for index in np.ndindex(*outer[:own]):
        source, matrix, target = (
            sum(n * step for n, step in zip(index, each, strict=False)) for each in steps
        )
        work = Work(
            source=Location(a, source),
            row_bytes=length,
            loops=(*loops, PixelLoop(rows, length, target=channels)),
            run=length,
            channels=channels,
            source_zero=a.zero,
            scales=[Scale.of(a.scale * b.scale / y.scale)],
            zero=y.zero,
            limits=scaling.limits(layer),
            target=Location(y, target),
        )
        if b.constant is None:
            yield replace(work, weights=Location(b, matrix))
        else:
            weights = b.constant.ravel()[matrix:][: channels * length].astype(np.int16) - b.zero
            yield replace(work, weights=weights.reshape(channels, 1, 1, length))
