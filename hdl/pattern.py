"""Nested counts with ragged edges, and the addresses that follow them.

A loop nest is known at run time by its flags alone: one bit a loop, outermost first, set while that loop is
in its last iteration. `Walker` makes the flags. They travel with the data, so whatever lies downstream needs
no counters of its own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import or_

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, ValueLike
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilewright.hdl.ram import lut_ram

Flags = Sequence[Value]


def all_set(flags: Flags) -> Value:
    """High when every flag is, or there is none."""
    return Cat(flags).all() if len(flags) else Const(1)


@dataclass(frozen=True)
class TripCount:
    """One loop's trip count. Its values hold still while the walker is out of reset."""

    limits: Sequence[tuple[ValueLike, Callable[[Flags], Value]]]
    """Each index at which a run may end, and a test on the enclosing loops' flags of whether this run does."""

    @classmethod
    def to(cls, last: ValueLike) -> "TripCount":
        """A loop whose every run ends at index `last`."""
        return cls([(last, lambda flags: Const(1))])

    @classmethod
    def either(cls, flag: Value, if_set: "TripCount", if_clear: "TripCount") -> "TripCount":
        """One of two counts. `flag` may change only between runs."""

        def both(chosen: Value, applies: Callable[[Flags], Value], flags: Flags) -> Value:
            return chosen & applies(flags)

        choices = ((flag, if_set), (~flag, if_clear))
        return cls([(n, partial(both, chosen, test)) for chosen, each in choices for n, test in each.limits])


class Walker(wiring.Component):
    """Counts through a loop nest, one iteration for each `step`, and starts again after the last.

    `flags` holds `outer`, the flags of enclosing loops that are counted elsewhere, and then one for each of
    `counts`. They mean something, and `step` may be raised, once `valid` is high: one cycle after reset.
    """

    def __init__(self, counts: Sequence[TripCount], *, outer: Flags = ()) -> None:
        super().__init__({"step": In(1), "valid": Out(1)})
        self.counts = counts
        self.own = [Signal(name=f"last{len(outer) + level}") for level in range(len(counts))]
        self.flags = [*outer, *self.own]

    def elaborate(self, platform: None) -> Module:
        m = Module()
        m.d.sync += self.valid.eq(1)
        for level, (count, last) in enumerate(zip(self.counts, self.own, strict=True)):
            limits = [Value.cast(limit) for limit, _ in count.limits]
            if all(isinstance(limit, Const) and limit.value == 0 for limit in limits):
                m.d.comb += last.eq(1)
                continue
            # Comparing the next index, a step early, leaves one gate between a register and the flag.
            upcoming = Signal(max(map(len, limits)), name=f"next{level}", reset_less=True)
            reached = Signal(len(limits), name=f"reached{level}", reset_less=True)
            enclosing = self.flags[: len(self.flags) - len(self.own) + level]
            m.d.comb += last.eq((reached & Cat(applies(enclosing) for _, applies in count.limits)).any())
            with m.If(~self.valid | (self.step & all_set(self.own[level + 1 :]))):
                with m.If(~self.valid | last):
                    m.d.sync += [upcoming.eq(1), reached.eq(Cat(limit == 0 for limit in limits))]
                with m.Else():
                    m.d.sync += [upcoming.eq(upcoming + 1), reached.eq(Cat(upcoming == n for n in limits))]
        return m


