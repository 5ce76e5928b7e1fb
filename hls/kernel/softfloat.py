"""IEEE 754 arithmetic on a float's bits, written in the kernel language. Each result is rounded to nearest even.

Every NaN that comes out is the quiet one with a clear sign. Without subnormals, an operand or a rounded result that
would be one is zero of the same sign.
"""

import functools
import operator
from dataclasses import dataclass
from typing import Any

from tilewright.hdl.sizes import ceil_div
from tilewright.hls.ir import ops
from tilewright.hls.ir.ops.logic import one_of_four
from tilewright.hls.kernel.values import Flag, Value, choose, kind_of, scalar
from tilewright.hls.values.source import here
from tilewright.hls.values.types import Type

NO = scalar(False)


@dataclass(frozen=True)
class Unpacked:
    """`significand * 2**(exponent - bias - fraction)`, unless one of the flags is set."""

    sign: Flag
    exponent: Value
    significand: Value
    zero: Flag
    special: Flag
    """Infinite, or NaN."""
    nan: Flag


def bit(word: Value, place: int) -> Flag:
    return Flag(word.bits(place, place + 1).node)


def low(word: Value, count: int) -> Value:
    return word.bits(0, count) if count > 0 else scalar(0)


def spread(flag: Value) -> Value:
    """`-flag`, which is that flag in every bit, as mere wiring."""
    return _signed(flag, 1)


def within(word: Value, least: int, most: int) -> Value:
    return Value(ops.within(word.node, least, most))


def unpack(word: Value, type: Type, *, normalise: bool = False) -> Unpacked:
    """With `normalise`, the significand of a subnormal is moved up to its top bit too."""
    top = type.exponent + type.fraction
    field, fraction = word.bits(type.fraction, top), low(word, type.fraction)
    tiny, special = field == 0, field == 2 * type.bias + 1
    flags = special, special & (fraction != 0)
    if not type.subnormals:
        return Unpacked(bit(word, top), field, fraction | 1 << type.fraction, tiny, *flags)
    exponent, significand = field | tiny, fraction | ~tiny << type.fraction
    if normalise:
        significand, shift = normalised(significand, type.fraction + 1)
        exponent = exponent - shift
    return Unpacked(bit(word, top), exponent, significand, tiny & (fraction == 0), *flags)


def _radix_four(bits: int) -> list[range]:
    """The bits of a shift amount in pairs, highest first, because one LUT is a four-way multiplexer."""
    return [range(max(top - 2, 0), top) for top in range(bits, 0, -2)]


def _one_of(flags: list[Flag], options: list[Value], middle: Flag | None = None) -> Any:
    """The option that one or two `flags` select, lowest first. A choice among flags is a flag.

    Of four, it chooses between the outer pair and the `middle` one. Neighbouring bits of a shifter then have no
    multiplexer in common, and Yosys makes one LUT of each and not two.
    """
    if len(flags) == 1:
        return choose(flags[0], options[1], options[0])
    args = flags[1], flags[0] ^ flags[1] if middle is None else middle, *(options[n] for n in (0, 3, 1, 2))
    return kind_of(options)(one_of_four([each.node for each in args], here()))


def normalised(word: Value, width: int, most: Value | None = None) -> tuple[Value, Value]:
    """`word` moved up until its top bit is set, or by `most` if that is less; and by how much."""
    shift, bits = scalar(0), (width - 1).bit_length()
    is_free = ~NO if most is None else most.bits(bits, max(most.type.width, bits + 1)) != 0
    for places in _radix_four(bits):
        step, counts = 1 << places[0], range(1, 1 << len(places))
        clear = [word.bits(max(width - n * step, 0), width) == 0 for n in counts]
        if most is not None:
            allowed = _at_least([bit(most, place) for place in places])
            stops = [may & ~can for may, can in zip(allowed, clear, strict=True)]
            clear = [can & (may | is_free) for may, can in zip(allowed, clear, strict=True)]
            is_free = functools.reduce(operator.or_, stops, is_free)
        middle = clear[0] & ~clear[-1]
        flags = clear if len(places) == 1 else [middle ^ clear[1], clear[1]]
        word = _one_of(flags, [low(word << n * step, width) for n in (0, *counts)], middle)
        for place, flag in zip(places, flags, strict=True):
            shift = shift | flag << place
    return word, shift


