"""Hardware for run-time expressions: sizes, strides and trip counts worked out once from the registers."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

from amaranth.hdl import Cat, Const, Elaboratable, Module, Mux, Shape, Signal, Value

from tilewright.errors import CompileError
from tilewright.hls.values.expr import OPERATORS, BinaryExpr, Choice, ConstantExpr, Expr, Register, choose
from tilewright.hls.values.typed_register import TypedRegister
from tilewright.hls.values.types import Type


def shape_of(type: Type) -> Shape:
    """The Amaranth shape of one word."""
    return Shape(type.width, type.signed)


def _simpler(expr: Expr) -> Expr:
    """`expr`, with a serial product's second factor, or a dividend, made non-negative."""
    if not isinstance(expr, BinaryExpr) or not _is_serial(expr):
        return expr
    left, right = expr.left, expr.right
    if expr.symbol == "*" and right.low < 0:
        product = left * abs(right)
        return choose(right < 0, -product, product)
    if expr.symbol != "*" and left.low < 0:
        # Python rounds down, which for a negative dividend mirrors the division of its complement.
        result = OPERATORS[expr.symbol](choose(left < 0, -1 - left, left).at_least(0), right)
        return choose(left < 0, (right if expr.symbol == "%" else 0) - 1 - result, result)
    return expr


def _is_serial(expr: BinaryExpr) -> bool:
    is_shift = isinstance(expr.right, ConstantExpr) and expr.right.low > 0 and expr.right.low.bit_count() == 1
    return expr.symbol in ("*", "//", "%") and not is_shift


def _operands(expr: Expr) -> tuple[Expr, ...]:
    if isinstance(expr, Choice):
        return expr.flag, expr.if_set, expr.if_clear
    return (expr.left, expr.right) if isinstance(expr, BinaryExpr) else ()


def takes_cycles(expr: Expr) -> bool:
    """Whether it has a product or a quotient that is no shift."""
    return (isinstance(expr, BinaryExpr) and _is_serial(expr)) or any(map(takes_cycles, _operands(expr)))


def at_once(expr: Expr, registers: Mapping[str, Value]) -> Value:
    """As logic with no register. Not for one that `takes_cycles`."""
    if isinstance(expr, Register):
        return registers[expr.name]
    operands = [at_once(operand, registers) for operand in _operands(expr)]
    if isinstance(expr, BinaryExpr):
        is_shift = expr.symbol in ("*", "//", "%")
        return _shifted(expr, operands[0]) if is_shift else OPERATORS[expr.symbol](*operands)
    return Mux(*operands) if operands else Const(expr.low)


def _shifted(expr: BinaryExpr, left: Value) -> Value:
    bits = expr.right.low.bit_length() - 1
    rest = (left | Const(0, bits))[:bits]
    return {"*": left.shift_left(bits), "//": left.shift_right(bits), "%": rest}[expr.symbol]


def side_by_side(register: TypedRegister, words: Iterable[Value]) -> Value:
    width = register.type.width
    return Cat((word | Const(0, width))[:width] for word in words)


def _unwired(expr: Expr) -> Expr:
    """What `expr` is a shift or a slice of, or else itself."""
    while isinstance(expr, BinaryExpr) and expr.symbol in ("*", "//", "%") and not _is_serial(expr):
        expr = expr.left
    return expr


@lru_cache(maxsize=4096)
def settling_time(expr: Expr) -> int:
    """Cycles from a restart until `expr` is right."""
    if (simpler := _simpler(expr)) is not expr:
        return settling_time(simpler)
    if isinstance(expr, Choice):
        return 1 + max(map(settling_time, _operands(expr)))
    if not isinstance(expr, BinaryExpr):
        return 0
    return max(settling_time(expr.left), settling_time(expr.right)) + _own_time(expr)


def _own_time(expr: BinaryExpr) -> int:
    if _is_serial(expr):
        return 1 + (expr.right if expr.symbol == "*" else expr.left).high.bit_length()
    return int(expr.symbol not in ("*", "//", "%"))


