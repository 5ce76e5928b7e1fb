"""An LSTM over a sequence, with gates and a cell state of 16 bits."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tilewright.formats.networks.layers import (
    Activation,
    Layer,
    Transpose,
    require,
)
from tilewright.formats.networks.operators import reads_tflite
from tilewright.formats.networks.tflite_graph import TfliteVariable
from tilewright.formats.networks.tflite_operator import TfliteOperator
from tilewright.hls.networks import scaling
from tilewright.hls.networks.engine import VectorOperation, WideOperation
from tilewright.hls.networks.lowering import (
    lower,
)
from tilewright.hls.networks.operators.moves import Viewed
from tilewright.hls.networks.reference import (
    Array,
    meaning,
    rescaled,
)
from tilewright.hls.networks.scaling import Scale
from tilewright.hls.networks.work import Location, PixelLoop, VectorStep, Work

_GATES = ("input", "forget", "output", "cell")
_PLACES = (0, 1, 3, 2)
"""Of those gates among TFLite's."""
_GATE_STEP, _FRACTION = 2.0**-12, 2.0**-15
"""The real values of a step into and out of a gate's sigmoid or tanh."""
_INT16 = (-(1 << 15), (1 << 15) - 1)


class Gate(NamedTuple):
    """`weights` and `scales` are for the input and for the last output."""

    weights: tuple[Array, Array]
    scales: tuple[float, float]
    bias: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Lstm(Layer):
    """Takes (steps, batch, values), the last output, and the bytes of the cell state. It gives each step's outputs,
    and then the bytes of the new cell state as two more steps."""

    gates: Sequence[Gate]
    cell_power: int
    """A step of the cell state is 2 to this power."""
    cell_limits: tuple[int, int]

    def shape(self) -> tuple[int, ...]:
        (steps, batch, length), units = self.x.shape, len(self.gates[0].bias)
        shapes = {(*gate.weights[0].shape, *gate.weights[1].shape, *gate.bias.shape) for gate in self.gates}
        require(shapes == {(units, length, units, units, units)}, "its weights do not suit its input")
        require(
            [each.size for each in self.inputs[1:]] == [batch * units, 2 * batch * units],
            "its state does not suit it",
        )
        require(-20 <= self.cell_power <= -4, "the scale of its cell state must be from 2^-20 to 2^-4")
        largest = max(self.x.scale, self.output.scale) * max(
            scale for gate in self.gates for scale in gate.scales
        )
        require(largest < 1000 * _GATE_STEP, "a step of its sums must be under a quarter")
        return steps + 2, batch, units

    @property
    def macs(self) -> int:
        return math.prod(self.x.shape[:2]) * sum(each.size for gate in self.gates for each in gate.weights)