def _at_least(flags: list[Flag]) -> list[Flag]:
    """Whether the number of one or two bits is at least 1, 2 and 3."""
    return flags if len(flags) == 1 else [flags[0] | flags[1], flags[1], flags[0] & flags[1]]


def shifted_down(
    word: Value, amount: Value, width: int, wholly: Flag = NO, *, unit: int = 1
) -> tuple[Value, Flag]:
    """`word >> unit * amount`, rounded down, and whether that lost a bit. `wholly` moves all of it out."""
    bits, lost = min(ceil_div(width, unit).bit_length(), width if wholly.node.high else amount.type.width), NO
    beyond = (amount.bits(bits, max(amount.type.width, bits) + 1) != 0) | wholly
    for places in _radix_four(bits):
        flags = [bit(amount, place) | beyond for place in places]
        steps = range(0, 2 * unit << places[-1], unit << places[0])
        middle = (bit(amount, places[0]) ^ bit(amount, places[-1])) & ~beyond
        lost = lost | _one_of(flags, [low(word, step) != 0 for step in steps], middle)
        word = _one_of(flags, [word.bits(step, step + width) for step in steps], middle)
    return word, lost


def shifted_up(word: Value, amount: Value) -> Value:
    for places in reversed(_radix_four(amount.type.width)):
        steps = range(0, 2 << places[-1], 1 << places[0])
        word = _one_of([bit(amount, place) for place in places], [word << step for step in steps])
    return word


def pack(
    type: Type,
    sign: Flag,
    exponent: Value,
    significand: Value,
    width: int,
    *,
    sticky: Flag = NO,
    zero: Flag = NO,
    special: Flag = NO,
    nan: Flag = NO,
    exact_if_tiny: bool = False,
) -> Value:
    """Rounds a `significand` of `width` bits, whose top bit has the biased `exponent`. `sticky` stands for more below.

    The top bit must be set, unless the exponent is 1 and the result subnormal.
    """
    fraction, most, spare = type.fraction, 2 * type.bias, width - type.fraction - 2
    kept = significand.bits(spare, width) if spare >= 0 else significand << -spare
    sticky, tiny = sticky | (low(significand, spare) != 0), exponent <= 0
    if type.subnormals and tiny.node.high:
        kept, lost = shifted_down(
            kept, choose(tiny, low(1 - exponent, (1 - exponent.node.low).bit_length()), 0), fraction + 2
        )
        sticky = sticky | lost
    up = bit(kept, 0) & (sticky | bit(kept, 1))
    field = low(exponent, type.exponent)
    if type.subnormals:
        field = choose(bit(kept, fraction + 1), field, 0)
    elif exact_if_tiny:
        zero = zero | tiny
    else:
        # Just below the least normal number, only a significand of all ones rounds up to it.
        up = up | tiny
        zero = zero | (exponent < 0) | (tiny & (kept.bits(1, fraction + 1) != (1 << fraction) - 1))
    special = special | ((exponent > most) & ~zero)
    size, plain = (field << fraction | kept.bits(1, fraction + 1)) + up, ~(special | zero)
    # These choices come last, so that the reset pins of the result's register can make most of them.
    parts = [
        choose(plain, low(size, fraction - 1), 0),
        choose(plain, bit(size, fraction - 1), nan) << fraction - 1,
        choose(plain, size.bits(fraction, fraction + type.exponent), low(spread(special), type.exponent))
        << fraction,
        (sign & ~nan) << fraction + type.exponent,
    ]
    return functools.reduce(operator.or_, parts)


