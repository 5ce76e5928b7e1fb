"""Keeps a datapath with history firing until its last results are out."""

from collections.abc import Sequence

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out


class Flusher(wiring.Component):
    """Chooses the firings of a datapath on blocks of `block` tokens, whose results are `lag` firings late.

    A token is on offer while `offered`, and `fire` says that a firing starts, which it may while `wanted`. That has
    the token if it is `offered`, and otherwise a filler. Fillers come only between blocks, while results are `owed`,
    so they never hold a token up. A token with `last` inside a block is repeated to the end of it: `taken` and `ends`
    wait until then. `now` may have two signals in place of `block - 2` and `lag`, and no greater than those.
    """

    def __init__(self, block: int, lag: int, now: Sequence[Value] = ()) -> None:
        self.block, self.lag, self.now = block, lag, now
        inputs = dict.fromkeys(["offered", "last", "fire"], In(1))
        super().__init__(inputs | dict.fromkeys(["wanted", "taken", "ends", "owed"], Out(1)))

    def elaborate(self, platform: None) -> Module:
        m, (penultimate, lag) = Module(), self.now or (self.block - 2, self.lag)
        place, left = Signal(range(self.block)), Signal(range(self.lag + 1), reset_less=True)
        between, final = Signal(init=1), Signal(init=self.block == 1)
        m.d.comb += [
            self.wanted.eq(self.offered | (between & self.owed)),
            self.taken.eq(self.fire & self.offered & (final | ~self.last)),
            self.ends.eq(self.offered & self.last & final),
        ]
        with m.If(self.fire & self.offered):
            m.d.sync += [
                place.eq(Mux(final, 0, place + 1)),
                between.eq(final),
                left.eq(lag),
                self.owed.eq(1),
            ]
            if self.block > 1:
                m.d.sync += final.eq(place == penultimate)
        with m.Elif(self.fire):
            m.d.sync += [left.eq(left - 1), self.owed.eq(left != 1)]
        return m
