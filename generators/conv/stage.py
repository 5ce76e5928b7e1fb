"""One convolution stage: weights, a MAC array, and the way back to 8 bits. The engine has one, a bottleneck three."""

from collections.abc import Sequence
from dataclasses import dataclass

from tilewright.errors import InputError
from tilewright.hls import (
    Axis,
    Platform,
    Register,
    Signed,
    Stream,
    Unsigned,
    buffer,
    cast,
    kernel,
    load,
    maximum,
    minimum,
    reduce,
    select,
    split,
    tensor,
)
from tilewright.hls.expr import Expr
from tilewright.hls.graph import Loop, nest_of
from tilewright.hls.symbolic import Traceable
from tilewright.hls.targets import TARGETS
from tilewright.hls.tensor import Packing
from tilewright.hls.types import Type

BYTE = Unsigned(8)
MOST_SHIFT = 47

PACKED_SPACING = {name: target.packed_spacing for name, target in TARGETS.items() if target.packed_spacing}
"""Bits between two weights in one operand of a DSP block's multiplier, on targets where it is wide enough."""


@kernel(shared=True)
def engine(values: Traceable, weights: Traceable) -> Traceable:
    return values @ weights


@kernel(shared=True)
def engine_pair(values: Traceable, low: Traceable, high: Traceable, spacing: int) -> Traceable:
    """Two output channels from one multiplier a term. A product has 16 bits, so a few add up before the halves meet."""
    both, together = high * 2**spacing + low, 2 ** (spacing - 16)
    sums = [values[n : n + together] @ both[n : n + together] for n in range(0, len(values), together)]
    borrows = [total.bits(spacing - 1, spacing) for total in sums]
    lows = sum(
        total.bits(0, spacing - 1) - borrow * 2 ** (spacing - 1)
        for total, borrow in zip(sums, borrows, strict=True)
    )
    highs = sum(
        cast(total >> spacing, Signed(32)) + borrow for total, borrow in zip(sums, borrows, strict=True)
    )
    return [lows, highs]


@kernel
def as_numbers(raw: Traceable, signed: Traceable) -> Traceable:
    """Bytes as int8 where `signed`, else as uint8."""
    return [select(signed & byte.bits(7, 8), byte.bits(0, 7) - 128, byte) for byte in raw]


@kernel
def mac_array(values: Traceable, weights: Traceable, spacing: int) -> Traceable:
    if not spacing:
        return [engine(values, row) for row in weights]
    return [
        total
        for pair in zip(weights[::2], weights[1::2], strict=True)
        for total in engine_pair(values, *pair, spacing)
    ]


@kernel
def round_shift(value: Traceable, shift: Traceable) -> Traceable:
    """`value / 2**shift` with ties rounded up, or something as far outside 8 bits as that is."""
    halves = cast(2 * value >> shift, Signed(11), overflow="saturate")
    return cast((halves + 1) >> 1, Signed(11))


@kernel
def requantise(
    totals: Traceable, bias: Traceable, scale: Traceable, shift: Traceable, relu: Traceable, zero: Traceable
) -> Traceable:
    """A ReLU cuts off what is below a real 0, which is stored as `zero`."""
    results = round_shift((totals + bias) * scale, shift) + zero
    clamped = minimum(maximum(results, select(relu, maximum(zero, 0), -128)), select(relu, 255, 127))
    return [result.bits(0, 8) for result in clamped]


@dataclass(frozen=True)
class Array:
    """The shape of a stage's hardware. Every count is a power of two, but for the taps."""

    outputs: int
    """Output channels at once: one engine each."""
    inputs: int
    """Input channels at once."""
    taps: tuple[int, int] = (1, 1)
    """Kernel rows and columns at once."""
    finishers: int = 1
    """Results scaled and rounded in a clock."""

    @property
    def macs(self) -> int:
        return self.outputs * self.inputs * self.taps[0] * self.taps[1]


@dataclass(frozen=True)
class Layer:
    """What a stage computes. Its tensors are `w`, `bias` and `scale`, each followed by `suffix`."""

    suffix: str
    shape: tuple[Expr, Expr, Expr, Expr]
    """Of the weights: output channels, input channels, rows, columns."""
    shift: Register
    signed_input: Expr | int
    relu: Expr | int
    zero: Expr | int = 0
    prefer_luts: bool = False
    """As for `buffer`."""


@dataclass(frozen=True)
class Context:
    """What all the stages of a design share."""

    platform: Platform
    bus: int
    pack: bool
    keep: Expr | int = 0
    """While set, weights are not loaded again."""

    @property
    def spacing(self) -> int:
        if self.pack and self.platform.target not in PACKED_SPACING:
            raise InputError(
                f"The multipliers of {self.platform.target} are too narrow for two products. "
                f"Leave pack out, or use --target {' or '.join(PACKED_SPACING)}."
            )
        return PACKED_SPACING[self.platform.target] if self.pack else 0


def shift_register(name: str, default: int, of: str) -> Register:
    return Register(name, 0, MOST_SHIFT, default, f"Right shift of {of}, with ties rounded up")


def stage(
    terms: Stream, channel: Axis, layer: Layer, array: Array, context: Context, *, per: Sequence[Loop] = ()
) -> Stream:
    """The layer's results as bytes, from the terms of each output pixel's sum, given once for each group of `channel`.

    Weights are loaded for each iteration of the outer loops `per`, while those before are in use; or just once.
    """
    term = nest_of(terms.order, "stage").loops[-1]

    def held(name: str, beside: Stream, axes: Sequence[Axis], type: Type, **options: Traceable) -> Stream:
        """A tensor from memory, with a token for each of `beside`'s."""
        nest, name = nest_of(beside.order, "stage"), name + layer.suffix
        array_lanes = nest.span(axes[-1]) or 1
        lanes = min(array_lanes & -array_lanes, context.bus // type.width)
        source = tensor(name, type, options.pop("shape", [channel.size]), context.platform, **options)
        loaded = load(source, axes, per=per, lanes=lanes, unless=context.keep)
        read = nest.loops[len(per) :]
        return buffer(
            loaded,
            per=per,
            read=read,
            lanes=axes,
            slots=2 if per else 1,
            prefer_luts=layer.prefer_luts,
            name=f"plm_{name}",
        )

    # Split into (output, group, lane, row, column), the weights lie in the order of the terms.
    together = [axis for axis, taps in zip((3, 4), array.taps, strict=True) if taps > 1]
    order = (0, *(axis for axis in (3, 4) if axis not in together), 1, *together, 2)
    block = 1 if term.axis.size.same(layer.shape[1]) else array.inputs
    packing = Packing(1, block, order, (channel.size, term.axis.size))
    weights = held(
        "w", terms, (channel, term.axis), Signed(8), shape=layer.shape, packing=packing, doc="Weights"
    )

    # As a node of its own, this takes its cycle before the weights join, so no register has to delay them.
    unsigned = isinstance(layer.signed_input, int) and not layer.signed_input
    values = terms if unsigned else as_numbers(terms, layer.signed_input)
    totals = reduce(mac_array(values, weights, context.spacing), term.axis)
    if array.finishers < array.outputs:
        totals = split(totals, channel.by(array.finishers))
    bias = held("bias", totals, (channel,), Signed(32), default=0, doc="Added to each output channel's sums")
    scale = held(
        "scale",
        totals,
        (channel,),
        Unsigned(16),
        default=1,
        doc="Multiplies each output channel, after its bias",
    )
    return requantise(totals, bias, scale, layer.shift, layer.relu, layer.zero)
