"""Arithmetic on each pair of values of two inputs, which are broadcast."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import Enum
from functools import partial

import numpy as np

from tilewright.formats.networks.layers import (
    UNCLIPPED,
    Activation,
    Clip,
    Layer,
    Quantize,
    broadcast,
    require,
)
from tilewright.formats.networks.onnx_graph import (
    OnnxGraph,
    PendingSum,
    Proto,
    Quantisation,
    StoredTensor,
)
from tilewright.formats.networks.onnx_operands import affine, beside, widest, with_rank
from tilewright.formats.networks.operators import reads_onnx, reads_tflite
from tilewright.formats.networks.tflite_operator import TfliteOperator
from tilewright.hls.library.requantise import HEADROOM, SQUARE_HEADROOM
from tilewright.hls.networks import scaling
from tilewright.hls.networks.engine import VectorOperation, WideOperation
from tilewright.hls.networks.lowering import (
    copying,
    expand,
    fuse,
    lower,
    per_row,
    strides,
    tabulate,
)
from tilewright.hls.networks.operators.products import onnx_affine, scaled_and_shifted
from tilewright.hls.networks.operators.tables import in_steps, of_one_value, onnx_function
from tilewright.hls.networks.operators.wide import TOP, Composite, Recipe
from tilewright.hls.networks.reference import (
    Array,
    meaning,
    rescaled,
)
from tilewright.hls.networks.scaling import Scale
from tilewright.hls.networks.vector_model import combined, rescale
from tilewright.hls.networks.work import Location, PixelLoop, VectorStep, Work


class BinaryOperation(Enum):
    """By TFLite's names."""

    ADD, SUB, MUL, SQUARED_DIFFERENCE, MAXIMUM, MINIMUM = range(6)


_PICKS = (BinaryOperation.MAXIMUM, BinaryOperation.MINIMUM)
_MOST_TERMS = 16
"""Of a sum that an ONNX file leaves in floats."""
_OPTIONS = {"ADD": ("AddOptions", 2), "SUB": ("SubOptions", 2), "MUL": ("MulOptions", 1)}


@dataclass(frozen=True, eq=False, kw_only=True)
class Binary(Layer):
    """As in TFLite, the largest and the least are of the bytes as they are."""

    operation: BinaryOperation

    def shape(self) -> None:
        wanted = broadcast(*(each.shape for each in self.inputs))
        require(
            math.prod(wanted) == self.output.size, f"it gives the shape {wanted}, not {self.output.shape}"
        )

    @property
    def kind(self) -> str:
        return self.operation.name.lower().replace("_", " ")


@dataclass(frozen=True, eq=False, kw_only=True)
class Prelu(Layer):
    """The first input, with its values below 0 times the second."""

    def shape(self) -> tuple[int, ...]:
        return broadcast(*(each.shape for each in self.inputs))


@reads_tflite(*(each.name for each in BinaryOperation), inputs=(2, 2))
def _tflite_binary(op: TfliteOperator) -> Layer | None:
    options = op.options(*_OPTIONS[op.name], needed=False) if op.name in _OPTIONS else None
    function, operation = _ON_REALS[op.name], BinaryOperation[op.name]
    if op.gives("int32", "int64"):
        op.fold(function(op.integers(0), op.integers(1)))
        return None
    if op.gives("float32"):
        op.on_reals(function, options)
        return None
    return Binary(**op.ends(2, options), operation=operation)


_ON_REALS: dict[str, Callable[[Array, Array], Array]] = {
    "ADD": np.add,
    "SUB": np.subtract,
    "MUL": np.multiply,
    "SQUARED_DIFFERENCE": lambda a, b: np.square(a - b),
    "MAXIMUM": np.maximum,
    "MINIMUM": np.minimum,
}


@reads_tflite("PRELU", inputs=(2, 2))
def _tflite_prelu(op: TfliteOperator) -> Layer:
    return Prelu(**op.ends(2))