def _sum_or_difference(a: Value, b: Value, adds: Flag) -> Value:
    """With one adder. It subtracts, since Yosys may swap the operands of a sum, which takes two LUTs a bit."""
    return Value(ops.shr(((a << 1) - (b << 1 ^ spread(adds))).node, 1, here()))


def _aligned_sum(large: Value, aligned: Value, lost: Flag, width: int, subtracts: Flag) -> Value:
    """`large` plus or minus `aligned`, which has two bits more below. A third stands for all that are `lost`."""
    return low(_sum_or_difference(large << 3, aligned << 1 | lost, ~subtracts), width + 4)


def add(type: Type, a: Value, b: Value) -> Value:
    top, width = type.exponent + type.fraction, type.fraction + 5
    subtracts, swaps = bit(a, top) ^ bit(b, top), low(a, top) < low(b, top)
    x, y = unpack(a, type), unpack(b, type)
    large, small = unpack(choose(swaps, b, a), type), unpack(choose(swaps, a, b), type)
    # Whether the exponents' gap is odd is known early, so the choice of the smaller operand makes that move too.
    options = [each.significand << places for each in (y, x) for places in (2, 1)]
    moved = _one_of([bit(x.exponent, 0) ^ bit(y.exponent, 0), swaps], options)
    pairs, absent = (
        (large.exponent - small.exponent).bits(1, type.exponent),
        NO if type.subnormals else small.zero,
    )
    aligned, lost = shifted_down(moved, pairs, type.fraction + 3, absent, unit=2)
    total = _aligned_sum(large.significand, aligned, lost & ~absent, type.fraction + 1, subtracts)
    # A subnormal result moves up only until its exponent is 1.
    significand, shift = normalised(total, width, large.exponent if type.subnormals else None)
    exponent = large.exponent + 1 - shift
    if type.subnormals:
        exponent, cancels = within(exponent, 1, 2 * type.bias + 2), total == 0
    else:
        cancels = ~bit(significand, width - 1) | (large.zero & subtracts)
    return pack(
        type,
        large.sign & ~(cancels & subtracts),
        exponent,
        significand,
        width,
        zero=NO if type.subnormals else cancels | large.zero,
        special=large.special,
        nan=large.nan | (small.special & subtracts),
        exact_if_tiny=True,
    )


def _product(type: Type, x: Unpacked, y: Unpacked) -> Unpacked:
    """Exact, with a significand twice as wide and its top bit set."""
    width, product = 2 * type.fraction + 2, x.significand * y.significand
    carried = bit(product, width - 1)
    return Unpacked(
        x.sign ^ y.sign,
        x.exponent + y.exponent - type.bias + carried,
        choose(carried, product, low(product << 1, width)),
        x.zero | y.zero,
        x.special | y.special,
        x.nan | y.nan | (x.special & y.zero) | (x.zero & y.special),
    )


def _shifted_product(type: Type, x: Unpacked, y: Unpacked) -> tuple[Value, Value, Flag]:
    """The exponent, the significand with two bits more, and whether others are lost.

    One shifter serves both a subnormal operand and a subnormal result. If both operands are, so is the result.
    """
    fraction, width = type.fraction, type.fraction + 3
    _, zeros = normalised(choose(bit(x.significand, fraction), y.significand, x.significand), fraction + 1)
    room = x.exponent + y.exponent - type.bias
    above = room - zeros
    is_tiny = above < 0
    amount = choose(is_tiny, fraction - room, fraction - zeros)
    amount = low(amount, amount.type.width - amount.type.signed)
    moved, lost = shifted_down(x.significand * y.significand << 1, amount, 2 * fraction + 3)
    stays = bit(moved, width - 1) | (above <= 0)
    exponent = within(choose(is_tiny, 0, low(above, type.exponent + 1)) + stays, 1, 4 * type.bias + 3)
    return exponent, low(choose(stays, moved, moved << 1), width), lost


