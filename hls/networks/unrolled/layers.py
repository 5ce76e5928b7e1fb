"""Each kind of layer, on arrays of signals that hold its bytes. A new kind is one function that `unroll` registers."""

from collections.abc import Callable, Iterator, Sequence
from functools import singledispatch

import numpy as np

from tilewright.errors import InputError
from tilewright.formats.networks.layers import (
    Activation,
    Copy,
    Layer,
    Network,
    Quantize,
    Reshape,
    Transpose,
    Window,
)
from tilewright.hls.ir import ops
from tilewright.hls.kernel import Value, lookup, maximum, minimum, reinterpret, select
from tilewright.hls.library.requantise import HEADROOM, SQUARE_HEADROOM
from tilewright.hls.networks.fixed_point import FIRST_GUESS, exponentials
from tilewright.hls.networks.lowering import expand, tabulate
from tilewright.hls.networks.operators.elementwise import Binary, BinaryOperation
from tilewright.hls.networks.operators.joins import Concatenate, Pad
from tilewright.hls.networks.operators.moves import Take, Viewed
from tilewright.hls.networks.operators.pools import Pool
from tilewright.hls.networks.operators.products import Conv, Dense, Weighted
from tilewright.hls.networks.operators.reductions import Extreme, Mean
from tilewright.hls.networks.operators.softmax import Softmax
from tilewright.hls.networks.operators.tables import Tabled
from tilewright.hls.networks.scaling import Scale, channel_scales, limits
from tilewright.hls.networks.unrolled.staircase import Staircase, averaging, climb, constant, known, scaling
from tilewright.hls.values.source import here
from tilewright.hls.values.types import Signed, Unsigned

Signals = np.ndarray
"""A plain array of `Value`s."""

_SUM = Signed(32)


def unroll_network(network: Network, inputs: Sequence[Signals]) -> list[Signals]:
    """The outputs for the bytes of its inputs."""
    found = {x: given.reshape(x.shape) for x, given in zip(network.inputs.values(), inputs, strict=True)}

    def add(layer: Layer) -> None:
        if (
            unroll.dispatch(type(layer)) is unroll.dispatch(Layer)
            and not layer.output.index_bytes
            and (parts := expand(layer))
        ):
            for part in parts:
                add(part)
            return
        given = (
            found[each] if each.constant is None else _map(constant, each.constant) for each in layer.inputs
        )
        result = np.asarray(unroll(layer, *given), object).reshape(layer.output.shape)
        found[layer.output] = _map(_clamp, result, *limits(layer))

    for layer in network.layers:
        add(layer)
    return [found[y] for y in network.outputs.values()]


@singledispatch
def unroll(layer: Layer, *inputs: Signals) -> Signals | list[Value]:
    """The layer's bytes, in their order and of any shape. They are clamped afterwards, where they need it."""
    raise InputError(f"A layer of kind {layer.kind} cannot be unrolled. Use -p arch=engine.")


def _map(function: Callable[..., Value], *arrays: np.ndarray | int) -> Signals:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def _clamp(byte: Value, low: int, high: int) -> Value:
    byte = maximum(byte, low) if byte.node.low < low else byte
    return minimum(byte, high) if byte.node.high > high else byte


def _total(values: Signals, zero: int = 0, weights: np.ndarray | None = None, bias: int = 0) -> Value:
    """`bias + sum((values - zero) * weights)`, as one node."""
    factors = [1] * values.size if weights is None else weights.ravel().tolist()
    terms = zip((value.node for value in values.flat), factors, strict=True)
    return Value(ops.linear(terms, bias - zero * sum(factors), here()))


def _largest(values: Sequence[Value]) -> Value:
    half = len(values) // 2
    return maximum(_largest(values[:half]), _largest(values[half:])) if half else values[0]


def _tabled(function: Callable[[int], int], byte: Value) -> Value:
    """`function` of `byte`: a ROM, or where that would hold a clamped line, the line."""
    low = byte.node.low
    table = [function(each) for each in range(low, byte.node.high + 1)]
    least, most = min(table), max(table)
    if least == most:
        return constant(least)
    start = next(n for n, entry in enumerate(table) if entry != table[0]) - 1
    slope = table[start + 1] - table[start]
    if all(entry == min(max(table[0] + slope * (n - start), least), most) for n, entry in enumerate(table)):
        return _clamp((byte - low - start) * slope + table[0], least, most)
    return lookup([entry - least for entry in table], byte - low) + least


