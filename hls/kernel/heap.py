"""Sums of three terms or more, as a heap of bits that `Compress` adders take in.

The work goes level by level. At each, a few terms stay whole, and each of those is the first operand of an adder.
The others fall apart into bits, in the columns of their weights. A bit that counts negatively is inverted, and a
constant makes up for that. All of it is modulo a power of two.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import Node
from tilewright.hls.values.source import Line

SHAPES = ((3, 2, 3), (3, 0, 2), (2, 2, 3), (3, 1, 3), (2, 0, 2), (1, 0, 1))
"""The counters: the bits that each takes from its lowest column and from the next, and the columns that it fills."""


class Row(NamedTuple):
    """`node * 2**shift`, or its negative. It is ready after `level` adders' time."""

    node: Node
    shift: int
    negative: bool
    level: int


class Sum(NamedTuple):
    row: Row
    luts: int


def compress(rows: Sequence[Row], offset: int, bits: int, line: Line | None) -> list[Sum]:
    """Some ways to find the low `bits` bits of `offset` plus the rows."""
    if all(row.negative for row in rows):
        return []
    return [_Heap(offset, bits, price, spare, line).add(rows) for price in (1.3, 0.9) for spare in (1.6, 2.6)]


class _Heap:
    def __init__(self, offset: int, bits: int, price: float, spare: float, line: Line | None) -> None:
        self.constant, self.bits, self.line, self.luts = offset, bits, line, 0
        self.price = price
        """The bits that a LUT must take in to be worth placing before the last adders."""
        self.spare = spare
        """The loose bits that a row's columns must hold, on average, for it to get an adder."""
        self.columns: list[list[tuple[Row, bool]]] = [[] for _ in range(bits + 1)]
        """Each bit's row, and whether it is inverted."""

    def add(self, rows: Sequence[Row]) -> Sum:
        rows, level = list(rows), min(row.level for row in rows)
        while len(rows) > 1 or any(self.columns) or self.constant or rows[0].negative:
            ready = sorted((row for row in rows if row.level <= level), key=self._fitness, reverse=True)
            rows = [row for row in rows if row.level > level]
            level += 1
            if not ready or ready[0].negative or (rows and len(ready) < 3 and not any(self.columns)):
                rows += ready
                continue
            whole = self._choose_whole(ready)
            last = len(whole) == 1 and not rows
            if last:
                self._scatter_constant()
            rows += [self._adder(row, level, last=last) for row in whole]
        return Sum(rows[0], self.luts)

    def _span(self, row: Row) -> range:
        return range(row.shift, min(row.shift + row.node.width, self.bits))

    def _fitness(self, row: Row) -> tuple[bool, int, int]:
        return not row.negative, len(self._span(row)), row.level

    def _choose_whole(self, ready: list[Row]) -> list[Row]:
        """Keep as many rows as can take in the rest, at five bits to three columns, and scatter the rest."""
        loose = [float(len(column)) for column in self.columns]
        for row in ready:
            for column in self._span(row):
                loose[column] += 1
        whole: list[Row] = []
        for row in ready:
            span = self._span(row)
            if not row.negative and (
                not whole or sum(loose[column] for column in span) > self.spare * len(span)
            ):
                whole.append(row)
                for column in span:
                    loose[column] -= 8 / 3
            else:
                self._scatter(row)
        return whole

    def _scatter(self, row: Row) -> None:
        for bit in range(len(self._span(row))):
            inverted = row.negative != (row.node.signed and bit == row.node.width - 1)
            self.columns[row.shift + bit].append((row, inverted))
            self.constant -= inverted << (row.shift + bit)

    def _scatter_constant(self) -> None:
        row = Row(ops.const(self.constant % (1 << self.bits)), 0, False, 0)
        for column in range(self.bits):
            self.columns[column] += [(row, False)] * (row.node.low >> column & 1)
        self.constant = 0

    def _counters(self, price: float) -> list[tuple[int, int, int]]:
        """The counters of one adder that take in most, less `price` for each LUT: column, low bits and high bits."""
        heights = [len(column) for column in self.columns]
        best: list[tuple[float, list[tuple[int, int, int]]]] = [(0, [])] * (self.bits + 3)
        for column in reversed(range(self.bits)):
            best[column], here, above = best[column + 1], heights[column], heights[column + 1]
            for low, high, size in SHAPES:
                if low <= here and high <= above:
                    # Of equal choices, the one that takes from the taller columns keeps the heap level.
                    taken = low + high + (low * here + high * above) / 1024
                    gain = taken - price * min(size, self.bits - column) + best[column + size][0]
                    if gain > best[column][0]:
                        best[column] = gain, [(column, low, high), *best[column + size][1]]
        return best[0][1]

    def _adder(self, first: Row, level: int, *, last: bool) -> Row:
        counters = self._counters(0) if last else []
        if not last or sum(low + high for _, low, high in counters) < sum(map(len, self.columns)):
            counters = self._counters(self.price) or self._counters(0)
        if not counters:
            return first
        masks: dict[tuple[Row, int], list[int]] = defaultdict(lambda: [0, 0])
        for start, low, high in counters:
            for input in (*range(low), *range(ops.LOW_INPUTS, ops.LOW_INPUTS + high)):
                column = start + (input >= ops.LOW_INPUTS)
                row, inverted = self.columns[column].pop(0)
                masks[row, input][0] |= 1 << column
                masks[row, input][1] |= inverted << column
        # Columns below all of the adder's bits are left out of its node.
        base = min(first.shift, *(row.shift for row, _ in masks))
        picks = [ops.Pick(n, row.shift - base, a >> base, b >> base) for (row, n), (a, b) in masks.items()]
        op, args = ops.Compress(first.shift - base, tuple(picks)), [row.node for row, _ in masks]
        low, high = first.node.low << op.shift, (first.node.high << op.shift) + sum(p.columns for p in picks)
        node = Node(op, [first.node, *args], low, high, self.line)
        self.luts += op.luts(node, (1 << self.bits - base) - 1)
        return Row(node, base, False, level)