def multiply(type: Type, a: Value, b: Value) -> Value:
    x, y = unpack(a, type), unpack(b, type)
    p, width = _product(type, x, y), 2 * type.fraction + 2
    if type.subnormals:
        exponent, significand, sticky = _shifted_product(type, x, y)
        return pack(
            type,
            p.sign,
            exponent,
            significand,
            type.fraction + 3,
            sticky=sticky,
            zero=p.zero,
            special=p.special,
            nan=p.nan,
        )
    # The bits far below the rounding point are sticky, wherever the product's top bit is.
    rest = max(type.fraction - 1, 0)
    sticky = low(x.significand * y.significand, rest) != 0
    flags: dict[str, Any] = {"sticky": sticky, "zero": p.zero, "special": p.special, "nan": p.nan}
    return pack(type, p.sign, p.exponent, p.significand.bits(rest, width), width - rest, **flags)


def scale(type: Type, a: Value, power: int) -> Value:
    """`a * 2**power`, with subnormals. One of those is moved up a place at a time, so `power` should be small."""
    x = unpack(a, type)
    exponent, significand = x.exponent + min(power, 0), x.significand
    for _ in range(power):
        is_normal = bit(significand, type.fraction)
        exponent += is_normal
        significand = choose(is_normal, significand, low(significand << 1, type.fraction + 1))
    return pack(type, x.sign, exponent, significand, type.fraction + 1, special=x.special, nan=x.nan)


def fused_multiply_add(type: Type, a: Value, b: Value, c: Value) -> Value:
    x, y, z = (unpack(word, type, normalise=True) for word in (a, b, c))
    p, width = _product(type, x, y), 2 * type.fraction + 2
    first, second = choose(p.zero, 0, p.significand), choose(z.zero, 0, z.significand << type.fraction + 1)
    lead = p.exponent - z.exponent
    swaps = p.zero | (~z.zero & ((lead < 0) | ((lead == 0) & (first < second))))
    subtracts = p.sign ^ z.sign
    aligned, lost = shifted_down(choose(swaps, first, second) << 2, abs(lead), width + 2)
    total = _aligned_sum(choose(swaps, second, first), aligned, lost, width, subtracts)
    significand, shift = normalised(total, width + 4)
    special, cancels = p.special | z.special, total == 0
    sign = choose(swaps, z.sign, p.sign) & ~(cancels & subtracts)
    return pack(
        type,
        choose(special, choose(p.special, p.sign, z.sign), sign),
        choose(swaps, z.exponent, p.exponent) + 1 - shift,
        significand,
        width + 4,
        zero=cancels,
        special=special,
        nan=p.nan | z.nan | (p.special & z.special & subtracts),
    )


def _signed(word: Value, width: int) -> Value:
    return Value(ops.wrap(word.node, Type(width), word.node.line))


def divide(type: Type, a: Value, b: Value) -> Value:
    x, y = (unpack(word, type, normalise=True) for word in (a, b))
    # One adder for each bit: a remainder that has gone negative is not restored, but added to next.
    rest, negative, quotient, width = x.significand, NO, scalar(0), type.fraction + 3
    for step in range(width):
        rest = _signed(
            _sum_or_difference(rest << 1 if step else rest, y.significand, negative), type.fraction + 2
        )
        negative = rest < 0
        quotient = quotient << 1 | ~negative
    whole = bit(quotient, width - 1)
    return pack(
        type,
        x.sign ^ y.sign,
        x.exponent - y.exponent + (type.bias - 1) + whole,
        choose(whole, quotient, low(quotient << 1, width)),
        width,
        # An exact quotient ends in a zero, whose remainder is less one divisor.
        sticky=rest + y.significand != 0,
        zero=x.zero | y.special,
        special=x.special | y.zero | y.nan,
        nan=x.nan | y.nan | (x.zero & y.zero) | (x.special & y.special),
    )