def _requantiser(layer: Layer, scale: Scale) -> Staircase:
    return scaling(scale, layer.output.zero, *limits(layer))


def _patches(x: Signals, window: Window) -> Iterator[tuple[Signals, tuple[np.ndarray, ...]]]:
    """For each place of the window: the pixels under it that lie inside the map, and their places in the kernel."""
    for number, *place in np.ndindex(len(x), *window.places(x.shape)):
        taps = [
            place[n] * window.stride[n] - window.before[n] + window.dilation[n] * np.arange(window.size[n])
            for n in (0, 1)
        ]
        inside = [np.flatnonzero((taps[n] >= 0) & (taps[n] < x.shape[1 + n])) for n in (0, 1)]
        yield x[number][np.ix_(taps[0][inside[0]], taps[1][inside[1]])], np.ix_(*inside)


def _neurons(layer: Weighted) -> Callable[[int, Signals, np.ndarray], Value]:
    stairs = [_requantiser(layer, scale) for scale in channel_scales(layer, layer.scales)]

    def neuron(channel: int, x: Signals, weights: np.ndarray) -> Value:
        total = _total(x, layer.x.zero, weights, int(layer.bias[channel]))
        fits = _SUM.low <= total.node.low and total.node.high <= _SUM.high
        return climb(stairs[channel % len(stairs)], total if fits else reinterpret(total, _SUM))

    return neuron


@unroll.register
def _dense(layer: Dense, x: Signals) -> list[Value]:
    neuron, rows = _neurons(layer), x.reshape(-1, layer.weights.shape[1])
    return [neuron(channel, row, weights) for row in rows for channel, weights in enumerate(layer.weights)]


