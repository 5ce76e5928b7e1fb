"""The operations that only programs have: variables, floats, shifts by data, and calls of pipelined operators."""

import dataclasses
from collections.abc import Callable, Hashable, Sequence

import numpy as np
from amaranth.hdl import Value

from tilewright.hls.ir.graph import ALL, Constant, Node, Numbers, Operation, Range, Timing, corners
from tilewright.hls.ir.ops.arithmetic import shl
from tilewright.hls.ir.ops.casts import shr
from tilewright.hls.ir.ops.stored import Stored
from tilewright.hls.targets import Target
from tilewright.hls.values.ieee import from_bits
from tilewright.hls.values.source import Line
from tilewright.hls.values.types import Type

_SYMBOLS = {
    "divide": "//",
    "remainder": "%",
    "float_add": "+",
    "float_sub": "-",
    "float_mul": "*",
    "float_truediv": "/",
}


class Variable(Stored):
    """A value that a statement sets. Two nodes are two variables, even with one name."""

    name: str
    kind = property(lambda self: self.name)


class FloatConstant(Constant):
    """`value` holds its bits."""

    format: Type

    def compute(self, args: Sequence[Numbers]) -> Numbers:
        return float(from_bits(np.array(self.value, self.format.dtype), self.format))


class Sign(Operation):
    """Flips the sign of a float, or else clears it."""

    format: Type
    flips: bool
    bitwise, is_wiring, kind = True, True, property(lambda self: "negate" if self.flips else "abs")

    def format_of(self, args: Sequence[Node]) -> Type:
        return self.format

    def text(self, args: Sequence[str]) -> str:
        return f"-{args[0]}" if self.flips else f"abs({args[0]})"

    def compute(self, args: Sequence[Numbers]) -> Numbers:
        return -args[0] if self.flips else abs(args[0])

    def logic(self, node: Node, args: Sequence[Value], width: int) -> Value:
        return args[0] ^ self.format.sign_bit if self.flips else args[0] & (self.format.sign_bit - 1)


class Shift(Operation):
    """Moves its first argument up or down by its second, which is not negative."""

    up: bool

    def fold(self, args: Sequence[Node], line: Line | None) -> Node | None:
        return (shl if self.up else shr)(args[0], args[1].low, line) if args[1].is_const else None

    def bounds(self, args: Sequence[Range]) -> Range:
        return corners(lambda *ends: self.compute(ends), args)

    def text(self, args: Sequence[str]) -> str:
        return (" << " if self.up else " >> ").join(args)

    def compute(self, args: Sequence[Numbers]) -> Numbers:
        return args[0] << args[1] if self.up else args[0] >> args[1]

    def reads(self, node: Node, index: int, mask: int) -> int:
        reach = mask.bit_length() + (0 if self.up else min(node.args[1].high, node.args[0].width))
        return ALL if index else (1 << reach) - 1

    def timing(self, node: Node, mask: int, target: Target, budget: float) -> Timing:
        return Timing(target.choice(node.args[1].high + 1))


class Apply(Operation):
    """An operator that the kernel compiler builds from `traced`. It gives a result for any operands.

    `python` is its model on numbers, and `numpy`, if there is one, on arrays. `limits` gives the range of an integer
    result from those of the operands. `identity` tells apart operators of one name.
    """

    name: str
    traced: Callable[..., Numbers] = dataclasses.field(compare=False)
    python: Callable[..., Numbers] = dataclasses.field(compare=False)
    limits: Callable[..., Range] = dataclasses.field(default=lambda *_: (0, 1), compare=False)
    format: Type | None = None
    identity: Hashable = None
    numpy: Callable[..., Numbers] | None = dataclasses.field(default=None, compare=False)
    is_exact: bool = True
    """Whether it gives NumPy's result bit for bit."""
    is_general: bool = False
    """Whether a constant operand gets a port like any other, so that all its uses can share one operator."""
    kind = property(lambda self: self.name)

    def bounds(self, args: Sequence[Range]) -> Range:
        return self.limits(*args)

    def text(self, args: Sequence[str]) -> str:
        symbol = self.identity is None and _SYMBOLS.get(self.name)
        return f" {symbol} ".join(args) if symbol else super().text(args)

    def format_of(self, args: Sequence[Node]) -> Type | None:
        return self.format

    def compute(self, args: Sequence[Numbers]) -> Numbers:
        if not any(isinstance(arg, np.ndarray) for arg in args):
            return self.python(*args)
        return (self.numpy or np.frompyfunc(self.python, len(args), 1))(*args)
