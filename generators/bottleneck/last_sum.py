"""The sum of the main path and the skip path."""

from collections.abc import Sequence

from tilewright.generators.conv.rounding import Rounding, shift_register
from tilewright.generators.conv.stage import as_numbers
from tilewright.hls import Register, Stream, array, kernel, maximum, minimum
from tilewright.hls.kernel import Array, Value
from tilewright.hls.library.requantise import HALF, HEADROOM, round_shift, round_twice
from tilewright.hls.values.expr import Expr


@kernel
def add_skip(
    main: Array, skip: Array, skip_signed: Value, main_scale: Value, skip_scale: Value, shift: Value
) -> list[Value]:
    total = array(as_numbers(main, 1)) * main_scale + array(as_numbers(skip, skip_signed)) * skip_scale
    return [result.bits(0, 8) for result in minimum(maximum(round_shift(total, shift), 0), 255)]


@kernel
def raised(raw: Array, signed: Value, zero: Value, multiplier: Value, exponent: Value) -> list[Value]:
    return [
        round_twice(value - zero << HEADROOM, multiplier, exponent, 0, 31)
        for value in as_numbers(raw, signed)
    ]


@kernel
def add_as_tflite(main: Array, skip: Array, multiplier: Value, exponent: Value, zero: Value) -> list[Value]:
    results = (round_twice(total, multiplier, exponent, 0, 11) + zero for total in main + skip)
    return [minimum(maximum(result, 0), 255).bits(0, 8) for result in results]


def last_sum(
    main: Stream, skip: Stream, skip_signed: Expr | int, zeros: Sequence[Expr | int], rounding: Rounding
) -> tuple[Stream, list[Register]]:
    """The block's results, and the registers that scale them."""
    if rounding == "half_up":
        shift = shift_register("shift4", 0, "the last sum")
        scales = [
            Register(f"{side}_scale", 0, 65535, 1, f"Multiplies the {side} path in the last sum")
            for side in ("main", "skip")
        ]
        return add_skip(main, skip, skip_signed, *scales, shift), [shift, *scales]

    def scaling(name: str, of: str, exponent: int) -> list[Register]:
        return [
            Register(f"{name}_multiplier", 0, 2 * HALF - 1, HALF, f"Of {of}, with 31 fraction bits"),
            Register(
                f"{name}_exponent", -31, 0, exponent, f"The power of two that goes with {name}_multiplier"
            ),
        ]

    sides = [scaling(side, f"the {side} path", 0) for side in ("main", "skip")]
    total = scaling("sum", "the last sum", 2 - HEADROOM)
    y_zero = Register("y_zero", 0, 255, doc="The zero point of y. At 0, the clamp is a ReLU")
    results = add_as_tflite(
        raised(main, 1, zeros[0], *sides[0]), raised(skip, skip_signed, zeros[1], *sides[1]), *total, y_zero
    )
    return results, [*sides[0], *sides[1], *total, y_zero]
