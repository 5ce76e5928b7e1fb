"""Reductions over the loops of a nest."""

from collections.abc import Callable

from amaranth.hdl import Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from tilewright.hdl.pattern import all_set
from tilewright.hdl.plm import token_layout
from tilewright.hdl.ram import lut_ram, ram
from tilewright.hdl.streams import delayer, fired
from tilewright.hdl.turns import MARKS


class Accumulator(wiring.Component):
    """Folds the tokens of the loops `reduced`, out of `loops`, into one, from `i` to `o`.
    One token a clock; see `latency`.

    Each of a token's `words` goes from shape `term` into a total of shape `total` that starts at `identity`.
    If loops lie inside the reduced ones, their `totals` running totals are kept in RAM; a pass over fewer than
    `SHORTEST_PASS` of them still takes that many cycles. With `direct`, a total goes from the RAM through
    `combine` in one cycle, which saves three registers of its width.

    With `turns`, the tokens of the innermost loop come in the order of `tilewright.hdl.turns`, and the totals of up
    to that many sums are kept in distributed RAM.
    """

    SHORTEST_PASS = 4

    def __init__(
        self,
        term: Shape,
        total: Shape,
        *,
        words: int,
        loops: int,
        reduced: range,
        totals: int = 1,
        combine: Callable[[Value, Value], Value],
        identity: int = 0,
        direct: bool = False,
        turns: int = 0,
    ) -> None:
        self.term, self.total, self.words, self.reduced, self.totals = term, total, words, reduced, totals
        self.combine, self.identity, self.direct, self.turns = combine, identity, direct, turns
        terms = token_layout(term.width * words, loops + MARKS * bool(turns))
        results = token_layout(total.width * words, loops - len(reduced))
        super().__init__({"i": In(stream.Signature(terms)), "o": Out(stream.Signature(results))})

    @staticmethod
    def latency(totals: int, *, direct: bool = False) -> int:
        return 1 if totals == 1 or direct else 3

    def elaborate(self, platform: None) -> Module:
        m = Module()
        flags = list(self.i.payload.last)
        if self.turns:
            *flags, turn_ends, round_ends = flags
        inner = flags[self.reduced.stop :]
        kept = Cat(*flags[: self.reduced.start], *inner)
        final = all_set(flags[self.reduced.start : self.reduced.stop])
        fresh = Signal(init=1)
        with m.If(fired(self.i) & all_set(inner)):
            m.d.sync += fresh.eq(final)

        result = Signal(self.total.width * self.words, reset_less=True)
        result_flags = Signal(len(kept), reset_less=True)
        advance = Signal()
        m.d.comb += [advance.eq(self.o.ready | ~self.o.valid), self.o.payload.eq(Cat(result, result_flags))]
        identities = sum(
            (self.identity % (1 << self.total.width)) << (n * self.total.width) for n in range(self.words)
        )

        def fold_at_once(previous: Value) -> Value:
            folded = self._fold(Mux(fresh, identities, previous), self.i.payload.data)
            with m.If(advance):
                m.d.sync += [self.o.valid.eq(fired(self.i) & final), result_flags.eq(kept)]
            with m.If(fired(self.i)):
                m.d.sync += result.eq(folded)
            return folded

        if self.turns:
            m.submodules.totals = memory = lut_ram(len(result), self.turns)
            write, read = memory.write_port(), memory.read_port(domain="comb")
            turn, first_round = Signal.like(read.addr), Signal(init=1)
            with m.If(fired(self.i) & round_ends):
                m.d.sync += [turn.eq(0), first_round.eq(final)]
            with m.Elif(fired(self.i) & turn_ends):
                m.d.sync += [turn.eq(turn + 1), fresh.eq(first_round)]
            m.d.comb += [self.i.ready.eq(advance), read.addr.eq(turn), write.addr.eq(turn)]
            m.d.comb += [write.data.eq(fold_at_once(read.data)), write.en.eq(fired(self.i))]
            return m

        if self.totals == 1:
            m.d.comb += self.i.ready.eq(advance)
            fold_at_once(result)
            return m

        moves = Const(1) if self.direct else advance
        later = delayer(m, moves)
        m.submodules.totals = memory = ram(len(result), self.totals)
        write, read = memory.write_port(), memory.read_port()
        place, next_place = Signal.like(read.addr), Signal.like(read.addr)
        m.d.comb += next_place.eq(Mux(fired(self.i), Mux(all_set(inner), 0, place + 1), place))
        m.d.sync += place.eq(next_place)
        # Stage 1 fetches the total, stage 2 holds it, and stage 3 holds the new one and writes it back.
        valid, places = [fired(self.i)], [place]
        for stage in (1, 2, 3):
            valid.append(Signal(name=f"valid{stage}"))
            with m.If(moves):
                m.d.sync += valid[-1].eq(valid[-2])
            places.append(later(places[-1], f"place{stage}"))
        # Places in flight are consecutive, so two bits tell them apart.
        in_flight = Cat(
            busy & (other[:2] == place[:2]) for busy, other in zip(valid[1:], places[1:], strict=True)
        )
        m.d.comb += [self.i.ready.eq(advance & ~in_flight.any()), read.en.eq(moves), write.data.eq(result)]
        if self.direct:
            # The total is fetched before its term comes, and is written back in stage 1.
            m.d.comb += [read.addr.eq(next_place), write.addr.eq(places[1]), write.en.eq(valid[1])]
            fold_at_once(read.data)
            return m

        previous = later(Mux(later(fresh, "fresh1"), identities, read.data), "previous")
        term = later(later(self.i.payload.data, "term1"), "term2")
        marks = later(later(Cat(final, kept), "marks1"), "marks2")
        with m.If(advance):
            m.d.sync += [
                result.eq(self._fold(previous, term)),
                result_flags.eq(marks[1:]),
                self.o.valid.eq(valid[2] & marks[0]),
            ]
        m.d.comb += [read.addr.eq(place), write.addr.eq(places[3]), write.en.eq(valid[3])]
        return m

    def _fold(self, totals: Value, terms: Value) -> Value:
        def word(value: Value, shape: Shape, number: int) -> Value:
            bits = value[number * shape.width : (number + 1) * shape.width]
            return bits.as_signed() if shape.signed else bits

        folded = (
            self.combine(word(totals, self.total, n), word(terms, self.term, n)) for n in range(self.words)
        )
        return Cat(value[: self.total.width] for value in folded)
