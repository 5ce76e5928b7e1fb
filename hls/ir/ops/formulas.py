"""The operations with which a program holds a kernel's graph: registers, the words of floats, and running totals."""

import dataclasses
import math
from collections.abc import Hashable, Sequence

import numpy as np

from tilewright.hls.ir.graph import Node, Numbers, Operation, Range
from tilewright.hls.ir.ops.stored import Stored
from tilewright.hls.values.expr import Expr
from tilewright.hls.values.ieee import from_bits, to_bits
from tilewright.hls.values.types import Type

FLOAT_IDENTITIES = {"sum": -0.0, "max": -math.inf, "min": math.inf}


class RegisterValue(Stored):
    """The value that an expression of registers has for the whole job."""

    expr: Expr = dataclasses.field(compare=False)

    def key(self, args: tuple[Node, ...]) -> Hashable:
        return RegisterValue, self.expr.identity

    def text(self, args: Sequence[str]) -> str:
        return f"register({self.expr})"


class FloatBits(Operation):
    """The word of a float, with which a kernel computes. With `to_float`, the float that a word stands for."""

    format: Type
    to_float: bool
    kind = property(lambda self: "from_bits" if self.to_float else "bits")

    def compute(self, args: Sequence[Numbers]) -> Numbers:
        if self.to_float:
            return from_bits(np.asarray(args[0], self.format.dtype), self.format)
        return to_bits(np.asarray(args[0], float), self.format)


class Accumulate(Operation):
    """A running total and one more term, folded by "sum", "max" or "min". The total's range holds the result."""

    how: str
    format: Type | None = None

    def identity(self, term: Node) -> float:
        """The value that leaves a total of such terms as it is."""
        return (FLOAT_IDENTITIES if self.format else {"sum": 0, "max": term.low, "min": term.high})[self.how]

    def bounds(self, args: Sequence[Range]) -> Range:
        return args[0]

    def format_of(self, args: Sequence[Node]) -> Type | None:
        return self.format

    def text(self, args: Sequence[str]) -> str:
        return " + ".join(args) if self.how == "sum" else f"{self.how}({', '.join(args)})"

    def compute(self, args: Sequence[Numbers]) -> Numbers:
        fold = {"sum": np.add, "max": np.maximum, "min": np.minimum}[self.how]
        if self.format is None:
            return fold(*args, dtype=np.result_type(*(getattr(arg, "dtype", object) for arg in args)))
        exact = fold(*(np.asarray(arg, float) for arg in args))
        return from_bits(to_bits(exact, self.format, flush=not self.format.subnormals), self.format)