class Derived(Elaboratable):
    """Gives a signal for each expression asked of it. All are right once `settled`, after `restart`.

    Products and quotients that are not shifts take a bit a cycle, so they cost an adder and no DSP. Up to `chain`
    other operations follow each other with no register between, where nothing else asks for what lies between them.
    """

    def __init__(self, registers: Mapping[str, Value], *, chain: int = 1) -> None:
        self._chain = chain
        self._asked: set[Expr] = set()
        self._steps: dict[Expr, Value] = {}
        self.restart, self.settled = Signal(), Signal()
        self._registers = registers
        self._values: dict[Expr, Value] = {}
        self._dividers: dict[tuple[Expr, Expr], tuple[Value, Value]] = {}
        self._elapsed = Signal(8, name="elapsed")
        self._m = Module()

    def __call__(self, expr: Expr) -> Value:
        self._asked.add(_unwired(expr))
        return self._operand(expr)

    def _operand(self, expr: Expr) -> Value:
        if expr not in self._values:
            self._values[expr] = self._build(expr)
        return self._values[expr]

    def bits(self, register: TypedRegister) -> Value:
        """The words of `register`, side by side."""
        return side_by_side(register, map(self, register.words))

    def elaborate(self, platform: None) -> Module:
        m = self._m
        needed = max(map(settling_time, self._values), default=0)
        if needed >> len(self._elapsed):
            raise CompileError(
                f"A run-time size would take {needed} cycles to work out from the registers, and may take "
                f"{(1 << len(self._elapsed)) - 1}. Multiply and divide less often, or by powers of two."
            )
        lengths: dict[Expr, int] = {}
        for expr, value in self._steps.items():
            length = 1 + max(lengths.get(_unwired(operand), 0) for operand in _operands(expr))
            # A choice between registers costs its reader one gate, for which a long chain shows that there is time.
            spared = expr not in self._asked or (isinstance(expr, Choice) and length == 1 and self._chain > 2)
            if spared and length < self._chain:
                lengths[expr] = length
            m.d["comb" if expr in lengths else "sync"] += self._values[expr].eq(value)
        with m.If(self.restart):
            m.d.sync += [self._elapsed.eq(0), self.settled.eq(0)]
        with m.Elif(self._elapsed == needed):
            m.d.sync += self.settled.eq(1)
        with m.Else():
            m.d.sync += self._elapsed.eq((self._elapsed + 1)[: needed.bit_length()])
        return m

    def _build(self, expr: Expr) -> Value:
        m, shape = self._m, shape_of(expr.type)
        if isinstance(expr, ConstantExpr):
            return Const(expr.number, shape)
        if isinstance(expr, Register):
            return self._registers[expr.name]
        result = Signal(shape, name=f"derived{len(self._values)}", reset_less=True)
        if (simpler := _simpler(expr)) is not expr:
            m.d.comb += result.eq(self(simpler))
            return result
        if isinstance(expr, Choice):
            self._steps[expr] = Mux(*map(self._operand, _operands(expr)))
            return result
        assert isinstance(expr, BinaryExpr)
        left, right = map(self if _is_serial(expr) else self._operand, _operands(expr))
        if expr.symbol not in ("*", "//", "%"):
            self._steps[expr] = OPERATORS[expr.symbol](left, right)
        elif not _is_serial(expr):
            m.d.comb += result.eq(_shifted(expr, left))
        elif expr.symbol == "*":
            factor = Signal(expr.right.high.bit_length(), name="factor", reset_less=True)
            with m.If(self._elapsed <= settling_time(expr) - _own_time(expr)):
                m.d.sync += [result.eq(0), factor.eq(right)]
            with m.Elif(self._elapsed < settling_time(expr)):
                m.d.sync += [result.eq((result << 1) + Mux(factor[-1], left, 0)), factor.eq(factor << 1)]
        else:
            m.d.comb += result.eq(self._divide(expr)[expr.symbol == "%"])
        return result

    def _divide(self, expr: BinaryExpr) -> tuple[Value, Value]:
        """The quotient and the remainder."""
        m, divisor = self._m, self(expr.right)
        if (key := (expr.left, expr.right)) not in self._dividers:
            digits = Signal(expr.left.high.bit_length(), name="quotient", reset_less=True)
            rest = Signal(range(expr.right.high), name="remainder", reset_less=True)
            trial = Cat(digits[-1], rest)
            fits = trial >= divisor
            with m.If(self._elapsed <= settling_time(expr) - _own_time(expr)):
                m.d.sync += [digits.eq(self(expr.left)), rest.eq(0)]
            with m.Elif(self._elapsed < settling_time(expr)):
                m.d.sync += [digits.eq(Cat(fits, digits)), rest.eq(Mux(fits, trial - divisor, trial))]
            self._dividers[key] = digits, rest
        return self._dividers[key]
