"""A loop nest whose first few sums take turns, so that each run of their terms is needed later.

With runs of two terms, the first three of the sums A, B, C, D go in this order:

    A0 A1  B0 B1  C0 C1    A2 A3  B2 B3  C2 C3    A4  B4  C4    D0 D1 D2 D3 D4

Each sum's run is a turn, and one turn of each is a round. Sums still end in their own order. After its loop flags,
a token has `MARKS` more: whether it ends a turn, and whether it ends a round. A later sum is one turn and one round.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from amaranth.hdl import Cat, Module, Mux, Signal, Value

from tilewright.hdl.pattern import Flags, TripCount, Walker, all_set
from tilewright.hdl.ram import lut_ram

MARKS = 2


@dataclass(frozen=True)
class TurnOrder:
    """The values hold still while the walker is out of reset."""

    most: int
    """The most sums that take turns."""
    run: int
    """Tokens in a turn."""
    last_sum: Value
    """How many sums take turns, less one."""
    wanted: Value
    """While this is low, none do."""


class TurnWalker(Walker):
    """A `Walker` in that order, in which the `inner` last loops make one sum. One `step` a clock.

    Each sum and each term is counted only once. Whatever else follows the sums moves on at `sum_step`, and is read
    through `of_sum`, which plays it back in later rounds from distributed RAM. So for `term_step` and `of_term`.
    """

    def __init__(
        self, counts: Sequence[TripCount], order: TurnOrder, *, inner: int, outer: Flags = ()
    ) -> None:
        super().__init__(counts, outer=outer)
        self.order, self.inner = order, inner
        self.turn_ends, self.round_ends = Signal(), Signal()
        self.sum_step, self.term_step = Signal(), Signal()
        self.old_sum, self.old_term = Signal(), Signal()
        """Whether this token's sum, or its term, has been counted before."""
        self._turn, self._place = (
            Signal(range(order.most), name="turn"),
            Signal(range(order.run), name="place"),
        )

    @property
    def marks(self) -> Flags:
        return [self.turn_ends, self.round_ends]

    def of_sum(self, m: Module, value: Value, name: str) -> Value:
        return _played_back(m, value, self._turn, self.old_sum, name)

    def of_term(self, m: Module, value: Value, name: str) -> Value:
        return _played_back(m, value, self._place, self.old_term, name)

    def elaborate(self, platform: None) -> Module:
        m, order, inner = Module(), self.order, self.inner
        m.submodules.terms = terms = Walker(self.counts[-inner:], outer=self.flags[:-inner])
        m.d.comb += Cat(self.own[-inner:]).eq(self.of_term(m, Cat(terms.own), "term_flags"))
        if self.counts[:-inner]:
            m.submodules.sums = sums = Walker(self.counts[:-inner], outer=self.flags[: -len(self.own)])
            m.d.comb += Cat(self.own[:-inner]).eq(self.of_sum(m, Cat(sums.own), "sum_flags"))
            m.d.comb += sums.step.eq(self.sum_step)

        over = Signal()
        taking_turns, sum_ends = order.wanted & ~over, all_set(self.own[-inner:])
        m.d.comb += [
            self.valid.eq(terms.valid),
            self.turn_ends.eq(sum_ends | (taking_turns & (self._place == order.run - 1))),
            self.round_ends.eq(self.turn_ends & (~taking_turns | (self._turn == order.last_sum))),
            self.sum_step.eq(self.step & self.turn_ends & ~self.old_sum),
            self.term_step.eq(self.step & ~self.old_term),
            terms.step.eq(self.term_step),
        ]
        with m.If(self.step):
            m.d.sync += self._place.eq(Mux(self.turn_ends, 0, self._place + 1))
            with m.If(self.round_ends):
                m.d.sync += [self._turn.eq(0), self.old_term.eq(0), self.old_sum.eq(~sum_ends)]
                m.d.sync += over.eq(over | sum_ends)
            with m.Elif(self.turn_ends):
                m.d.sync += [self._turn.eq(self._turn + 1), self.old_term.eq(1)]
        return m


def _played_back(m: Module, value: Value, address: Value, again: Value, name: str) -> Value:
    """`value`; or with `again`, what it last was at `address` without."""
    if not len(value):
        return value
    m.submodules[f"kept_{name}"] = memory = lut_ram(len(value), 1 << len(address))
    write, read, result = memory.write_port(), memory.read_port(domain="comb"), Signal(len(value), name=name)
    m.d.comb += [write.addr.eq(address), write.data.eq(value), write.en.eq(~again), read.addr.eq(address)]
    m.d.comb += result.eq(Mux(again, read.data, value))
    return result