class AddressGenerator(wiring.Component):
    """Keeps `address` at `base` plus each loop's index times its stride, with one adder. One `step` a clock.

    `flags` are those of the iteration that `step` leaves. A stride of 0 costs nothing. A `base` that is not
    an integer is taken up in the cycle after reset, in which `step` must be low.

    `early` is the flags and the step of a walker that is one register ahead of `flags`. Each step is then decoded
    there, which leaves the cycle to the adder.
    """

    def __init__(
        self,
        bits: int,
        base: ValueLike,
        strides: Sequence[ValueLike],
        flags: Flags,
        early: tuple[Flags, Value] | None = None,
    ) -> None:
        super().__init__({"step": In(1), "address": Out(bits)})
        self.base, self.strides, self.flags, self.early = base, strides, flags, early

    def elaborate(self, platform: None) -> Module:
        m = Module()
        bits = len(self.address)
        fixed = isinstance(self.base, int)
        running = Const(1) if fixed else Signal(name="running")
        if not fixed:
            m.d.sync += running.eq(1)

        flags = self.early[0] if self.early else self.flags

        def decoded(choice: Value, at_first: int) -> Value:
            if not self.early:
                return ~running | choice if at_first else running & choice
            register = Signal(name="chosen", init=at_first)
            with m.If(self.early[1]):
                m.d.sync += register.eq(choice)
            return register

        def within(first: int, end: int) -> Value:
            """High if the loop that advances is one of `first` to `end - 1`."""
            return decoded(all_set(flags[end:]) & ~all_set(flags[first:end]), 0)

        def one_hot(choices: list[tuple[Value, ValueLike]]) -> Value:
            return reduce(or_, (Mux(chosen, value, 0) for chosen, value in choices), Const(0))

        levels = [level for level, stride in enumerate(self.strides) if not _is_zero(stride)]
        origins = [
            Signal(bits, name=f"origin{level}", init=self.base if fixed else 0, reset_less=not fixed)
            for level in levels
        ]
        ends = [*levels, len(self.strides)]
        starts = [(decoded(all_set(flags[ends[0] :]), 1), self.base)]
        starts += [(within(*span), origin) for *span, origin in zip(levels, ends[1:], origins, strict=True)]
        stride = one_hot([(within(level, level + 1), self.strides[level]) for level in levels])
        following = Signal(bits)
        m.d.comb += following.eq(one_hot(starts) + stride)
        for level, origin in zip(levels, origins, strict=True):
            with m.If(~running | (self.step & all_set(self.flags[level + 1 :]))):
                m.d.sync += origin.eq(following)
        m.d.comb += self.address.eq(origins[-1] if origins else self.base)
        return m


class LutAddressGenerator(AddressGenerator):
    """The same, with one register for the address, and each loop's own in distributed RAM. `base` is no integer.

    A loop writes its word only when it advances. Until then it stands where the nearest enclosing loop that has
    advanced does, or else at `base`.
    """

    def elaborate(self, platform: None) -> Module:
        levels = [level for level, stride in enumerate(self.strides) if not _is_zero(stride)]
        if len(levels) < 2:
            return super().elaborate(platform)
        m = Module()
        m.submodules.origins = memory = lut_ram(len(self.address), len(levels))
        write, read = memory.write_port(), memory.read_port(domain="comb")
        running, advanced, known = Signal(), Signal(len(levels)), Signal(len(levels))
        address, following = Signal.like(self.address, reset_less=True), Signal.like(self.address)
        goes_on = Cat(running & ~all_set(self.flags[level:]) for level in levels)
        advances = goes_on & Cat(all_set(self.flags[level + 1 :]) for level in levels)
        stride = reduce(
            or_, (Mux(flag, self.strides[n], 0) for flag, n in zip(advances, levels, strict=True))
        )
        for port, flags in ((read, known), (write, advances)):
            for number, flag in enumerate(flags):
                with m.If(flag):
                    m.d.comb += port.addr.eq(number)
        m.d.comb += [
            known.eq(advanced & goes_on),
            following.eq(Mux(known.any(), read.data, self.base) + stride),
            write.data.eq(following),
            write.en.eq(self.step & advances.any()),
            self.address.eq(address),
        ]
        m.d.sync += running.eq(1)
        with m.If(~running | self.step):
            m.d.sync += [address.eq(following), advanced.eq(known | advances)]
        return m


def _is_zero(stride: ValueLike) -> bool:
    value = Value.cast(stride)
    return isinstance(value, Const) and value.value == 0