def _onnx_pair(
    graph: OnnxGraph,
    inputs: list[StoredTensor],
    steps: Quantisation,
    operation: BinaryOperation,
    clip: Clip = UNCLIPPED,
) -> StoredTensor:
    shape = broadcast(*(each.activation.shape for each in inputs))
    return graph.add(Binary, inputs, shape, steps, clip=clip, operation=operation)


def _is_bytes(graph: OnnxGraph, name: str) -> bool:
    known = graph.quantised.get(name)
    return name in graph.tensors or bool(known and known.scales.size == known.words.itemsize == 1)


@reads_onnx("Add", "Sub", "Mul", "Div")
def _onnx_arithmetic(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    if of_one_value(graph, node, x):
        return onnx_function(graph, node, x)
    adds, after = node.op_type in ("Add", "Sub"), graph.only_reader(node)
    known = [graph.tensors[name] for name in node.input if name in graph.tensors]
    rounded = all(each.values is None for each in known)
    ends = graph.steps_for(node.output[0]) or (
        len(known) == 1 and after and affine(graph, after, len(x.shape))
    )
    if any(each.total for each in known) or (adds and not (rounded and ends)):
        return _onnx_sum(graph, node)
    x = widest(graph, node)
    if node.op_type == "Div" or not all(_is_bytes(graph, name) for name in node.input):
        return onnx_affine(graph, node, x)
    inputs = [beside(graph, name, x) for name in node.input]
    if rounded:
        steps, clip = graph.result(node)
        return _onnx_pair(graph, inputs, steps, BinaryOperation[node.op_type.upper()], clip)
    compose = partial(_product_in_16_bits, values=[each.reals for each in inputs])
    shape = broadcast(*(each.activation.shape for each in inputs))
    return graph.add(Composite, inputs, shape, graph.steps_of(node), name="mul", compose=compose)


def _onnx_sum(graph: OnnxGraph, node: Proto) -> StoredTensor:
    """Sums that the file leaves in floats become one layer where they are quantised."""
    terms, constant = list[StoredTensor](), np.zeros(())
    known = [graph.tensors[name] for name in node.input if name in graph.tensors]
    x = max(known, key=lambda each: (each.activation.size, len(each.shape)))
    if pair := affine(graph, node, len(x.shape)):
        require(pair[0].size == 1, "its input is not quantised")
        gains, constant = [pair[0].item()], pair[1]
    else:
        require(node.op_type in ("Add", "Sub"), "an input is not quantised")
        gains = [1, -1 if node.op_type == "Sub" else 1]
    whole = broadcast(constant.shape, *(each.shape for each in known))
    require(whole == x.shape, "its result is not quantised, and has the shape of none of its inputs")
    for each, gain in zip(known, gains, strict=True):
        own, more = each.total[:2] if each.total else ([each], np.zeros(()))
        terms += [replace(term, values=term.reals * gain) for term in own]
        constant = constant + gain * more
    require(len(terms) <= _MOST_TERMS, "its result is not quantised")

    def rounded(steps: Quantisation) -> StoredTensor:
        inputs = [graph.stored_as(with_rank(graph, term, len(whole)), x.order) for term in terms]
        inputs.sort(key=lambda each: -each.activation.size)
        stored = np.array(constant, ndmin=len(whole)).transpose(np.argsort(x.order))
        compose = partial(_sum_in_16_bits, values=[each.reals for each in inputs], constant=stored)
        return graph.add(Composite, inputs, x.activation.shape, steps, name="add", compose=compose)

    steps = graph.steps_for(node.output[0])
    require(steps or not graph.is_last(node), "its result is not quantised")
    return rounded(steps) if steps else replace(x, values=x.reals, total=PendingSum(terms, constant, rounded))


def _sum_in_16_bits(
    r: Recipe, y: Activation, *inputs: Activation, values: list[Array], constant: Array
) -> None:
    """For inputs whose bytes stand for `values`, which need not be evenly spaced."""
    unit = (
        sum(float(np.abs(each).max()) for each in (*values, constant)) / (TOP - _MOST_TERMS) or y.scale / 64
    )
    require(unit * (len(inputs) + 1) < 1.5 * y.scale, "an input is not quantised, and 16 bits cannot hold it")
    total, *others = (r.wide_table(x, own / unit) for x, own in zip(inputs, values, strict=True))
    *others, last = others if others and not constant.any() else [*others, r.constant(constant / unit)]
    for other in others:
        total = r.pairs(WideOperation.ADD, total, other, 1)
    r.pairs(WideOperation.ADD, total, last, unit / y.scale, y)


def _product_in_16_bits(r: Recipe, y: Activation, *inputs: Activation, values: list[Array]) -> None:
    largest = [float(np.abs(each).max()) or 1 for each in values]
    require(math.prod(largest) < TOP / 2 * y.scale, "an input is not quantised, and 16 bits cannot hold it")
    a, b = (r.wide_table(x, TOP * own / top) for x, own, top in zip(inputs, values, largest, strict=True))
    r.product(a, b, math.prod(largest) / TOP**2 / y.scale, y)


@reads_onnx("Max", "Min")
def _onnx_pick(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    """Rounding keeps the order of values, so each input is rounded to the result's steps first."""
    if of_one_value(graph, node, x):
        return onnx_function(graph, node, x)
    x, steps = widest(graph, node), graph.steps_of(node)
    operation = BinaryOperation.MAXIMUM if node.op_type == "Max" else BinaryOperation.MINIMUM
    y, *others = (in_steps(graph, beside(graph, name, x, steps), steps) for name in node.input)
    for other in others:
        y = _onnx_pair(graph, [y, other], steps, operation)
    return y


@reads_onnx("PRelu")
def _onnx_prelu(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    """The sum of its two sides. The slopes keep their precision, as the scales of a depthwise layer."""
    if np.size(slopes := graph.operand(node, 1)) == 1:
        return onnx_function(graph, node, x)
    require(x.values is None, f"{node.input[0]} is not quantised")
    steps, negative = graph.steps_of(node), graph.mapped(x, None, clip=(-math.inf, 0))
    sides = [
        scaled_and_shifted(graph, negative, slopes, np.zeros(()), steps),
        graph.mapped(x, steps, clip=(0, math.inf)),
    ]
    return _onnx_pair(graph, sides, steps, BinaryOperation.ADD)


@meaning.register
def _(layer: Binary, *inputs: Array) -> Array:
    (first, second), y, operation = layer.inputs, layer.output, layer.operation
    if operation in _PICKS:
        return np.asarray((np.maximum if operation is BinaryOperation.MAXIMUM else np.minimum)(*inputs))
    a, b = inputs[0] - first.zero, inputs[1] - second.zero
    if operation is BinaryOperation.MUL:
        return rescaled(a * b, first.scale * second.scale / y.scale) + y.zero
    twice, squares = 2 * max(first.scale, second.scale), operation is BinaryOperation.SQUARED_DIFFERENCE
    a, b = (rescaled(x << (7 if squares else 20), of.scale / twice) for x, of in ((a, first), (b, second)))
    if squares:
        return rescaled((a - b) ** 2, twice**2 / (2**14 * y.scale)) + y.zero
    return rescaled(a + b if operation is BinaryOperation.ADD else a - b, twice / (2**20 * y.scale)) + y.zero


@meaning.register
def _(layer: Prelu, x: Array, slopes: Array) -> Array:
    (first, second), y = layer.inputs, layer.output
    below = rescaled((x - first.zero) * (slopes - second.zero), first.scale * second.scale / y.scale)
    return np.where(x < first.zero, below, rescaled(x - first.zero, first.scale / y.scale)) + y.zero


@expand.register
def _(layer: Prelu) -> list[Layer]:
    """The sum of its two sides, of which one is 0 for each value."""
    (x, slopes), y = layer.inputs, layer.output
    negative, below, above = x.like(x.shape), y.like(y.shape), y.like(x.shape)
    return [
        Quantize(inputs=(x,), output=above, clip=(0, math.inf)),
        Quantize(inputs=(x,), output=negative, clip=(-math.inf, 0)),
        Binary(inputs=(negative, slopes), output=below, operation=BinaryOperation.MUL),
        Binary(inputs=(below, above), output=y, operation=BinaryOperation.ADD, clip=layer.clip),
    ]


def _step(layer: Binary, place: int) -> VectorStep:
    """With the input at `place` as the first operand."""
    first, second, y, operation = layer.inputs[place], layer.inputs[1 - place], layer.output, layer.operation
    fields: dict[str, int] = dict(zip(("y_low", "y_high"), scaling.limits(layer), strict=True))
    if operation in _PICKS:
        return VectorStep(VectorOperation[operation.name], fields | scaling.ONE.fields)
    fields |= {"first_zero": first.zero, "second_zero": second.zero, "y_zero": y.zero}
    if operation is BinaryOperation.MUL:
        return VectorStep(
            VectorOperation.MULTIPLY, fields | Scale.of(first.scale * second.scale / y.scale).fields
        )
    twice, fine = 2 * max(first.scale, second.scale), int(layer.inputs[1].scale < layer.inputs[0].scale)
    ratio, subtracts = Scale.of(layer.inputs[fine].scale / twice), operation is not BinaryOperation.ADD
    fields |= {
        "fine_multiplier": ratio.multiplier,
        "fine_drop": ratio.shift - 31,
        "second_is_fine": fine != place,
    }
    fields |= {"negates_fine": subtracts and fine == 1, "negates_coarse": subtracts and fine == 0}
    if operation is BinaryOperation.SQUARED_DIFFERENCE:
        return VectorStep(
            VectorOperation.SQUARE, fields | Scale.of(twice**2 / (4**SQUARE_HEADROOM * y.scale)).fields
        )
    return VectorStep(VectorOperation.ADD, fields | Scale.of(twice / (2**HEADROOM * y.scale)).fields)


@tabulate.register
def _(layer: Binary, a: Array, b: Array) -> Array:
    step = _step(layer, 0)
    return rescale(step.record, combined(step.record, a, b))


@lower.register
def _(layer: Binary) -> Iterator[Work]:
    """The first operand is the one that has the last axis. A product with a constant for each channel is a weight."""
    shape, y = broadcast(*(each.shape for each in layer.inputs)), layer.output
    last = max((axis for axis, size in enumerate(shape) if size > 1), default=-1)
    place = max(
        (0, 1), key=lambda n: (strides(layer.inputs[n].shape, shape or [1])[last], layer.inputs[n].size)
    )
    first, second = layer.inputs[place], layer.inputs[1 - place]
    if (
        layer.operation is BinaryOperation.MUL
        and second.constant is not None
        and first.size == y.size
        and 1 < second.size == second.shape[-1]
    ):
        yield replace(
            per_row(replace(layer, inputs=(first, second)), second.size, second.size),
            weights=(second.constant.astype(np.int16) - second.zero).reshape(-1, 1, 1),
            source_zero=first.zero,
            scales=[Scale.of(first.scale * second.scale / y.scale)],
            zero=y.zero,
            limits=scaling.limits(layer),
        )
        return
    steps = zip(shape, *(strides(each, shape) for each in (first.shape, shape, second.shape)), strict=True)
    loops = [PixelLoop(size, source, target=target, second=other) for size, source, target, other in steps]
    for work in copying(Location(first), Location(y), loops, Location(second)):
        yield replace(work, vector=_step(layer, place))


@fuse.register
def _(layer: Binary, work: Work, read: Activation) -> Work | None:
    place = layer.inputs.index(read)
    other, offset, work = (
        layer.inputs[1 - place],
        work.target.offset,
        replace(work, vector=_step(layer, place)),
    )
    if other.size == read.size:
        loops = tuple(loop._replace(second=loop.target) for loop in work.loops)
        return replace(work, second=Location(other, offset), loops=loops)
    if other.size == 1:
        return replace(work, second=Location(other), splat=True)
    by_channel = other.size == other.shape[-1] == work.channels
    aligned = not any(step % work.channels for step in (offset, *(loop.target for loop in work.loops)))
    return replace(work, second=Location(other)) if by_channel and aligned else None
