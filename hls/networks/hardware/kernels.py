"""The engine's arithmetic, which the kernel compiler pipelines for the target and the clock."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from amaranth.utils import exact_log2

from tilewright.hls.kernel import (
    Array,
    Kernel,
    Pipeline,
    Static,
    Value,
    array,
    cast,
    compile_kernel,
    kernel,
    lookup,
    maximum,
    minimum,
    select,
)
from tilewright.hls.library.mac import mac_array
from tilewright.hls.library.requantise import HEADROOM, SQUARE_HEADROOM, scaled
from tilewright.hls.networks.engine import TOP_EXPONENT, Engine, Rates, VectorOperation, WideOperation
from tilewright.hls.networks.fixed_point import sigmoid_table
from tilewright.hls.targets import TARGETS
from tilewright.hls.values.platform import Platform
from tilewright.hls.values.types import Signed, Type, Unsigned

BYTE, SHORT = Signed(8), Signed(16)
OPERAND = Signed(9)
"""A byte less its zero point. It is never -256."""


@kernel
def locate(
    source: Value,
    down: Value,
    across: Value,
    tap_down: Value,
    tap_across: Value,
    channel: Value,
    lanewise: Value,
    extent: Value,
    row_bytes: Value,
    lanes: int,
) -> dict[str, Value]:
    """A tap's address, and the range of its bytes that are not padding. A negative `down` wraps to a huge number."""
    count = Unsigned(exact_log2(lanes) + 1)
    down = cast(down + tap_down, down.type)
    across = cast(across + tap_across + select(lanewise, channel, 0), across.type)
    return {
        "address": cast(source + down + across, source.type),
        "first": cast(-across, count, overflow="saturate"),
        "end": select(down < extent, cast(row_bytes - across, count, overflow="saturate"), 0),
    }


@kernel
def multiply(shared: Array, own: Array, weights: Array, spacing: int, chained: bool) -> list[Array]:
    """The sums of each pixel and channel. `shared` has each pixel's terms, and `own` each lane's, for each row of its
    window. One of the two is all zeros. A lane's terms take the places that no other pixel's lane of its channel does.
    """
    pixels, channels, sums = len(shared), len(weights), []
    for channel, row in enumerate(weights):
        operands = [list(terms) for terms in shared]
        for pixel, terms in enumerate(operands):
            for age, lanes in enumerate(own):
                terms[age * pixels + pixel] |= lanes[pixel * channels + channel]
        sums.append(mac_array(row, [array(terms) for terms in operands], spacing, chained))
    return [array([each[pixel] for each in sums]) for pixel in range(pixels)]


def _byte(value: Value, multiplier: Value, shift: Value, limits: Sequence[Value], sliver: int) -> Value:
    """`shift` is `Scale.code`, and `limits` the zero point and the lowest and highest result."""
    zero, low, high = limits
    result = scaled(value, multiplier, shift.bits(0, 6), shift.bits(6, 7), TOP_EXPONENT, 10, sliver)
    return cast(minimum(maximum(result + zero, low), high), BYTE)


@kernel
def requantise(
    total: Value,
    bias: Value,
    multiplier: Value,
    shift: Value,
    zero: Value,
    low: Value,
    high: Value,
    sliver: int,
) -> Value:
    return _byte(cast(total + bias, Signed(32)), multiplier, shift, (zero, low, high), sliver)


@kernel
def combine(
    first: Value,
    second: Value,
    operation: Value,
    first_zero: Value,
    second_zero: Value,
    second_is_fine: Value,
    negates_fine: Value,
    negates_coarse: Value,
    fine_multiplier: Value,
    fine_drop: Value,
) -> Value:
    """As in TFLite, an addition scales both operands to twice the coarser's steps, with some bits of headroom."""
    a, b, squares = first - first_zero, second - second_zero, operation == VectorOperation.SQUARE
    fine, coarse = select(second_is_fine, b, a), select(second_is_fine, a, b)
    fine = select(squares, fine, fine << HEADROOM - SQUARE_HEADROOM)
    fine = scaled(fine, fine_multiplier, fine_drop, fine_drop != 0, 0, HEADROOM + 9, raised=SQUARE_HEADROOM)
    coarse = select(negates_coarse, -coarse, coarse)
    coarse = select(squares, coarse << SQUARE_HEADROOM - 1, coarse << HEADROOM - 1)
    total = coarse + (fine ^ -negates_fine) + negates_fine
    small, multiplies = cast(total, Signed(SQUARE_HEADROOM + 9)), operation == VectorOperation.MULTIPLY
    chosen = select((a > b) == (operation == VectorOperation.MAXIMUM), a, b)
    left = select(squares, small, select(multiplies, a, chosen))
    right = select(squares, small, select(multiplies, b, 1))
    return cast(select(operation == VectorOperation.ADD, total, left * right), Signed(32))