@unroll.register
def _conv(layer: Conv, x: Signals) -> list[Value]:
    neuron, depth, outputs = _neurons(layer), layer.weights.shape[3], len(layer.weights) // layer.groups
    return [
        neuron(channel, pixels[..., channel // outputs * depth :][..., :depth], weights[taps])
        for pixels, taps in _patches(x, layer.window)
        for channel, weights in enumerate(layer.weights)
    ]


@unroll.register
def _pool(layer: Pool, x: Signals) -> list[Value]:
    def pooled(taps: Signals) -> Value:
        if layer.largest:
            return _largest(list(taps.flat))
        count = layer.window.size[0] * layer.window.size[1] if layer.counts_padding else taps.size
        if not layer.rescales:
            return climb(averaging(count, *limits(layer)), _total(taps))
        scale = Scale.of(layer.x.scale / layer.output.scale / count)
        return climb(_requantiser(layer, scale), _total(taps, layer.x.zero))

    return [pooled(pixels[..., n]) for pixels, _ in _patches(x, layer.window) for n in range(x.shape[3])]


@unroll.register
def _mean(layer: Mean, x: Signals) -> list[Value]:
    stairs, axes = (
        _requantiser(layer, Scale.of(layer.x.scale / layer.output.scale, 1 if layer.sums else layer.count)),
        sorted(set(layer.axes)),
    )
    rows = np.moveaxis(x, axes, range(-len(axes), 0)).reshape(-1, layer.count)
    return [climb(stairs, _total(row, layer.x.zero)) for row in rows]


@unroll.register
def _extreme(layer: Extreme, x: Signals) -> list[Value]:
    axes = sorted(set(layer.axes))
    rows = np.moveaxis(x, axes, range(-len(axes), 0)).reshape(-1, layer.count)
    return [-_largest(list(-row)) if layer.least else _largest(list(row)) for row in rows]


@unroll.register
def _binary(layer: Binary, *inputs: Signals) -> Signals:
    (first, second), y, operation = layer.inputs, layer.output, layer.operation
    if operation in (BinaryOperation.MAXIMUM, BinaryOperation.MINIMUM):
        return _map(maximum if operation is BinaryOperation.MAXIMUM else minimum, *inputs)
    if operation is BinaryOperation.MUL:
        stairs = _requantiser(layer, Scale.of(first.scale * second.scale / y.scale))
        return _map(lambda a, b: climb(stairs, (a - first.zero) * (b - second.zero)), *inputs)
    twice, squares = 2 * max(first.scale, second.scale), operation is BinaryOperation.SQUARED_DIFFERENCE
    room = SQUARE_HEADROOM if squares else HEADROOM
    stairs = _requantiser(layer, Scale.of((twice / 2**room) ** (1 + squares) / y.scale))

    def widened(x: Signals, of: Activation) -> Signals:
        scale = Scale.of(of.scale / twice)
        table = {byte: scale.times(byte - of.zero << room) for byte in range(-128, 128)}
        return _map(lambda byte: _tabled(table.__getitem__, byte), x)

    def combined(a: Value, b: Value) -> Value:
        total = a + b if operation is BinaryOperation.ADD else a - b
        return climb(stairs, total * total if squares else total)

    return _map(combined, *map(widened, inputs, layer.inputs))


def _high(a: Value, b: Value | int) -> Value:
    """The product of two numbers with 31 fraction bits, rounded."""
    return (a * b + (1 << 30)) >> 31


def _reciprocal(half: Value) -> Value:
    """gemmlowp's `1 / (2 * half)` for a `half` from 1/2 up to 1: a line, and three steps of Newton's method."""
    guess = _high(half, FIRST_GUESS[1]) + FIRST_GUESS[0]
    # The line is within 1/17 of the reciprocal, and each step squares the error.
    for error_bits in (27, 23, 15):
        error = reinterpret((1 << 29) - _high(half, guess), Signed(error_bits))
        guess = reinterpret(guess + 4 * _high(guess, error), Unsigned(31))
    return minimum(2 * guess, _SUM.high)


@unroll.register
def _softmax(layer: Softmax, x: Signals) -> list[Value]:
    table, results = exponentials(layer.beta * layer.x.scale)[::-1], []
    for row in x.reshape(-1, x.shape[-1]):
        largest = _largest(list(row))
        powers = [lookup(table, (byte - largest + 255).bits(0, 8)) for byte in row]
        # The largest value adds 2**19, and no other adds more. `doublings` is the log of the sum over that.
        total = _total(_map(lambda power: (power + (1 << 11)) >> 12, np.array(powers, object)))
        doublings, half = constant(0), (total << 11).bits(0, 31)
        for n in range(1, len(row).bit_length()):
            reaches = (total >> 19 + n) != 0
            doublings, half = (
                select(reaches, n, doublings),
                select(reaches, (total << 11 - n).bits(0, 31), half),
            )
        share = _reciprocal(half)
        for power in powers:
            doubled = _high(share, power) >> 22
            halves = lookup([doubled >> n for n in range(len(row).bit_length())], doublings)
            results.append(known(minimum((halves + 1) >> 1, 255), 0, 255) - 128)
    return results


@unroll.register
def _quantize(layer: Quantize | Tabled, x: Signals) -> Signals:
    # The table is from bits to bits, both read as int8.
    table, low = np.asarray(tabulate(layer, np.arange(-128, 128))).tolist(), -128 * layer.output.signed
    return _map(lambda byte: _tabled(lambda n: (table[(n + 128) % 256] - low) % 256 + low, byte), x)


@unroll.register
def _pad(layer: Pad, x: Signals) -> Signals:
    padded = np.empty(layer.output.shape, object)
    padded.fill(constant(layer.fill))
    padded[tuple(slice(at, at + size) for (at, _), size in zip(layer.widths, x.shape, strict=True))] = x
    return padded


@unroll.register
def _reshape(layer: Reshape | Copy, x: Signals) -> Signals:
    return x


@unroll.register
def _transpose(layer: Transpose, x: Signals) -> Signals:
    return x.transpose(layer.order)


@unroll.register
def _concatenate(layer: Concatenate, *inputs: Signals) -> Signals:
    return np.concatenate(inputs, layer.axis)


@unroll.register
def _view(layer: Viewed, x: Signals) -> Signals:
    return layer.view(x)


@unroll.register
def _take(layer: Take, x: Signals) -> Signals:
    return np.take(x, layer.places, layer.axis)
