"""Amaranth's expressions as bits."""

from collections.abc import Callable
from itertools import chain

from amaranth.hdl import ClockDomain, ClockSignal, Const, ResetSignal, Signal, Value
from amaranth.hdl._ast import Concat, Operator, Part, Slice, SwitchValue

from tilewright.errors import CompileError
from tilewright.hdl.verilog.logic import Logic
from tilewright.hdl.verilog.netlist import Bits, Net, constant, resized

Number = tuple[Bits, bool]
"""Bits, and whether they are signed."""
_REDUCTIONS = {"b": "any", "r|": "any", "r&": "all", "r^": "parity"}


class Values:
    """Reads the expressions of one module."""

    def __init__(
        self, logic: Logic, net: Callable[[Signal], Net], domain: Callable[[str], ClockDomain]
    ) -> None:
        self.logic, self.net, self.domain = logic, net, domain
        self._read: dict[int, tuple[Number, Value]] = {}
        """By identity. Each value is kept, so that its identity is not used again."""

    def bits(self, value: Value) -> Bits:
        return self.number(value)[0]

    def number(self, value: Value) -> Number:
        if (known := self._read.get(id(value))) is None:
            known = self._read[id(value)] = self._number(value), value
        return known[0]

    def signal(self, value: Value) -> Value:
        """What a `ClockSignal` or a `ResetSignal` stands for."""
        domain = self.domain(value.domain)
        if isinstance(value, ClockSignal):
            return domain.clk
        if domain.rst is None and not value.allow_reset_less:
            raise CompileError(f"The domain {value.domain} has no reset. Read it with allow_reset_less=True.")
        return Const(0) if domain.rst is None else domain.rst

    def _number(self, value: Value) -> Number:
        kind = type(value)
        if kind is Signal:
            return self.net(value).bits, value.shape().signed
        if kind is Slice:
            return self.number(value.value)[0][value.start : value.stop], False
        if kind is Operator:
            operands = [self.number(operand) for operand in value.operands]
            if len(operands) == 1:
                return self._unary(value.operator, *operands[0])
            return self._binary(value.operator, *operands)
        if kind is Const:
            return constant(value.value, len(value)), value.shape().signed
        if kind is Concat:
            return tuple(chain.from_iterable([self.number(part)[0] for part in value.parts])), False
        if kind is SwitchValue:
            choices, signed = _alike(*[self.number(choice) for _, choice in value.cases])
            cases = [(patterns, bits) for (patterns, _), bits in zip(value.cases, choices, strict=True)]
            zero = constant(0, max(map(len, choices), default=0))
            return self.logic.choose(self.bits(value.test), cases, zero), signed
        if kind is Part:
            return self._part(value), False
        if kind in (ClockSignal, ResetSignal):
            return self.number(self.signal(value))
        raise CompileError(f"{value!r} has no form in a generated design. Use a Signal in its place.")

    def _unary(self, operator: str, bits: Bits, signed: bool) -> Number:
        if operator in ("s", "u"):
            return bits, operator == "s"
        if operator == "~":
            return self.logic.invert(bits), signed
        if operator == "-":
            return self.logic.operation("negate", resized(bits, len(bits) + 1, signed)), True
        return self.logic.reduce(_REDUCTIONS[operator], bits), False

    def _binary(self, operator: str, first: Number, second: Number) -> Number:
        logic = self.logic
        if operator in ("<<", ">>"):
            (bits, signed), distance = first, second[0]
            bits = resized(bits, len(bits) + (2 ** len(distance) - 1) * (operator == "<<"), signed)
            return self._shifted(operator, bits, distance, signed), signed
        if operator == "*":
            width = len(first[0]) + len(second[0])
            factors = [resized(bits, width, signed) for bits, signed in (first, second)]
            return logic.operation("*", *factors), first[1] or second[1]
        (a, b), signed = _alike(first, second)
        if operator in ("&", "|", "^"):
            return logic.gate(operator, a, b), signed
        if operator == "==":
            return logic.equals(a, b), False
        a, b = resized(a, len(a) + 1, signed), resized(b, len(b) + 1, signed)
        if operator in ("+", "-"):
            return logic.operation(operator, a, b), signed or operator == "-"
        if operator == "//":
            return self._divided("/", a, b, signed)[: len(first[0]) + second[1]], signed
        if operator == "%":
            return self._divided("%", a, b, signed)[: len(second[0])], second[1]
        return logic.operation(operator, a, b, width=1, signed=signed), False

    def _shifted(self, operator: str, bits: Bits, distance: Bits, signed: bool) -> Bits:
        return self.logic.operation(operator, bits, distance, signed=signed) if any(distance) else bits

    def _divided(self, operator: str, a: Bits, b: Bits, signed: bool) -> Bits:
        """Verilog rounds a quotient towards zero. Amaranth rounds it down, and gives 0 where `b` is 0."""
        logic = self.logic
        result, zero = logic.operation(operator, a, b, signed=signed), constant(0, len(a))
        if signed:
            inexact = logic.reduce("any", logic.operation("%", a, b, signed=True))
            rounded_up = logic.gate("&", inexact, logic.gate("^", a[-1:], b[-1:]))
            step = constant(-1, len(a)) if operator == "/" else b
            result = logic.select(rounded_up, logic.operation("+", result, step), result)
        return logic.select(logic.reduce("any", b), result, zero)

    def _part(self, part: Part) -> Bits:
        (bits, signed), distance = self.number(part.value), self.bits(part.offset)
        if part.stride & part.stride - 1:
            width = len(distance) + part.stride.bit_length()
            distance = self.logic.operation("*", resized(distance, width), constant(part.stride, width))
        else:
            distance = (0,) * (part.stride.bit_length() - 1) + distance
        bits = resized(bits, max(len(bits), part.width), signed)
        return self._shifted(">>", bits, distance, signed)[: part.width]


def _alike(*numbers: Number) -> tuple[list[Bits], bool]:
    """In the narrowest shape that holds each of them."""
    signed = any(own for _, own in numbers)
    width = max((len(bits) + (signed and not own) for bits, own in numbers), default=0)
    return [resized(bits, width, own) for bits, own in numbers], signed
