"""`pingpong`: a two-slot buffer between the stages of a stream design."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from amaranth.hdl import Cat, Module, Signal

from tilewright.errors import CompileError
from tilewright.hdl.pattern import TripCount, Walker, all_set
from tilewright.hdl.plm import AccessOrder, Geometry, Plm
from tilewright.hdl.streams import fired, link
from tilewright.hdl.transposer import Digit, Side, Transposer
from tilewright.hls.graph import Counts, Framing, Ports, RateChange, Site, Steps, Stream
from tilewright.hls.graph.process import check_count, first_in_group, in_firings, whole_groups
from tilewright.hls.graph.rate_settings import count_in
from tilewright.hls.graph.regroup import check_whole, in_groups
from tilewright.hls.values.expr import Expr, Settings
from tilewright.hls.values.types import Words

MOST_PLM_AXES = 4
"""A PLM keeps an address for each axis. For more axes, as in a bit reversal, a `Transposer` is smaller."""


class PingPong(RateChange):
    """A beat a clock each way. A block starts to leave `latency + 1` cycles after its last beat came."""

    latency = Plm.LATENCY - 1

    def __init__(
        self, source: Stream, shape: tuple[int, ...], axes: tuple[int, ...], times: int, skipped: Expr | None
    ) -> None:
        size = check_count("pingpong", math.prod(check_count("pingpong", n) for n in shape))
        whole, produce = size if skipped is None else 1, size * check_count("pingpong", times)
        source = in_groups(source, whole, "pingpong", direct=True)
        super().__init__("pingpong", source, consume=size, produce=produce, whole=whole)
        self.skipped = skipped
        if skipped is not None and not (
            isinstance(skipped, Expr)
            and 0 <= skipped.low <= skipped.high < len(shape)
            and 1 not in shape
            and self.framing == Framing()
        ):
            raise CompileError(
                f"`pingpong` can skip from 0 to {len(shape) - 1} axes, by a Register, on packets of one lane."
            )
        if sorted(axes) != list(range(len(shape))):
            raise CompileError(
                f"`axes` must name each axis of {shape} once, as {tuple(range(len(shape)))} does, not {axes}."
            )
        self.shape, self.axes, self.times = shape, axes, times
        lanes = self.framing.lanes
        self.needs_last, self.capacity = False, 2 * size
        self.ratio = (
            None if self.framing.video or skipped is not None else (size // lanes, size * times // lanes)
        )
        self.banked = lanes > 1 or len(shape) > MOST_PLM_AXES or skipped is not None
        if self.banked:
            self.sides = _sides(shape, axes, times, lanes)
            self.latency = Transposer.latency(*self.sides) - 1
        self.resized(source.type, lanes=lanes)
        self.multiple = self.multiple if skipped is None else 1

    def rate_expressions(self) -> Sequence[Expr]:
        return [] if self.skipped is None else [self.skipped]

    def expressions(self) -> Sequence[Expr]:
        return [skipped > axis for skipped in self.rate_expressions() for axis in range(skipped.high)]

    def _shape(self, settings: Settings) -> tuple[int, ...]:
        skipped = sum(count_in(each, settings) for each in self.rate_expressions())
        return (1,) * skipped + self.shape[skipped:]

    def block(self, settings: Settings) -> int:
        return math.prod(self._shape(settings))

    def counts_out(self, counts: Counts, settings: Settings) -> Counts:
        check_whole(self, counts, self.block(settings))
        return (*counts[:-1], counts[-1] * self.times)

    @property
    def ends_in_fifo(self) -> bool:
        return self.banked

    def steps(self, counts: Counts, settings: Settings) -> Steps:
        blocks, consume = (
            math.prod(counts) // self.block(settings),
            self.block(settings) // self.framing.lanes,
        )
        produce = consume * self.times
        gives = np.arange(blocks * produce) + consume
        return Steps(len(gives) + consume, self.latency, in_firings(blocks, produce, 0, consume), gives)

    def apply(self, tokens: Words, counts: Counts, settings: Settings) -> Words:
        blocks = tokens.reshape(-1, *self._shape(settings), self.type.words)
        ordered = blocks.transpose(0, *(axis + 1 for axis in self.axes), blocks.ndim - 1)
        return np.repeat(ordered, self.times, axis=0)

    def build(self, m: Module, site: Site) -> Ports:
        return self._in_banks(m, site) if self.banked else self._in_one_ram(m)

    def _in_banks(self, m: Module, site: Site) -> Ports:
        port, o = self.new_ports()
        m.submodules.banks = banks = Transposer(
            self.type.bits, *self.sides, list(map(site.value, self.expressions()))
        )
        i = whole_groups(m, port, banks.completes)
        link(m, i, banks.i, first=first_in_group(m, i, banks.completes).any())
        link(m, banks.o, o, keep=-1)
        return [port], [o]

    def _in_one_ram(self, m: Module) -> Ports:
        port, o = self.new_ports()
        sizes = {f"axis{n}": size for n, size in enumerate(self.shape)}
        read = {"again": self.times} | {f"axis{n}": self.shape[n] for n in self.axes}

        def trips(loops: dict[str, int]) -> list[TripCount]:
            return [TripCount.to(size - 1) for size in loops.values()]

        # The beat's marks ride along as the flags of enclosing loops, which the PLM keeps for each slot.
        marked = ("last", "first") if self.framing.video else ("last",)
        write_order, read_order = (
            AccessOrder(tuple((axis, 1) for axis in loops), {}) for loops in (sizes, read)
        )
        geometry = Geometry(self.type.bits, sizes, marked, (write_order,), read_order)
        m.submodules.place = place = Walker(trips(sizes))
        m.submodules.plm = plm = Plm(geometry, trips(read), {})
        i = whole_groups(m, port, all_set(place.flags))
        m.d.comb += place.step.eq(fired(i))
        first = first_in_group(m, i, all_set(place.flags))
        link(m, i, plm.i, last=Cat(i.payload.last, first, *place.flags))

        flags = plm.o.payload.last
        block_ends, block_starts = flags[len(marked) :].all(), Signal(init=1)
        with m.If(fired(o)):
            m.d.sync += block_starts.eq(block_ends)
        link(m, plm.o, o, last=flags[0] & block_ends, first=flags[1] & block_starts)
        return [port], [o]


def _sides(shape: tuple[int, ...], axes: tuple[int, ...], times: int, lanes: int) -> tuple[Side, Side]:
    """Each axis is cut into digits where a beat ends on either side."""
    orders = range(len(shape))[::-1], axes[::-1]
    in_beat = [_in_beat(shape, order, lanes) for order in orders]
    cuts = [sorted({1, size, *(each[axis] for each in in_beat)}) for axis, size in enumerate(shape)]
    if any(math.prod(each.values()) != lanes for each in in_beat) or any(
        high % low for own in cuts for low, high in pairwise(own)
    ):
        raise CompileError(
            f"`pingpong` cannot move blocks of {shape} by the axes {axes} in beats of {lanes}. On each side a beat "
            "must be whole axes and an equal part of one more, as it is when the sizes are powers of two. "
            "Use other lanes, or gather() them into one token."
        )
    digits = [{high: Digit(high // low) for low, high in pairwise(own)} for own in cuts]
    sides = []
    for order, part, again in zip(orders, in_beat, (1, times), strict=True):
        placed = [(digit, top <= part[axis]) for axis in order for top, digit in digits[axis].items()]
        beats = [digit for digit, is_lane in placed if not is_lane] + [Digit(again)] * (again > 1)
        sides.append(Side(tuple(beats), tuple(digit for digit, is_lane in placed if is_lane)))
    return sides[0], sides[1]


def _in_beat(shape: tuple[int, ...], fastest_first: Sequence[int], lanes: int) -> dict[int, int]:
    """How much of each axis a beat spans."""
    spans = {}
    for axis in fastest_first:
        spans[axis] = math.gcd(shape[axis], lanes)
        lanes = lanes // spans[axis] if spans[axis] == shape[axis] else 1
    return spans


def pingpong(
    source: Stream,
    shape: int | tuple[int, ...],
    *,
    axes: tuple[int, ...] | None = None,
    times: int = 1,
    skipped: Expr | None = None,
) -> Stream:
    """Take blocks of `shape` tokens, and give each one transposed by `axes`, `times` over, while the next fills.

    `pingpong(x, (8, 8), axes=(1, 0))` turns rows into columns; `(2, 2, 2), axes=(2, 1, 0)` is a bit reversal.
    At run time the first `skipped` axes have a size of 1, and `tlast` ends a block early.
    """
    shape = shape if isinstance(shape, tuple) else (shape,)
    return PingPong(
        source, shape, tuple(range(len(shape))) if axes is None else axes, times, skipped
    ).outputs[0]