@reads_tflite("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs=(20, 24))
def _tflite_lstm(op: TfliteOperator) -> list[Layer]:
    options, reader, given = op.options("UnidirectionalSequenceLSTMOptions", 6), op.reader, op.inputs
    extras = [given[n] for n in (9, 10, 11, 16, 17, *range(20, len(given)))]
    plain_lstm = max(extras) < 0 <= min(given[:9]) and not options.DiagonalRecurrentTensors()
    require(plain_lstm, "TFLite Micro has no LSTM with peepholes, a projection, layer norm or coupled gates")
    x, y, hidden = op.activation(0), op.output(), reader.activation(given[18])
    reader.check_type(given[19], "int16")
    require(len(x.shape) == len(y.shape) == 3, "its input and output must have three axes")

    def gate(place: int) -> Gate:
        (first, one), (second, other) = (op.matrix(n + place) for n in (1, 5))
        return Gate((first, second), (one, other), reader.constant(given[12 + place], "int32").ravel())

    (scale,), clip = reader.steps(given[19])[0], options.CellClip()
    require(scale > 0 and math.log2(scale).is_integer(), "the scale of its cell state must be a power of two")
    top = int(min(clip / scale, _INT16[1]))
    last, cell = hidden.like(hidden.shape), Activation("cell state", (2 * hidden.size,), 1, 0)
    held = [reader.variables.setdefault(f"tensor {n}", TfliteVariable(reader.name(n))) for n in given[18:20]]
    require(not any(each.now for each in held), "its state is another layer's too")
    held[0].initial, held[1].initial = np.full(last.shape, last.zero, np.int8), np.zeros(cell.shape, np.int8)
    order = (0, 1, 2) if options.TimeMajor() else (1, 0, 2)
    steps = x.like([x.shape[axis] for axis in order])
    whole = hidden.like((steps.shape[0] + 2, steps.shape[1], y.shape[2]))
    lstm = Lstm(
        inputs=(steps, last, cell),
        output=whole,
        gates=[gate(place) for place in _PLACES],
        cell_power=int(math.log2(scale)),
        cell_limits=(-top, top) if clip > 0 else _INT16,
    )
    layers = [
        held[0].recall(last),
        held[1].recall(cell),
        Transpose(inputs=(x,), output=steps, order=order),
        lstm,
        Viewed(inputs=(whole,), output=y, view=lambda a: a[:-2].transpose(order)),
        Viewed(inputs=(whole,), output=last.like(last.shape), view=lambda a: a[-3]),
        Viewed(inputs=(whole,), output=cell.like(cell.shape), view=lambda a: a[-2:]),
    ]
    held[0].now, held[1].now = layers[-2].output, layers[-1].output
    return layers


def _curve(value: Array, tanh: bool) -> Array:
    """TFLite's sigmoid or tanh of `value / (3 * 4096)`, with 15 fraction bits, by lines between a table's entries."""
    places = np.arange(257) / 24
    ends, middles = (65536 / (1 + np.exp(-each)) for each in (places, places[:-1] + 1 / 48))
    table = np.rint(ends[:-1] + (middles - (ends[:-1] + ends[1:]) / 2) / 2).astype(np.int64)
    table[-1], bits = 65535, 8 if tanh else 9
    index, part = np.divmod(np.abs(value), 1 << bits)
    line = (table[np.minimum(index, 254)] << bits) + part * np.diff(table)[np.minimum(index, 254)]
    if tanh:
        size = np.where(index < 255, line, 0xFFFF << 8) - (1 << 23)
        return np.where(value < 0, 127 - size, size + 128) >> 8
    size = np.where(index < 255, line, 0x7FFF << 10)
    return np.where(value < 0, (1 << 25) + 511 - size, size + 512) >> 10


@meaning.register
def _(layer: Lstm, x: Array, last: Array, cell: Array) -> Array:
    y, step, results = layer.output, 2.0**layer.cell_power, []
    last, cell = (
        last.reshape(y.shape[1:]),
        cell.astype(np.int8).view("<i2").astype(np.int64).reshape(y.shape[1:]),
    )

    def opened(gate: Gate, values: Array, tanh: bool) -> Array:
        sums = (values - layer.x.zero) @ gate.weights[0].T + gate.bias, (last - y.zero) @ gate.weights[1].T
        parts = zip(sums, (layer.x.scale, y.scale), gate.scales, strict=True)
        total = sum(np.clip(rescaled(each, a * b / _GATE_STEP), *_INT16) for each, a, b in parts)
        return _curve(3 * np.clip(total, *_INT16), tanh)

    for values in x:
        takes, keeps, gives, new = (
            opened(gate, values, name == "cell") for gate, name in zip(layer.gates, _GATES, strict=True)
        )
        parts = rescaled(keeps * cell, _FRACTION), rescaled(takes * new, _FRACTION**2 / step)
        cell = np.clip(sum(np.clip(each, *_INT16) for each in parts), *layer.cell_limits)
        squashed = _curve(np.floor(3 * cell * step / _GATE_STEP + 0.5).astype(np.int64), True)
        results.append(
            last := np.clip(rescaled(squashed * gives, _FRACTION**2 / y.scale) + y.zero, -128, 127)
        )
    return np.concatenate([np.ravel(results), cell.astype("<i2").view(np.int8).ravel()])


def _wide(
    operation: WideOperation, scale: Scale, limits: tuple[int, int] = _INT16, **fields: int
) -> VectorStep:
    own = {"wide_operation": operation, "wide_low": limits[0], "wide_high": limits[1]}
    return VectorStep(VectorOperation.WIDE, own | scale.fields | fields)


@lower.register
def _(layer: Lstm) -> Iterator[Work]:
    """The input's share of every step's gates comes first. Each buffer has two bytes for a unit, gate after gate."""
    (x, last, cell), y = layer.inputs, layer.output
    (steps, batch, length), units, step = x.shape, y.shape[2], 2.0**layer.cell_power
    size = 2 * batch * units

    def buffer(count: int) -> Location:
        return Location(Activation("gates", (count * size,), 1, 0))

    def sums(side: int, source: Location, loops: list[PixelLoop], target: Location) -> Iterator[Work]:
        for number, gate in enumerate(layer.gates):
            weights, of = gate.weights[side], (x, y)[side]
            yield Work(
                source=source,
                row_bytes=weights.shape[1],
                loops=(*loops, PixelLoop(batch, weights.shape[1], target=2 * units)),
                run=weights.shape[1],
                channels=units,
                weights=weights[:, None, None],
                source_zero=of.zero,
                bias=[0] if side else gate.bias.tolist(),
                vector=_wide(WideOperation.SCALE, Scale.of(of.scale * gate.scales[side] / _GATE_STEP)),
                target=target.after(number * size),
            )

    def each(vector: VectorStep, a: Location, b: Location | None, target: Location, count: int = 1) -> Work:
        narrows = vector.fields.get("narrows", 0)
        loop = PixelLoop(count * batch, 2 * units, target=2 * units >> narrows, second=2 * units * bool(b))
        vector = replace(vector, fields={**vector.fields, "has_second": bool(b)})
        return Work(
            source=a,
            row_bytes=2 * units,
            loops=(loop,),
            channels=2 * units,
            vector=vector,
            second=b,
            target=target,
        )

    given, recurrent, gates, parts, states = buffer(4 * steps), buffer(4), buffer(4), buffer(2), buffer(2)
    thrice, squashing = (Scale(3 << 29, 29 - power, False) for power in (0, layer.cell_power + 12))
    yield from sums(0, Location(x), [PixelLoop(steps, batch * length, target=4 * size)], given)
    before, old = Location(last), Location(cell)
    for number in range(steps):
        own, result = given.after(4 * number * size), Location(y, number * batch * units)
        new = states.after(number % 2 * size) if number < steps - 1 else result.after(batch * units)
        yield from sums(1, before, [], recurrent)
        yield each(_wide(WideOperation.SIGMOID, thrice), recurrent, own, gates, 3)
        yield each(
            _wide(WideOperation.TANH, thrice),
            recurrent.after(3 * size),
            own.after(3 * size),
            gates.after(3 * size),
        )
        yield each(_wide(WideOperation.MULTIPLY, Scale.of(_FRACTION)), gates.after(size), old, parts)
        yield each(
            _wide(WideOperation.MULTIPLY, Scale.of(_FRACTION**2 / step)),
            gates,
            gates.after(3 * size),
            parts.after(size),
        )
        yield each(_wide(WideOperation.ADD, scaling.ONE, layer.cell_limits), parts, parts.after(size), new)
        yield each(_wide(WideOperation.TANH, squashing), new, None, parts)
        giving = _wide(
            WideOperation.MULTIPLY, Scale.of(_FRACTION**2 / y.scale), (-128, 127), narrows=1, y_zero=y.zero
        )
        yield each(giving, parts, gates.after(2 * size), result)
        before, old = result, new
