"""Amaranth expressions that the operations' logic is made of."""

from collections.abc import Sequence

from amaranth.hdl import Cat, Const, Shape, Value

from tilewright.hdl.streams import pick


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


def shifted(value: Value, bits: int, below: int = 0) -> Value:
    if not bits:
        return value
    joined = Cat(Const(below, bits), value)
    return joined.as_signed() if value.shape().signed else joined


def above(value: Value, bits: int) -> Value:
    if not bits:
        return value
    if value.shape().signed:
        return value[min(bits, len(value) - 1) :].as_signed()
    return value[bits:] if bits < len(value) else Const(0, 1)


def operands(turns: dict[int, Sequence[Value]], phase: Value) -> list[Value]:
    """The operands of whichever operation has a shared operator in this `phase`."""
    columns = []
    for place in range(len(next(iter(turns.values())))):
        values = {turn: each[place] for turn, each in turns.items()}
        signed = any(value.shape().signed for value in values.values())
        shape = Shape(max(len(v) + (signed and not v.shape().signed) for v in values.values()), signed)
        choices = {turn: fit(value, shape.width, signed) for turn, value in values.items()}
        # An idle turn takes its neighbour's operands, which costs no multiplexer.
        nearest = [min(choices, key=lambda turn: turn ^ wanted) for wanted in range(1 << len(phase))]
        columns.append(pick([choices[turn] for turn in nearest], phase))
    return columns
