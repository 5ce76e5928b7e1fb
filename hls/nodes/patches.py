"""`patches`: the input of a convolution, from a ring of image rows."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from amaranth.hdl import Module
from amaranth.utils import ceil_log2

from tilewright.errors import CompileError
from tilewright.formats.documents import Json
from tilewright.hdl.gearbox import Pack
from tilewright.hdl.patches import PatchRing, Ring, Sweep
from tilewright.hdl.plm import Plm
from tilewright.hdl.ram import check_depth
from tilewright.hdl.sizes import ceil_div
from tilewright.hdl.streams import link, new_stream
from tilewright.hls.graph import (
    Axis,
    Iteration,
    Loop,
    Nest,
    Places,
    Ports,
    Run,
    Site,
    SlotPlan,
    Storage,
    Stream,
    Turns,
)
from tilewright.hls.graph.slots import Slots, Tap
from tilewright.hls.values.expr import ConstantExpr, Expr, Settings, as_expr, choose
from tilewright.hls.values.types import Words
from tilewright.hls.values.words import unique_name


@dataclass(frozen=True, eq=False)
class Slide:
    """How a kernel slides along one axis of an image."""

    size: Expr
    stride: Expr
    before: Expr
    after: Expr
    together: bool = False
    """Whether one token holds all the taps along this axis. The size must then be a constant."""

    @classmethod
    def of(
        cls,
        size: Expr | int,
        stride: Expr | int,
        before: Expr | int,
        after: Expr | int,
        *,
        together: bool = False,
    ) -> "Slide":
        """From any mix of registers and numbers. A stride that is a register is 1 or 2."""
        slide = cls(as_expr(size), as_expr(stride), as_expr(before), as_expr(after), together)
        if together and not isinstance(slide.size, ConstantExpr):
            raise CompileError(f"Taps can be taken together only if their number is fixed, and it is {size}.")
        if not isinstance(slide.stride, ConstantExpr) and (slide.stride.low, slide.stride.high) != (1, 2):
            raise CompileError(
                f"A stride that is set at run time must run from 1 to 2, and {stride} does not."
            )
        return slide

    @property
    def unrolled(self) -> int:
        return self.size.high if self.together else 1

    @property
    def steps(self) -> Expr:
        """Tokens that the taps along this axis take."""
        return as_expr(1) if self.together else self.size

    def room(self, length: Expr) -> Expr:
        """How far the kernel can move. It must not be negative."""
        return length + (self.before + self.after - self.size)

    def along(self, axis: Axis) -> Axis:
        """The output's axis."""
        if self.stride.same(1) and (self.before + self.after - self.size).same(-1):
            return axis
        room = self.room(axis.size).at_least(0)
        moves = (
            room // self.stride.low
            if isinstance(self.stride, ConstantExpr)
            else choose(self.stride - 1, room // 2, room)
        )
        return Axis(f"out_{axis}", moves + 1)


@dataclass(frozen=True, eq=False)
class Share:
    """Lets the first `pixels` patches of a job take turns, `run` tokens each, in jobs that have `when` set.

    `pixels` is a power of two. Each weight then serves all of them as it arrives.
    The totals and the pixels' places are kept in distributed RAM.
    """

    pixels: int
    run: int
    when: Expr | int = 1


@dataclass(frozen=True, kw_only=True, eq=False)
class _RingPlan(SlotPlan):
    slides: tuple[Slide, Slide]
    image: tuple[Axis, Axis]

    @property
    def grain(self) -> int:
        return self.outer + 1

    @property
    def lead(self) -> int:
        return 1

    def reader(self, slots: Slots, levels: Sequence[int], settings: Settings) -> Tap:
        return _PatchTap(self, slots, settings)


class _PatchTap(Tap):
    """Reads a ring of rows, whose nest is the process's own. It needs the last pixel of each patch."""

    shortest = PatchRing.SHORTEST

    def __init__(self, ring: _RingPlan, slots: Slots, settings: Settings) -> None:
        super().__init__(ring, ring.read, slots, range(len(ring.read.loops)))
        self.depth, self.outer, self.first_row = ring.outer + 1, ring.outer, 0
        self.height, self.width = (axis.size.value(settings) for axis in ring.image)
        self.down, self.across = (
            (slide.stride.value(settings), (slide.size - 1 - slide.before).value(settings))
            for slide in ring.slides
        )
        self.top = ring.slides[0].before.value(settings)

    def ready(self, step: Iteration) -> int | None:
        places = zip(step.indices[self.outer - 1 :], (self.down, self.across), strict=False)
        bottom, right = (index * stride + reach for index, (stride, reach) in places)
        if bottom < 0:
            return 0
        column = max(right, 0) if bottom < self.height else None
        time = self.slots.readable(self.first_row + min(bottom, self.height - 1), column)
        return time and time + PatchRing.LATENCY - Plm.LATENCY

    def read(self, step: Iteration, time: int) -> None:
        last_row, *rest = step.last[self.outer - 1 :]
        if all(rest):
            next_top = (step.indices[self.outer - 1] + 1) * self.down[0] - self.top
            while len(self.slots.freed) < self.first_row + (
                self.height if last_row else min(next_top, self.height)
            ):
                self.slots.free(time + 2)
            self.first_row += self.height * last_row


class Patches(Storage):
    """Has the latency and the rate of `hdl.patches.PatchRing`."""

    def __init__(
        self,
        source: Stream,
        slides: tuple[Slide, Slide],
        *,
        lanes: int,
        again: Sequence[Loop],
        fill: Expr,
        most_row: int | None,
        most_terms: int | None,
        depthwise: bool,
        share: Share | None,
        name: str,
    ) -> None:
        super().__init__(name, source)
        loops = self.writes[0].loops
        if len(self.axes) != 3 or lanes % source.type.words or lanes.bit_count() != 1:
            raise CompileError(
                f"`patches` needs an image with axes (row, column, channel), and `lanes` a power of two that "
                f"{source.type.words} divides; it has {list(self.axes)} and {lanes}."
            )
        y, x, c = self.axes
        self.outer = loops.index(y.by(1)) + 1 if y.by(1) in loops else 0
        inner = [loop for loop in loops[self.outer :] if loop != y.by(1)]
        if (
            not self.outer
            or inner != [x.by(1), c.by(source.type.words)]
            or len(self.outer_loops(self.outer)) != self.outer
        ):
            raise CompileError(
                f"`patches` needs whole rows in order: loops that end in {[y.by(1), x.by(1), c.by(source.type.words)]}."
            )
        self.slides, self.lanes, self.fill, self.depthwise = slides, lanes, fill, depthwise
        self.slots = 1 << ceil_log2(slides[0].size.high + 1)
        self.words = ceil_div(c.size, lanes)
        self.row_size = x.size * self.words * lanes
        self.row_words = ceil_div(min(most_row or self.row_size.high, self.row_size.high), lanes)
        check_depth(f"The ring {name}", self.slots * self.row_words, "Lower most_row.")

        together = math.prod(slide.unrolled for slide in slides)
        step = together if depthwise else lanes * together
        self.term_count = (1 if depthwise else self.words) * slides[1].steps * slides[0].steps * step
        self.terms = Axis(
            unique_name("term", {loop.axis.name for loop in (*loops, *again)}),
            self.term_count.at_most(most_terms or self.term_count.high),
        )
        self.pixels = tuple(slide.along(axis) for slide, axis in zip(slides, (y, x), strict=True))
        pixel_loops = [*loops[: self.outer - 1], *(axis.by(1) for axis in self.pixels)]
        if share and (again or depthwise or min(share.pixels, share.run) < 2 or share.pixels.bit_count() > 1):
            raise CompileError(
                "Patches can take turns only with no `again` or `depthwise`. They need a power of two of pixels, "
                f"from 2 up, and runs of 2 or more, and have {share.pixels} and {share.run}."
            )
        turns, lead = self._turns(share, step) if share else (None, None)
        self.nest = Nest((*pixel_loops, *again, *[c.by(lanes)] * depthwise, Loop(self.terms, step, turns)))
        self.output(source.type.scalar[lanes * together], self.nest)
        bits = self.row_words * lanes * source.type.width * slides[1].unrolled
        self.plan = _RingPlan(
            self.slots,
            bits,
            self.outer,
            self.writes[0],
            self.nest,
            x,
            turns_lead=lead,
            slides=slides,
            image=(y, x),
        )

    def _turns(self, share: Share, step: int) -> tuple[Turns, Expr] | tuple[None, None]:
        """Which patches take turns, and how many rows of the image they need; or nothing, if no job can gain."""
        (down, across), (height, width) = self.slides, (axis.size for axis in self.pixels)
        # They are those of the first output row, and of the second too if the ring holds the rows under both.
        most, half, reach = share.pixels, share.pixels // 2, down.size - down.before
        two_rows = (height > 1) & ((width < most) & (reach + down.stride < self.slots + 1))
        in_one = choose(width < most, (width - 1) % most, most - 1)
        last = choose(two_rows, choose(width < half, (width - 1) % half * 2 + 1, most - 1), in_one)
        # Each saves a patch's time, less one run. That must outweigh the wait for their rows, and it is lost again
        # if the image takes about as long to load as its patches take to give.
        strided, pixel = across.stride - 1, self.words * self.lanes
        long = self.term_count > 2 * share.run * step - 1
        reused = self.term_count > choose(strided, pixel * 8, pixel * 2)
        worth_it = long & share.when & reused & (self.row_size < self.term_count * half)
        wanted = worth_it & (last > choose(strided, half - 1, half - 2))
        if not wanted.high or not last.high or self.terms.size.high < 2 * share.run * step:
            return None, None
        rows = choose(two_rows, reach + down.stride, reach)
        lead = choose(rows > 1, rows, 1).at_least(1).at_most(self.slots)
        return Turns(share.run, last, wanted), choose(wanted, lead, 1)

    def check(self) -> None:
        if self.nest.turns and not (platform := self.graph.platform).lut_ram:
            raise CompileError(
                f"The patches of {self.name} cannot take turns on {platform.target} at {platform.clock_mhz:g} MHz, "
                "which needs distributed RAM. Give `share` only if `platform.lut_ram`."
            )

    def expressions(self) -> Iterable[Expr]:
        return [*(axis.size for axis in self.nest.axes), self.fill]

    def report(self) -> dict[str, list[Json]]:
        down, across = self.slides
        banks = self.slots if down.together else 1
        slot = {"row": self.row_words * self.lanes}
        return self.entry(slot, banks * across.unrolled, self.slots // banks * self.row_words)

    def pixels_held(self) -> int:
        rows, columns = (ceil_div(s.size.high - 1 - s.before.low, s.stride.low) for s in self.slides)
        return rows * self.pixels[1].size.high + columns + 2

    def model(self, run: Run, places: Places) -> Sequence[Words]:
        settings = run.settings

        def padded() -> list[Words]:
            image = run.contents(self.inputs[0], self.axes)
            margins = [(slide.before.value(settings), slide.after.value(settings)) for slide in self.slides]
            fill = np.array(self.fill.value(settings)).astype(image.dtype)
            image = np.pad(image, [*margins, (0, -image.shape[2] % self.lanes)], constant_values=fill)
            return [image.reshape(*image.shape[:2], -1, self.lanes)]

        token, words = places[self.terms] // self.nest.loops[-1].step, self.words.value(settings)
        tap, word = (token, places[self.axes[2]] // self.lanes) if self.depthwise else divmod(token, words)
        taps = divmod(tap, self.slides[1].steps.value(settings))
        rows, columns = (
            (places[axis] * slide.stride.value(settings) + tap)[:, None] + np.arange(slide.unrolled)
            for axis, slide, tap in zip(self.pixels, self.slides, taps, strict=True)
        )
        image = run.kept(self, padded)[0]
        return [image[rows[:, :, None], columns[:, None, :], word[:, None, None]].reshape(len(word), -1)]

    def build(self, m: Module, site: Site) -> Ports:
        (source,), (y, x, c), across = self.inputs, self.axes, self.slides[1]
        sweeps = [
            Sweep(
                site.value(axis.size),
                site.value(0 - s.before),
                site.value(s.stride),
                site.value(s.size - 1),
                s.unrolled,
            )
            for s, axis in zip(self.slides, (y, x), strict=True)
        ]
        ring = Ring(
            source.type.width,
            self.lanes,
            self.slots,
            self.row_words,
            last_word=site.value(c.last_in(None) // self.lanes),
            last_lane=site.value(c.last_in(self.lanes)),
            starts=[site.value(self.words * n - self.words * across.before) for n in range(across.unrolled)],
            pixel_step=site.value(self.words),
            patch_step=site.value(self.words * across.stride),
        )
        counts = self.nest.counts(range(len(self.nest.loops) - 1 - self.depthwise), site.value)
        m.submodules.ring = block = PatchRing(
            ring,
            *sweeps,
            pixels=counts[: self.outer + 1],
            again=counts[self.outer + 1 :],
            fill=site.value(self.fill),
            depthwise=self.depthwise,
            turns=self.nest.turn_order(site.value),
        )
        self.show_slots(m, site, block)
        i = words = new_stream(source.layout, "i")
        row_ends, pixel_ends = i.payload.last[-2:].all(), i.payload.last[-1]
        if (pieces := self.lanes // source.type.words) > 1:
            m.submodules.pack = pack = Pack(source.type.bits, pieces, side=1)
            link(m, i, pack.i, last=pixel_ends, side=row_ends)
            words, row_ends, pixel_ends = pack.o, pack.o.payload.side, pack.o.payload.last
        link(m, words, block.i, pixel_ends=pixel_ends, row_ends=row_ends)
        return [i], [block.o]


def patches(
    source: Stream,
    down: Slide,
    across: Slide,
    *,
    lanes: int,
    again: Sequence[Loop] = (),
    fill: Expr | int = 0,
    most_row: int | None = None,
    most_terms: int | None = None,
    depthwise: bool = False,
    name: str = "patches",
    share: Share | None = None,
) -> Stream:
    """Give the patch under a kernel for each output pixel of an image (row, column, channel) that comes in row order.

    The output's loops are the image's outer ones, the output's rows and columns, `again`, and one over a patch's
    terms. Channels are padded to a multiple of `lanes`. Terms run by kernel row, kernel column and word of `lanes`
    channels, and within a token by the taps taken together and then by channel. Padding holds `fill`.

    With `depthwise`, each word has a patch of its own: a loop over the channels comes before that over the terms,
    which are then only the kernel's taps.

    With `share`, the first patches of a job take turns where that saves cycles. Only kernels and a `reduce` over the
    terms can take such a stream.

    `most_row` and `most_terms` bound the elements of a padded row and of a patch, where the sizes' own limits
    would make them too large. The design must then check them.
    """
    limits = {"most_row": most_row, "most_terms": most_terms}
    return Patches(
        source,
        (down, across),
        lanes=lanes,
        again=again,
        fill=as_expr(fill),
        depthwise=depthwise,
        share=share,
        name=name,
        **limits,
    ).outputs[0]
