"""`stretch`: drops and repeats the lines or the pixels of video, by a pattern."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from amaranth.hdl import Const, Module, Mux, Signal, Value

from tilewright.errors import CompileError, InputError
from tilewright.hdl.fifo import EdgeFifo, edge_latency
from tilewright.hdl.sizes import ceil_div
from tilewright.hdl.streams import Stage, fired, link, pick
from tilewright.hls.graph import Counts, Node, Places, Ports, Run, Site, Steps, Stream
from tilewright.hls.values.expr import Expr, Settings, as_expr
from tilewright.hls.values.types import Words

MOST_PATTERN, MOST_COPIES = 256, 16


class _Stretch(Node):
    """Gives number `n` along `axis` as many times as `copies[n % len(copies)]`. Latency 1, a beat a clock out."""

    latency = 1
    axis: int

    def __init__(self, source: Stream, copies: Sequence[int]) -> None:
        super().__init__("stretch", [source])
        if self.framing.size is None or self.framing.channels > 1:
            raise CompileError("`stretch` needs video of one channel. Declare the port as Video(type).")
        counts = np.asarray(copies)
        legal = (
            counts.ndim == 1 and counts.dtype.kind in "iu" and len(counts) <= MOST_PATTERN and counts.any()
        )
        if not legal or not 0 <= counts.min() <= counts.max() <= MOST_COPIES:
            raise CompileError(
                f"`stretch` needs a list of up to {MOST_PATTERN} counts from 0 to {MOST_COPIES}, not all 0, such as "
                f"[1, 0, 1]; not {copies!r}."
            )
        self.copies: list[int] = counts.tolist()
        size = list(self.framing.size)
        size[self.axis] = self.length = self._stretched(size[self.axis]).at_least(1)
        self.reach = 1, 1, ceil_div(len(copies), sum(self.copies)) * (1 - self.axis) or 1
        self.output(source.type, replace(self.framing, size=(size[0], size[1]), origin=self))

    def _stretched(self, size: Expr) -> Expr:
        """The output's size. For the evenly spread patterns of a resize, it is one division."""
        period, totals = len(self.copies), [0, *itertools.accumulate(self.copies)]
        for bias in range(period):
            if all((n * totals[-1] + bias) // period == total for n, total in enumerate(totals)):
                return (size * totals[-1] + bias) // period
        rest = size % period
        return sum(
            (count * (rest > n) for n, count in enumerate(self.copies)), size // period * as_expr(totals[-1])
        )

    def counts_out(self, counts: Counts, settings: Settings) -> Counts:
        if not (length := int(np.resize(self.copies, counts[1 + self.axis]).sum())):
            what, least = ("lines", "pixels in a line")[self.axis], int(np.flatnonzero(self.copies)[0]) + 1
            raise InputError(
                f"{self.name} would leave nothing of {counts[1 + self.axis]} {what}. Give {least} or more."
            )
        return (counts[0], counts[1], length) if self.axis else (counts[0], length, counts[2])

    def cycles(self, counts: Counts) -> int:
        return self.framing.beats(counts) * max(self.copies)

    def steps(self, counts: Counts, settings: Settings) -> Steps:
        """What is dropped takes its steps too."""
        copies = np.tile(np.resize(self.copies, counts[1 + self.axis]), math.prod(counts[: 1 + self.axis]))
        turns, run = np.maximum(copies, 1), 1 if self.axis else self.framing.beats(counts[2:])
        takes, gives = np.cumsum(turns) - turns, np.flatnonzero(np.repeat(copies, turns))
        lengths = np.full(turns.sum(), max(run, self.round_trip))
        lengths[np.cumsum(turns) - 1] = run
        starts = np.cumsum(lengths) - lengths
        takes, gives = ((starts[each, None] + np.arange(run)).ravel() for each in (takes, gives))
        return Steps(int(lengths.sum()), self.latency, takes, gives)

    @property
    def round_trip(self) -> int:
        """The least cycles from a beat to its next copy."""
        return 1

    def model(self, run: Run, places: Places) -> Sequence[Words]:
        tokens = run.tokens(self.inputs[0], places)
        return [tokens.repeat(np.resize(self.copies, tokens.shape[1 + self.axis]), 1 + self.axis)]

    def turns(self, m: Module, ends: Value, restarts: Value) -> tuple[Value, Value, Value]:
        """Follows the pattern, whose turn `ends`. Gives whether it is kept, a copy follows, and it is a copy."""
        phase, copy = Signal(range(len(self.copies))), Signal(range(max(self.copies)))
        count = pick([Const(n, range(MOST_COPIES + 1)) for n in self.copies], phase)
        more = count > copy + 1 if len(copy) else Const(0)
        with m.If(ends):
            m.d.sync += copy.eq(Mux(more, copy + 1, 0))
            with m.If(~more):
                m.d.sync += phase.eq(Mux(restarts | (phase == len(self.copies) - 1), 0, phase + 1))
        return count != 0, more, copy != 0

    def leave(self, m: Module, starts: Value, step: Value) -> tuple[Stage, Value]:
        """The output's register, and whether its next beat is the first since one that `starts` a frame."""
        m.submodules.register = stage = Stage(self.outputs[0].layout)
        pending = Signal()
        with m.If(step):
            m.d.sync += pending.eq((pending | starts) & ~stage.i.valid)
        return stage, pending | starts


class StretchColumns(_Stretch):
    axis = 1

    def check(self) -> None:
        if (lanes := self.framing.lanes) > 1:
            raise CompileError(f"`stretch` along a line takes one pixel a beat, not {lanes}. Use lanes=1.")

    def expressions(self) -> Iterable[Expr]:
        return [self.length - 1]

    def build(self, m: Module, site: Site) -> Ports:
        (i, o), step = self.new_ports(), Signal()
        kept, more, again = self.turns(m, step, i.payload.last)
        stage, first = self.leave(m, i.payload.first & ~again, step)
        column = Signal(range(self.length.high))
        last = column == site.value(self.length - 1)
        link(m, i, stage.i, last=last, first=first)
        m.d.comb += [
            step.eq(i.valid & stage.i.ready),
            stage.i.valid.eq(i.valid & kept),
            i.ready.eq(stage.i.ready & ~more),
        ]
        with m.If(fired(stage.i)):
            m.d.sync += column.eq(Mux(last, 0, column + 1))
        link(m, stage.o, o)
        return [i], [o]


class StretchRows(_Stretch):
    """A line that is to be given again goes round through a FIFO."""

    axis = 0

    def expressions(self) -> Iterable[Expr]:
        return [self.framing.size[0] - 1] if self.framing.size else []

    @property
    def depth(self) -> int:
        assert self.framing.size
        return ceil_div(self.framing.size[1].high, self.framing.lanes) + 4

    @property
    def round_trip(self) -> int:
        return edge_latency(self.depth)

    def build(self, m: Module, site: Site) -> Ports:
        (i, o), step, beat = self.new_ports(), Signal(), Signal(self.inputs[0].layout)
        (last_row,) = self.expressions()
        row = Signal(range(last_row.high + 1))
        frame_ends = row == site.value(last_row)
        kept, more, again = self.turns(m, step & beat.last, frame_ends)
        stage, first = self.leave(m, beat.first & ~again, step)
        with m.If(step & beat.last & ~more):
            m.d.sync += row.eq(Mux(frame_ends, 0, row + 1))
        offered = i.valid
        m.d.comb += [beat.eq(i.payload), i.ready.eq(stage.i.ready & ~again)]
        if max(self.copies) > 1:
            m.submodules.line = line = EdgeFifo(self.inputs[0].layout, self.depth)
            m.d.comb += [
                line.i.valid.eq(step & more),
                line.i.payload.eq(beat),
                line.o.ready.eq(stage.i.ready & again),
            ]
            with m.If(again):
                m.d.comb += beat.eq(line.o.payload)
            offered = Mux(again, line.o.valid, i.valid)
            site.busy.append(again)
        m.d.comb += [
            step.eq(offered & stage.i.ready),
            stage.i.valid.eq(offered & kept),
            stage.i.payload.eq(beat),
        ]
        m.d.comb += stage.i.payload.first.eq(first)
        link(m, stage.o, o)
        return [i], [o]


def stretch(
    source: Stream, *, rows: Sequence[int] | None = None, columns: Sequence[int] | None = None
) -> Stream:
    """Give each line as many times as its entry in `rows`, and each pixel as in `columns`. The lists repeat.

    `stretch(x, rows=[1, 0], columns=[1, 0])` halves a frame, and `rows=[2]` doubles its height.
    """
    if rows is not None:
        source = StretchRows(source, rows).outputs[0]
    return source if columns is None else StretchColumns(source, columns).outputs[0]
