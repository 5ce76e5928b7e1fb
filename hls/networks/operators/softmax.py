"""Softmax."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tilewright.formats.networks.layers import (
    MOST_SOFTMAX,
    Layer,
    require,
)
from tilewright.formats.networks.onnx_graph import (
    OnnxGraph,
    Proto,
    Quantisation,
    StoredTensor,
    attributes,
)
from tilewright.formats.networks.operators import reads_onnx, reads_tflite
from tilewright.formats.networks.tflite_operator import TfliteOperator
from tilewright.hls.networks.engine import VectorOperation
from tilewright.hls.networks.fixed_point import exponentials
from tilewright.hls.networks.lowering import (
    lower,
    per_row,
)
from tilewright.hls.networks.operators.normalisation import fine_softmax
from tilewright.hls.networks.operators.wide import Composite
from tilewright.hls.networks.reference import (
    LARGEST,
    Array,
    exp_of,
    halved,
    high_half,
    meaning,
    split_ratio,
    times,
)
from tilewright.hls.networks.work import VectorStep, Work


@dataclass(frozen=True, eq=False, kw_only=True)
class Softmax(Layer):
    """Along the last axis."""

    beta: float = 1.0

    def shape(self) -> tuple[int, ...]:
        require(
            (self.output.scale, self.output.zero) == (1 / 256, -128),
            "its output must have the scale 1/256 and the zero point -128",
        )
        require(self.x.shape and self.x.shape[-1] <= MOST_SOFTMAX, f"it takes 1 to {MOST_SOFTMAX:,} classes")
        require(self.beta * self.x.scale * 2**26 > 1, "beta times the input's scale must be above 2^-26")
        return self.x.shape


@reads_tflite("SOFTMAX")
def _tflite_softmax(op: TfliteOperator) -> Layer:
    return Softmax(**op.ends(), beta=op.options("SoftmaxOptions", 1).Beta())


@reads_onnx("Softmax", attributes=("axis",))
def _onnx_softmax(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    rank = len(x.shape)
    axis = attributes(node).get("axis", -1 if graph.opset >= 13 else 1)
    axis = normalize_axis_index(axis, rank)
    require(graph.opset >= 13 or math.prod(x.shape[axis + 1 :]) == 1, "it must run along one axis")
    x = graph.stored_as(x, [*range(axis), rank - 1, *range(axis, rank - 1)])
    steps = graph.steps_for(node.output[0])
    if steps and steps.scale < 1 / 256:
        return graph.add(Composite, [x], x.activation.shape, steps, name="softmax", compose=fine_softmax)
    require(steps or graph.is_last(node), "its result is not quantised")
    return graph.add(Softmax, [x], x.activation.shape, Quantisation(1 / 256, -128, x.unsigned))


@meaning.register
def _(layer: Softmax, x: Array) -> Array:
    multiplier, exponent = split_ratio(min(layer.beta * layer.x.scale * 2**26, LARGEST))
    below = x - x.max(axis=-1, keepdims=True)
    counts = -below <= (31 << 26 >> exponent)
    powers = counts * exp_of(times(below * counts, multiplier, exponent))
    total = halved(powers, 12).sum(axis=-1, keepdims=True)
    zeros = 32 - np.frexp(total)[1].astype(np.int64)
    half = total << zeros >> 1
    guess = 1515870810 + high_half(half, -1010580540)
    for _ in range(3):
        guess = guess + 4 * high_half(guess, (1 << 29) - high_half(half, guess))
    return halved(high_half(np.minimum(2 * guess, LARGEST), powers), 35 - zeros) - 128


@lower.register
def _(layer: Softmax) -> Iterator[Work]:
    fields = {"y_zero": -128, "y_low": -128, "y_high": 127}
    step = VectorStep(VectorOperation.SOFTMAX, fields, exponentials(layer.beta * layer.x.scale))
    yield replace(per_row(layer, layer.x.shape[-1], layer.x.shape[-1]), vector=step)
