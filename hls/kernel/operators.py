"""The logic of each operation that has no state, as Amaranth expressions.

An operand holds its node's bits up to the highest live one. Bits above that are never read, so a result may
be extended or cut freely, and `fit` gives it its node's shape.
"""

from __future__ import annotations

from functools import reduce

from amaranth.hdl import Cat, Const, Mux, Shape, Value

from tilewright.hls.kernel import ops
from tilewright.hls.kernel.cells import carry_start
from tilewright.hls.kernel.graph import Node, Op, trailing_zeros
from tilewright.hls.types import Type


def fit(value: Value, width: int, signed: bool) -> Value:
    """`value` cut or extended to `width` bits, and read with or without a sign."""
    have = value.shape()
    if isinstance(value, Const):
        return Const(value.value, Shape(width, signed))
    if have.width > width:
        value = value[:width]
    elif have.width < width:
        extra = width - have.width
        value = Cat(value, value[-1].replicate(extra) if have.signed else Const(0, extra))
    elif have.signed == signed:
        return value
    return value.as_signed() if signed else value.as_unsigned() if value.shape().signed else value


def multiplicands(args: list[Value], width: int) -> list[Value]:
    """For a product of `width` bits. A cut operand counts as signed, or it would need one more bit of the DSP block."""
    return [fit(arg, width, True) if len(arg) >= width else arg for arg in args]


def logic(node: Node, args: list[Value], width: int, *, chained: bool = False) -> Value:
    """The low `width` bits of `node`, at least. It is `chained` if an adder reads it at once."""
    match node.op:
        case Op.LINEAR if node.is_wiring:
            return _shifted(args[0], trailing_zeros(node.attr[0][0]), node.attr[1])
        case Op.LINEAR:
            return _adder(node, args, width, int(chained))
        case Op.MUL:
            a, b = multiplicands(args, width)
            return a * b
        case Op.SHR:
            return _above(args[0], node.attr)
        case Op.BITS | Op.WRAP:
            return args[0]
        case Op.SATURATE:
            return _saturated(args[0], node.args[0], node.attr)
        case Op.ROUND:
            return _rounds_up(args[0], *node.attr)
        case Op.LESS:
            return args[0] < args[1]
        case Op.EQUAL:
            return args[0] == args[1]
        case Op.SELECT:
            return Mux(args[0], *(fit(arg, width, False) for arg in args[1:]))
        case Op.LOOKUP:
            return _table([Const(entry, width) for entry in node.attr], args[0])
    return ops.BITWISE[node.op](*args)


def _shifted(value: Value, bits: int, below: int = 0) -> Value:
    if not bits:
        return value
    joined = Cat(Const(below, bits), value)
    return joined.as_signed() if value.shape().signed else joined


def _above(value: Value, bits: int) -> Value:
    if not bits:
        return value
    if value.shape().signed:
        return value[min(bits, len(value) - 1) :].as_signed()
    return value[bits:] if bits < len(value) else Const(0, 1)


def _adder(node: Node, args: list[Value], width: int, padding: int) -> Value:
    """The carry chain covers only the bits where terms overlap.

    Yosys merges chained adders into a compressor tree, which takes up to half as many LUTs again as their
    carry chains. A zero bit of `padding` below the operands keeps them apart, and is optimised away later.
    """
    start = min(carry_start(node), width)
    terms = [(arg, trailing_zeros(f), f < 0) for arg, f in zip(args, node.attr[0], strict=True)]
    if offset := node.attr[1]:
        terms.append((Const(offset >> trailing_zeros(offset)), trailing_zeros(offset), False))
    low: Value = Const(0, start)
    total = None
    for value, shift, negative in sorted(terms, key=lambda term: term[2]):
        if shift < start:
            low = fit(_shifted(value, shift), start, False)
        part = _above(value, start - shift) if shift < start else _shifted(value, shift - start)
        if len(part) > width - start > 0:
            part = part[: width - start]
        part = _shifted(part, padding)
        total = (-part if negative else part) if total is None else total - part if negative else total + part
    return Cat(low, fit(total, width - start + padding, False)[padding:]) if start < width else low


def _saturated(value: Value, arg: Node, to: Type) -> Value:
    """Overflow shows in the bits above those that are kept, so no comparator is needed."""
    kept = to.width - to.signed
    bits = fit(value, max(len(value), kept + 2), False)
    sign = bits[-1] if arg.signed else Const(0, 1)
    over, under = bits[kept:].any(), sign
    if to.signed:
        under = sign & ~bits[kept:].all()
    result = bits[:kept]
    if arg.high > to.high:
        result = Mux(over & ~sign, Const((1 << kept) - 1, kept), result)
    if arg.low < to.low:
        result = Mux(under, Const(0, kept), result)
    return Cat(result, sign).as_signed() if to.signed else result


def _rounds_up(value: Value, bits: int, mode: str) -> Value:
    word = fit(value, max(len(value), bits) + 1, False)
    if mode == "toward_zero":
        return word[-1] & word[:bits].any()
    tie_up = word[bits] if mode == "half_even" else ~word[-1]
    return word[bits - 1] & Cat(word[: bits - 1], tie_up).any()


def _table(entries: list[Value], index: Value) -> Value:
    def halve(layer: list[Value], bit: Value) -> list[Value]:
        return [
            Mux(bit, layer[i + 1], layer[i]) if i + 1 < len(layer) else layer[i]
            for i in range(0, len(layer), 2)
        ]

    return reduce(halve, index, entries)[0]
