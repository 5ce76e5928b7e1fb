"""Amaranth's statements as the value that each signal ends up with."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import pairwise

from amaranth.hdl import ClockSignal, ResetSignal, Signal, Value
from amaranth.hdl._ast import Assign, Concat, Operator, Part, Slice, Statement, Switch

from tilewright.hdl.verilog.logic import Patterns
from tilewright.hdl.verilog.netlist import Bits, Net, constant, resized
from tilewright.hdl.verilog.values import Values


class Branch:
    """What the statements so far have assigned, in one case of a switch or outside all."""

    def __init__(self, outer: Callable[[Net], Bits]) -> None:
        self._outer = outer
        self.values: dict[Net, Bits] = {}
        self.cuts: dict[Net, set[int]] = defaultdict(set)
        """Where the assigned parts of each net start and stop."""

    def value(self, net: Net) -> Bits:
        return self.values.get(net) or self._outer(net)

    def put(self, net: Net, start: int, bits: Bits) -> None:
        stop = start + len(bits)
        if len(bits) < len(net.bits):
            before = self.value(net)
            bits = before[:start] + bits + before[stop:]
        self.values[net] = bits
        self.cuts[net].update((start, stop))


class Statements:
    """Reads those of one domain in one module. `flag` makes the net that is high while any other statement runs."""

    def __init__(self, values: Values, clocked: bool, flag: Callable[[Statement], Net]) -> None:
        self._values, self._clocked, self._flag = values, clocked, flag
        self.signals: dict[Net, Signal] = {}
        self.masks: dict[Net, int] = defaultdict(int)
        """The bits of each signal that are assigned anywhere."""

    def results(self, statements: Iterable[Statement]) -> dict[Net, Bits]:
        self._run(statements, top := Branch(self._unassigned))
        return top.values

    def _unassigned(self, net: Net) -> Bits:
        return net.bits if self._clocked and net in self.signals else constant(net.init, len(net.bits))

    def _run(self, statements: Iterable[Statement], branch: Branch) -> None:
        for statement in statements:
            if type(statement) is Assign:
                bits, signed = self._values.number(statement.rhs)
                self._assign(statement.lhs, 0, resized(bits, len(statement.lhs), signed), branch)
            elif type(statement) is Switch:
                cases = [(patterns, partial(self._run, body)) for patterns, body, _ in statement.cases]
                self._switch(statement.test, cases, branch)
            else:
                branch.put(self._flag(statement), 0, (1,))

    def _switch(
        self, test: Value, cases: Sequence[tuple[Patterns, Callable[[Branch], None]]], outer: Branch
    ) -> None:
        branches = [(patterns, Branch(outer.value)) for patterns, _ in cases]
        cuts: dict[Net, set[int]] = defaultdict(set)
        for (_, run), (_, branch) in zip(cases, branches, strict=True):
            run(branch)
            for net, places in branch.cuts.items():
                cuts[net] |= places
        tested = self._values.bits(test)
        for net, places in cuts.items():
            before = outer.value(net)
            ends = [(patterns, branch.values.get(net, before)) for patterns, branch in branches]
            for start, stop in pairwise(sorted(places)):
                choices = [(patterns, bits[start:stop]) for patterns, bits in ends]
                outer.put(net, start, self._values.logic.choose(tested, choices, before[start:stop]))

    def _assign(self, target: Value, start: int, bits: Bits, branch: Branch) -> None:
        """`bits` go to `target` from its bit `start` up, as far as it reaches."""
        kind, bits = type(target), bits[: max(len(target) - start, 0)]
        if not bits:
            return
        if kind is Signal:
            net = self._values.net(target)
            self.signals[net] = target
            self.masks[net] |= (1 << len(bits)) - 1 << start
            branch.put(net, start, bits)
        elif kind is Slice:
            self._assign(target.value, target.start + start, bits, branch)
        elif kind is Operator:
            self._assign(target.operands[0], start, bits, branch)
        elif kind is Concat:
            for part in target.parts:
                self._assign(part, max(start, 0), bits[max(-start, 0) :], branch)
                start -= len(part)
        elif kind in (ClockSignal, ResetSignal):
            self._assign(self._values.signal(target), start, bits, branch)
        elif kind is Part:
            width = len(target.offset)
            places = enumerate(range(start, len(target.value), target.stride)[: 1 << width])
            cases = [
                ((f"{n:0{width}b}"[:width],), partial(self._assign, target.value, place, bits))
                for n, place in places
            ]
            self._switch(target.offset, cases, branch)
        else:
            choices = [
                (patterns, partial(self._assign, each, start, bits)) for patterns, each in target.cases
            ]
            self._switch(target.test, choices, branch)
