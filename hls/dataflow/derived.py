"""Hardware for run-time expressions: sizes, strides and trip counts worked out once from the registers."""

from collections.abc import Mapping

from amaranth.hdl import Cat, Const, Elaboratable, Module, Mux, Shape, Signal, Value

from tilewright.errors import CompileError
from tilewright.hls.expr import OPERATORS, Choice, Constant, Expr, Operation, Register
from tilewright.hls.types import Type


def shape_of(type: Type) -> Shape:
    """The Amaranth shape of one word."""
    return Shape(type.width, type.signed)


def settling_time(expr: Expr) -> int:
    """Cycles from a restart until `expr` is right."""
    if isinstance(expr, Choice):
        return 1 + max(map(settling_time, (expr.flag, expr.if_set, expr.if_clear)))
    if not isinstance(expr, Operation):
        return 0
    return max(settling_time(expr.left), settling_time(expr.right)) + _own_time(expr)


def _own_time(expr: Operation) -> int:
    if expr.symbol in "+-":
        return 1
    if isinstance(expr.right, Constant) and expr.right.low > 0 and expr.right.low.bit_count() == 1:
        return 0
    return 1 + (expr.right if expr.symbol == "*" else expr.left).high.bit_length()


class Derived(Elaboratable):
    """Gives a signal for each expression asked of it. All are right once `settled`, after `restart`.

    Products and quotients that are not shifts take a bit a cycle, so they cost an adder and no DSP. Their
    second factor, or their dividend, must not be negative.
    """

    def __init__(self, registers: Mapping[str, Value]) -> None:
        self.restart, self.settled = Signal(), Signal()
        self._registers = registers
        self._values: dict[Expr, Value] = {}
        self._dividers: dict[tuple[Expr, int], tuple[Value, Value]] = {}
        self._elapsed = Signal(8, name="elapsed")
        self._m = Module()

    def __call__(self, expr: Expr) -> Value:
        if expr not in self._values:
            self._values[expr] = self._build(expr)
        return self._values[expr]

    def elaborate(self, platform: None) -> Module:
        m = self._m
        needed = max(map(settling_time, self._values), default=0)
        if needed >> len(self._elapsed):
            raise CompileError(
                f"A run-time size would take {needed} cycles to work out from the registers, and may take "
                f"{(1 << len(self._elapsed)) - 1}. Multiply and divide less often, or by powers of two."
            )
        with m.If(self.restart):
            m.d.sync += [self._elapsed.eq(0), self.settled.eq(0)]
        with m.Elif(self._elapsed == needed):
            m.d.sync += self.settled.eq(1)
        with m.Else():
            m.d.sync += self._elapsed.eq((self._elapsed + 1)[: needed.bit_length()])
        return m

    def _build(self, expr: Expr) -> Value:
        m, shape = self._m, shape_of(Type.holding(expr.low, expr.high))
        if isinstance(expr, Constant):
            return Const(expr.number, shape)
        if isinstance(expr, Register):
            return self._registers[expr.name]
        result = Signal(shape, name=f"derived{len(self._values)}", reset_less=True)
        if isinstance(expr, Choice):
            m.d.sync += result.eq(Mux(self(expr.flag), self(expr.if_set), self(expr.if_clear)))
            return result
        assert isinstance(expr, Operation)
        left, right = self(expr.left), self(expr.right)
        if expr.symbol in "+-":
            m.d.sync += result.eq(OPERATORS[expr.symbol](left, right))
        elif _own_time(expr) == 0:
            bits = expr.right.low.bit_length() - 1
            m.d.comb += result.eq(
                {"*": left.shift_left(bits), "//": left.shift_right(bits), "%": left[:bits]}[expr.symbol]
            )
        elif expr.symbol == "*":
            factor = Signal(expr.right.high.bit_length(), name="factor", reset_less=True)
            with m.If(self._elapsed <= settling_time(expr) - _own_time(expr)):
                m.d.sync += [result.eq(0), factor.eq(right)]
            with m.Elif(self._elapsed < settling_time(expr)):
                m.d.sync += [result.eq((result << 1) + Mux(factor[-1], left, 0)), factor.eq(factor << 1)]
        else:
            m.d.comb += result.eq(self._divide(expr)[expr.symbol == "%"])
        return result

    def _divide(self, expr: Operation) -> tuple[Value, Value]:
        """The quotient and the remainder."""
        m, divisor = self._m, expr.right.low
        if (key := (expr.left, divisor)) not in self._dividers:
            digits = Signal(expr.left.high.bit_length(), name="quotient", reset_less=True)
            rest = Signal(range(divisor), name="remainder", reset_less=True)
            trial = Cat(digits[-1], rest)
            fits = trial >= divisor
            with m.If(self._elapsed <= settling_time(expr.left)):
                m.d.sync += [digits.eq(self(expr.left)), rest.eq(0)]
            with m.Elif(self._elapsed < settling_time(expr)):
                m.d.sync += [digits.eq(Cat(fits, digits)), rest.eq(Mux(fits, trial - divisor, trial))]
            self._dividers[key] = digits, rest
        return self._dividers[key]
