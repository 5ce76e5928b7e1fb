"""One convolution stage: weights, a MAC array, and the way back to 8 bits. The engine has one, a bottleneck three."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tilewright.errors import InputError
from tilewright.generators.conv.rounding import requantise, requantise_as_tflite
from tilewright.hls import (
    Axis,
    Platform,
    Register,
    Signed,
    Stream,
    Unsigned,
    buffer,
    kernel,
    load,
    reduce,
    select,
    split,
    tensor,
)
from tilewright.hls.graph import Loop, nest_of
from tilewright.hls.kernel import Array, Value
from tilewright.hls.library.mac import dot_product, mac_array
from tilewright.hls.library.requantise import HALF
from tilewright.hls.targets import TARGETS
from tilewright.hls.values.expr import Expr
from tilewright.hls.values.tensor import Packing
from tilewright.hls.values.types import Type

BYTE = Unsigned(8)

PACKED_SPACING = {name: target.packed_spacing for name, target in TARGETS.items() if target.packed_spacing}
"""Bits between two weights in one operand of a DSP block's multiplier, on targets where it is wide enough."""


@kernel
def as_numbers(raw: Array, signed: Value) -> list[Value]:
    """Bytes as int8 where `signed`, else as uint8."""
    return [select(signed & byte.bits(7, 8), byte.bits(0, 7) - 128, byte) for byte in raw]


@kernel
def depthwise_array(values: Array, weights: Array) -> list[Value]:
    """Both have a row of channels for each tap; `values` is flat."""
    channels = len(weights[0])
    return [dot_product(values[n::channels], weights[:, n]) for n in range(channels)]


@dataclass(frozen=True)
class ArrayShape:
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
class ConvLayer:
    """What a stage computes. Its tensors are `w`, `bias` and `scale`, each followed by `suffix`."""

    suffix: str
    shape: tuple[Expr, Expr, Expr, Expr]
    """Of the weights: output channels, input channels, rows, columns."""
    shift: Register | None
    """None for TFLite's rounding, which has the tensors `multiplier` and `exponent` in place of `scale`."""
    signed_input: Expr | int
    relu: Expr | int
    zero: Expr | int = 0
    prefer_luts: bool = False
    """As for `buffer`."""
    depthwise: bool = False
    """Whether each output channel sees only the input channel of its own number. Its terms are then only taps."""
    limits: tuple[Expr | int, Expr | int] = (-1024, 1024)
    """With TFLite's rounding, a further clamp."""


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


def stage(
    terms: Stream,
    channel: Axis,
    layer: ConvLayer,
    array: ArrayShape,
    context: Context,
    *,
    per: Sequence[Loop] = (),
) -> Stream:
    """The layer's results as bytes, from the terms of each output pixel's sum, given once for each group of `channel`.

    Weights are loaded for each iteration of the outer loops `per`, while those before are in use; or just once.
    """
    term = nest_of(terms.order, "stage", turns=True).loops[-1]

    def held(name: str, beside: Stream, axes: Sequence[Axis], type: Type, **options: Any) -> Stream:
        """A tensor from memory, with a token for each of `beside`'s."""
        nest, name = nest_of(beside.order, "stage", turns=True), name + layer.suffix
        array_lanes = nest.span(axes[-1]) or 1
        lanes = min(array_lanes & -array_lanes, context.bus // type.width)
        source = tensor(name, type, options.pop("shape", [channel.size]), context.platform, **options)
        loaded = load(source, axes, per=per, lanes=lanes, unless=context.keep, follow=nest.loops[-1])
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
    order = (*(axis for axis in (3, 4) if axis not in together), 1, *together, 2)
    axes, order = (
        ((term.axis, channel), (*order, 0)) if layer.depthwise else ((channel, term.axis), (0, *order))
    )
    block = 1 if term.axis.size.same(layer.shape[1]) else array.inputs
    packing = Packing(1, block, order, tuple(axis.size for axis in axes))
    weights = held("w", terms, axes, Signed(8), shape=layer.shape, packing=packing, doc="Weights")

    # As a node of its own, this takes its cycle before the weights join, so no register has to delay them.
    unsigned = isinstance(layer.signed_input, int) and not layer.signed_input
    values = terms if unsigned else as_numbers(terms, layer.signed_input)
    products = (
        depthwise_array(values, weights) if layer.depthwise else mac_array(values, weights, context.spacing)
    )
    totals = reduce(products, term.axis)
    if array.finishers < array.outputs:
        totals = split(totals, channel.by(array.finishers))

    def each(name: str, type: Type, default: int, doc: str) -> Stream:
        return held(name, totals, (channel,), type, default=default, doc=doc)

    bias = each("bias", Signed(32), 0, "Added to each output channel's sums")
    if layer.shift is not None:
        scale = each("scale", Unsigned(16), 1, "Multiplies each output channel, after its bias")
        return requantise(totals, bias, scale, layer.shift, layer.relu, layer.zero)
    multiplier = each("multiplier", Signed(32), HALF, "Of each output channel, with 31 fraction bits")
    exponent = each("exponent", Signed(8), -9, "The power of two that goes with each multiplier")
    return requantise_as_tflite(totals, bias, multiplier, exponent, layer.relu, layer.zero, *layer.limits)
