"""Balanced adder trees, which add the terms that are ready first, and the narrow before the wide."""

import heapq
import itertools
from collections import Counter
from typing import NamedTuple

from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import Node, trailing_zeros
from tilewright.hls.kernel import heap as bit_heap
from tilewright.hls.targets import Target
from tilewright.hls.values.source import Line
from tilewright.hls.values.types import Type

Term = tuple[Node, int]
"""A node times a signed power of two."""

_LAST = 1_000_000
LUTS_PER_LEVEL = 3
"""What one more adder on the longest path is worth."""


class _Waiting(NamedTuple):
    level: int
    top: int
    shift: int
    ticket: int
    node: Node
    scale: int


class Trees:
    """Builds adders. It keeps each as a combination of the sums' own variables, which gives tight ranges."""

    def __init__(self, target: Target) -> None:
        self._counters, self._post_adder = target.counters, target.post_adder
        self._levels: dict[Node, int] = {}
        self._late: set[Node] = set()
        self._forms: dict[Node, tuple[Counter[Node], int]] = {}
        self._tickets = itertools.count()

    def add_last(self, node: Node) -> None:
        self._late.add(node)

    def scaled(self, terms: list[Term], line: Line | None) -> Term:
        """The sum of `terms`, as a node times whichever signed power of two is cheapest."""
        terms, _ = self._compressed(self._paired(terms, line), 0, None, line)
        return self._reduce(terms, None, line)

    def total(self, terms: list[Term], offset: int, bits: int, line: Line | None) -> Node:
        """The sum of `terms` and `offset`, of which only the low `bits` bits will be read."""
        terms, offset = self._compressed(self._paired(terms, line), offset, bits, line)
        return self._total(terms, offset, bits, line)

    def _paired(self, terms: list[Term], line: Line | None) -> list[Term]:
        """The same sum, with every second product added to one of the same weight by its DSP block's own adder."""
        paired, single = [], dict[int, Node]()
        for node, scale in terms:
            if not (self._post_adder and isinstance(node.op, ops.Mul)):
                paired.append((node, scale))
            elif scale in single:
                paired.append((self._adder([(single.pop(scale), 1), (node, 1)], 0, line), scale))
            else:
                single[scale] = node
        return paired + [(node, scale) for scale, node in single.items()]

    def _total(self, terms: list[Term], offset: int, bits: int | None, line: Line | None) -> Node:
        roomy = [term for term in terms if 0 < offset < term[1]]
        if roomy:
            # An offset that fits below a shifted term needs no adder of its own.
            node, scale = host = min(roomy, key=lambda term: term[1])
            unit = offset & -offset
            terms = list(terms)
            terms[terms.index(host)] = (self._adder([(node, scale // unit)], offset // unit, line), unit)
            offset = 0
        node, scale = self._reduce(terms, bits, line)
        return self._adder([(node, scale)], offset, line)

    def narrowed(self, node: Node, low: int, high: int) -> Node:
        """`node` with a range known from elsewhere, if it is one of these adders."""
        if node in self._forms:
            node.low, node.high = max(node.low, low), min(node.high, high)
        return node

    def _reduce(self, terms: list[Term], bits: int | None, line: Line | None) -> Term:
        heap = [self._waiting(term, bits) for term in terms]
        heapq.heapify(heap)
        positives = sum(item.scale > 0 for item in heap)
        while len(heap) > 1:
            group = [heapq.heappop(heap), heapq.heappop(heap)]
            positives -= sum(item.scale > 0 for item in group)
            lowest = min(group, key=lambda item: (item.shift, item.scale < 0))
            # Subtracting the term that reaches lowest would negate its low bits, which could pass as wires.
            # So the sign moves outside, unless the whole sum would be left with no positive term.
            flip = lowest.scale < 0 and (bits is None or positives > 0 or all(i.scale < 0 for i in group))
            unit = -(1 << lowest.shift) if flip else 1 << lowest.shift
            node = self._adder([(item.node, item.scale // unit) for item in group], 0, line)
            positives += unit > 0
            heapq.heappush(heap, self._waiting((node, unit), bits))
        return heap[0].node, heap[0].scale

    def _compressed(
        self, terms: list[Term], offset: int, bits: int | None, line: Line | None
    ) -> tuple[list[Term], int]:
        """The same sum, with one term for all that a heap of bits adds in fewer LUTs. State and late terms stay out."""
        early = [
            term for term in terms if self._counters and self._waiting(term, bits).level < ops.LOOP_LEVELS
        ]
        if len(early) < 2 or len(early) + bool(offset) < 3:
            return terms, offset
        unit = min(trailing_zeros(number) for number in (*(scale for _, scale in early), offset) if number)
        scaled, constant = [(node, scale >> unit) for node, scale in early], offset >> unit
        bits = bits and bits - unit
        plain = self._total(scaled, constant, bits, line)
        width = min(plain.width, bits or plain.width)
        rows = [
            bit_heap.Row(n, trailing_zeros(scale) - unit, scale < 0, self._level(n)) for n, scale in early
        ]
        found = bit_heap.compress(rows, constant, width, line)
        found = [way for way in found if way.row.level <= self._level(plain) + 1]
        best = min(found, key=lambda way: way.luts + LUTS_PER_LEVEL * way.row.level, default=None)
        if best is None or best.luts + LUTS_PER_LEVEL > _luts(plain, {node for node, _ in early}, width):
            return terms, offset
        word = ops.shl(best.row.node, best.row.shift, line)
        total = Node(ops.Bits(Type.holding(plain.low, plain.high)), [word], plain.low, plain.high, line)
        self._forms[total] = self._forms[plain]
        return [(total, 1 << unit), *(term for term in terms if term not in early)], 0

    def _waiting(self, term: Term, bits: int | None) -> _Waiting:
        node, scale = term
        shift = trailing_zeros(scale)
        top = shift + node.width if bits is None else min(shift + node.width, bits)
        level = 2 * _LAST if top <= shift else _LAST if node in self._late else self._level(node)
        return _Waiting(level, top, shift, next(self._tickets), node, scale)

    def _level(self, node: Node) -> int:
        pending = [node]
        while pending:
            if missing := [arg for arg in pending[-1].args if arg not in self._levels]:
                pending += missing
                continue
            top = pending.pop()
            own = 0 if top.op.is_wiring or not (top.args or isinstance(top.op, ops.State)) else top.op.levels
            self._levels[top] = own + max((self._levels[arg] for arg in top.args), default=0)
        return self._levels[node]

    def _adder(self, terms: list[Term], offset: int, line: Line | None) -> Node:
        if not offset and [scale for _, scale in terms] == [1]:
            return terms[0][0]
        form: Counter[Node] = Counter()
        constant = offset
        for node, scale in terms:
            inner, inner_offset = self._forms.get(node) or (Counter({node: 1}), 0)
            constant += scale * inner_offset
            for variable, factor in inner.items():
                form[variable] += scale * factor
        exact, plain = ops.linear(form.items(), constant, line), ops.linear(terms, offset, line)
        args, scales = zip(*terms, strict=True)
        low, high = max(exact.low, plain.low), min(exact.high, plain.high)
        adder = Node(ops.Linear(scales, offset), args, low, high, line)
        self._forms[adder] = form, constant
        return adder


def _luts(adder: Node, leaves: set[Node], bits: int) -> int:
    """Of the low `bits` bits of a tree of plain adders."""
    if adder in leaves or bits <= 0:
        return 0
    assert isinstance(adder.op, ops.Linear)
    below = (_luts(arg, leaves, bits - trailing_zeros(factor)) for arg, factor in adder.op.terms(adder.args))
    return adder.op.luts(adder, (1 << min(bits, adder.width)) - 1) + sum(below)