def square_root(type: Type, a: Value) -> Value:
    x, width = unpack(a, type, normalise=True), type.fraction + 2
    exponent = x.exponent + type.bias
    radicand = choose(bit(exponent, 0), x.significand << 1, x.significand) << type.fraction + 2
    # As in a division, a negative remainder is added to next.
    rest, root, negative = scalar(0), scalar(0), NO
    for step in range(width):
        trial = rest << 2 | radicand.bits(2 * (width - step - 1), 2 * (width - step))
        rest = _signed(trial - ((root ^ spread(negative)) << 2 | 1), step + 3)
        negative = rest < 0
        root = root << 1 | ~negative
    nan = x.nan | (x.sign & ~x.zero)
    half = Value(ops.shr(exponent.node, 1, None))
    # No root lies halfway between two floats.
    return pack(type, x.sign, half, root, width, sticky=~NO, zero=x.zero, special=x.special | nan, nan=nan)


def convert(type: Type, source: Type, a: Value) -> Value:
    # With the same exponent range, a subnormal stays subnormal and needs no normalising.
    x = unpack(a, source, normalise=source.exponent != type.exponent or not type.subnormals)
    exponent = x.exponent + (type.bias - source.bias)
    return pack(
        type, x.sign, exponent, x.significand, source.fraction + 1, zero=x.zero, special=x.special, nan=x.nan
    )


def from_fixed(type: Type, word: Value, scale: Value) -> Value:
    """`word * 2**scale`."""
    size = abs(word)
    significand, shift = normalised(size, width := size.type.width)
    return pack(type, word < 0, scale + (type.bias + width - 1) - shift, significand, width, zero=word == 0)


def from_sum(type: Type, word: Value, scale: Value, rises: Flag, falls: Flag) -> Value:
    """`word * 2**scale`, or else +inf if the sum `rises`, -inf if it `falls`, and NaN if it does both."""
    size, special = abs(word), rises | falls
    significand, shift = normalised(size, width := size.type.width)
    sign, exponent = choose(special, falls, word < 0), scale + (type.bias + width - 1) - shift
    zero = ~bit(significand, width - 1)
    return pack(type, sign, exponent, significand, width, zero=zero, special=special, nan=rises & falls)


def to_fixed(source: Type, a: Value, width: int, frac: int) -> Value:
    """A word with `frac + 2` fraction bits that rounds as `a` does, to `width` bits with `frac`. NaN gives 0.

    Far out of range, it has the right sign, is out of range too, and has low bits of zero.
    """
    x, span = unpack(a, source), width + source.fraction + 2
    # At a gap of 0, the significand lies wholly above the `width` bits.
    gap = (source.bias + source.fraction + width - frac) - x.exponent
    gap = choose((gap < 0) | x.special, 0, low(gap, max(gap.node.high.bit_length(), 1)))
    size, lost = shifted_down(choose(x.zero | x.nan, 0, x.significand) << width + 1, gap, span)
    return ((size << 1 | lost) ^ -x.sign) + x.sign


def ordered_key(type: Type, a: Value) -> Value:
    """An unsigned word that grows with the value, with -0 below 0."""
    top = type.exponent + type.fraction
    return low(a ^ -bit(a, top), top) | ~bit(a, top) << top


def compare(type: Type, a: Value, b: Value) -> tuple[Flag, Flag]:
    """Whether `a` is less than `b`, and whether they are equal. With a NaN, neither holds."""
    x, y, top = unpack(a, type), unpack(b, type), type.exponent + type.fraction
    numbers, zeros, same = ~(x.nan | y.nan), x.zero & y.zero, a == b
    less = choose(x.sign ^ y.sign, x.sign, (low(a, top) < low(b, top)) ^ x.sign)
    return less & ~same & numbers & ~zeros, (same | zeros) & numbers
