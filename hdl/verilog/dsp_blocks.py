"""The operations that Yosys must not move into a 7-series DSP block.

It takes the adder before or after a multiplier into the block wherever their bits meet, and chains one block's result
to the next in the same way. Inside, each value has the block's full width. So the netlist is wrong if the Verilog let
that value wrap, or read it with another sign. Here an adder may go in only if the widths show that neither happens,
and no register loses its clear.
"""

import itertools
import operator
from collections.abc import Iterator, Mapping
from functools import cache

from tilewright.hdl.verilog.expressions import Operands
from tilewright.hdl.verilog.netlist import Bits, NetOperation, is_constant
from tilewright.hdl.verilog.tracing import Bit, Scope, clears, follows_reset, origin, possible_origins

Span = tuple[int, int]
"""The least and the most that a number can be."""
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
MOST_CHAINED = 64
"""Adders in a row whose span is worked out."""


def kept_apart(top: Scope, written: Mapping[NetOperation, Operands]) -> set[NetOperation]:
    """Of the operations that are `written`, those that would be misread in any copy of their module."""
    if not any(operation.kind == "*" for operation in written):
        return set()
    judge = _Judge(written)
    return {
        found
        for scope in top.all()
        for module in scope.definition.netlist.modules
        for operation in module.operations
        if operation in written
        for found in judge.misread(scope, operation)
    }


class _Judge:
    def __init__(self, written: Mapping[NetOperation, Operands]) -> None:
        self._written = written
        self._follows_product = cache(self._follows_product_uncached)
        self._without_product: set[tuple[Bit, int]] = set()
        """What the searches that found no product have seen. Many adders may read one register with many sources."""
        self._spans: dict[tuple[Scope, NetOperation], Span | None] = {}

    def misread(self, scope: Scope, operation: NetOperation) -> Iterator[NetOperation]:
        """`operation`, or if it is a product the adders before it, where they must stay out of the block."""
        args, signed, width = self._written[operation]
        if operation.kind == "*":
            for arg in args:
                for place, number in enumerate(arg):
                    for bit in self._sources(scope, number, "+", "-"):
                        assert isinstance(bit.source, NetOperation)
                        if not bit.place and (place or not self._may_precede(scope, arg, signed, bit)):
                            yield bit.source
        elif operation.kind == "+" and self._follows_product(scope, operation):
            from_blocks = (arg for arg in args if self._leaves_block(scope, arg))
            if not all(self._is_uncut(scope, a, width) or self._exact(scope, a, signed) for a in from_blocks):
                yield operation
        elif operation.kind == ">=" and is_constant(args[1]) and sum(args[1]) == 1:
            # The block's overflow detector would stand for this comparison, which it does not equal.
            yield from [operation] * self._leaves_block(scope, args[0])

    def _may_precede(self, scope: Scope, factor: Bits, signed: bool, total: Bit) -> bool:
        """Whether the adder of `total` may go in before the multiplier.

        There, the register after the adder loses its own clear, and takes that of a register before the adder.
        """
        assert isinstance(total.source, NetOperation)
        first = Bit(scope, factor[0])
        terms = (Bit(total.scope, arg[0]) for arg in self._written[total.source].args)
        cleared = clears(first) or not all(follows_reset(clear) for term in terms for clear in clears(term))
        return self._exact(scope, factor, signed) is not None and not (origin(first)[1] and cleared)

    def _sources(
        self, scope: Scope, number: int, *kinds: str, seen: set[tuple[Bit, int]] | None = None
    ) -> Iterator[Bit]:
        found = possible_origins(Bit(scope, number), set() if seen is None else seen)
        return (
            bit for bit in found if bit.source in self._written and getattr(bit.source, "kind", "") in kinds
        )

    def _follows_product_uncached(self, scope: Scope, adder: NetOperation) -> bool:
        seen = set(self._without_product)
        found = any(any(self._sources(scope, arg[0], "*", seen=seen)) for arg in self._written[adder].args)
        self._without_product = self._without_product if found else seen
        return found

    def _leaves_block(self, scope: Scope, bits: Bits) -> bool:
        """Whether `bits` may be a product, or the sum of one and something else."""
        return any(
            getattr(bit.source, "kind", "") == "*" or self._follows_product(bit.scope, bit.source)
            for bit in self._sources(scope, bits[0], "*", "+")
        )

    def _run(self, scope: Scope, bits: Bits) -> tuple[Bit, int, list[int]] | None:
        """Where `bits` start in a result, how many follow in order, and the rest: 1 for the top one again, or 0."""
        found = [origin(Bit(scope, number)) for number in bits]
        first, registers = found[0]
        if first.source not in self._written or getattr(first.source, "kind", "") not in ARITHMETIC:
            return None
        count = 1
        while found[count : count + 1] == [(Bit(first.scope, first.number + count), registers)]:
            count += 1
        rest = [1 if each == found[count - 1] else 0 if each[0].number == 0 else 2 for each in found[count:]]
        whole = first.source and first.place + count <= len(first.source.bits)
        return (first, count, rest) if whole and set(rest) in (set(), {0}, {1}) else None

    def _is_uncut(self, scope: Scope, bits: Bits, width: int) -> bool:
        """Whether `bits` are a result's own for all of `width`, so that nothing extends them."""
        return bool(run := self._run(scope, bits)) and run is not None and run[1] >= width

    def _exact(self, scope: Scope, bits: Bits, signed: bool, depth: int = 0) -> Span | None:
        """The span of `bits`, if they hold a result at its full value, apart from low bits that were dropped."""
        if not (run := self._run(scope, bits)):
            return None
        first, count, rest = run
        assert isinstance(first.source, NetOperation)
        if (span := self._span(first.scope, first.source, depth)) is None:
            return None
        low, high = span[0] >> first.place, span[1] >> first.place
        if rest[:1] == [1] and not signed:
            # Copies of the top bit, and then zeros: that is the number only if the top bit is clear.
            return (low, high) if low >= 0 and high < 1 << count - 1 else None
        least, most = _limits(count, signed and rest[:1] != [0])
        return (low, high) if least <= low and high <= most else None

    def _span(self, scope: Scope, operation: NetOperation, depth: int) -> Span | None:
        """Of the result that a DSP block would give, which does not wrap."""
        if (key := (scope, operation)) in self._spans or depth > MOST_CHAINED:
            return self._spans.get(key)
        self._spans[key] = None
        (args, signed, _), spans = self._written[operation], []
        for arg in args:
            if is_constant(arg):
                value = sum(bit << n for n, bit in enumerate(arg)) - ((signed and arg[-1]) << len(arg))
                spans.append((value, value))
            else:
                spans.append(self._exact(scope, arg, signed, depth + 1) or _span_of_wires(arg, signed))
        corners = list(itertools.starmap(ARITHMETIC[operation.kind], itertools.product(*spans)))
        self._spans[key] = min(corners), max(corners)
        return self._spans[key]


def _limits(width: int, signed: bool) -> Span:
    return (-(1 << width - 1), (1 << width - 1) - 1) if signed else (0, (1 << width) - 1)


def _span_of_wires(bits: Bits, signed: bool) -> Span:
    return _limits(len(bits) - 1, False) if signed and bits[-1] == 0 else _limits(len(bits), signed)