@kernel
def rescale(
    value: Value, multiplier: Value, shift: Value, y_zero: Value, y_low: Value, y_high: Value
) -> Value:
    return _byte(value, multiplier, shift, (y_zero, y_low, y_high), 0)


def _curve(value: Value, tanh: Value) -> Value:
    """TFLite's sigmoid or tanh of `value / (3 * 4096)`, with 15 fraction bits, by lines between a table's entries."""
    table, size = sigmoid_table(), abs(value)
    size = cast(select(tanh, 2 * size, size), Unsigned(17), overflow="saturate")
    index, rises = size.bits(9, 17), [*(b - a for a, b in pairwise(table)), 0]
    line = (lookup(table, index) << 9) + size.bits(0, 9) * lookup(rises, index)
    above = select(tanh, line >> 1, select(index == 255, 0x7FFF << 10, line)) - select(tanh, 1 << 23, 1 << 24)
    above = above ^ -(value < 0)
    return select(tanh, above + 128 >> 8, above + (1 << 24) + 512 >> 10)


@kernel
def widen(
    first: Value,
    second: Value,
    wide_operation: Value,
    y_multiplier: Value,
    y_shift: Value,
    y_zero: Value,
    wide_low: Value,
    wide_high: Value,
) -> Value:
    a = cast(first, SHORT)
    value = select(
        wide_operation == WideOperation.MULTIPLY, a * second, cast(a + second, SHORT, overflow="saturate")
    )
    value = select(wide_operation == WideOperation.SCALE, first, value)
    value = scaled(value, y_multiplier, y_shift.bits(0, 6), y_shift.bits(6, 7), TOP_EXPONENT, 20)
    value = select(
        wide_operation >= WideOperation.SIGMOID, _curve(value, wide_operation == WideOperation.TANH), value
    )
    return cast(minimum(maximum(value + y_zero, wide_low), wide_high), SHORT)


@dataclass(frozen=True)
class Kernels:
    locate: Pipeline
    multiply: Pipeline
    requantise: Pipeline
    combine: Pipeline
    rescale: Pipeline
    widen: Pipeline | None

    @classmethod
    @lru_cache(maxsize=8)
    def of(cls, engine: Engine, rates: Rates, platform: Platform) -> "Kernels":
        def compiled(function: Kernel, copies: int = 1, /, **arguments: Type | int) -> Pipeline:
            """The arguments that are not given are the record's fields."""
            statics = {
                name: Static(
                    (Signed if name.endswith(("zero", "low", "high")) else Unsigned)(engine.record[name])
                )
                for name in function.signature.parameters.keys() - arguments.keys()
            }
            margin = platform.margin(function.name)
            traced = function.trace(statics | arguments)
            return compile_kernel(traced, platform, lanes=copies, multipliers="dsp", margin=margin)

        target, lanes, address = TARGETS[platform.target], engine.lanes, Unsigned(engine.address_bits)
        places = dict.fromkeys(["down", "tap_down"], Unsigned(engine.place_bits))
        places |= dict.fromkeys(["across", "tap_across"], Signed(engine.place_bits))
        operands = {
            "shared": OPERAND[engine.pixels, engine.terms],
            "own": OPERAND[engine.window, lanes],
            "weights": OPERAND[engine.channels, engine.terms],
        }
        # A sum overhangs a wide multiplier by a few bits, which would take half of the finisher's DSP blocks.
        sliver = 32 - target.multiplier_shape[0] if target.packed_spacing else 0
        scale: dict[str, Type | int] = {"multiplier": Unsigned(31), "shift": Unsigned(7)}
        return cls(
            compiled(locate, source=address, channel=address, lanes=lanes, **places),
            compiled(multiply, **operands, spacing=target.packed_spacing or 0, chained=target.post_adder),
            compiled(requantise, rates.finishers, total=Signed(32), bias=Signed(32), sliver=sliver, **scale),
            compiled(combine, rates.vector_lanes, first=BYTE, second=BYTE),
            compiled(rescale, rates.vector_lanes, value=Signed(32), **scale),
            compiled(widen, first=Signed(32), second=SHORT) if engine.wide else None,
        )
