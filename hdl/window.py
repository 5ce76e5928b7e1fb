"""Line buffers that turn a stream of pixels into a stream of windows."""

from dataclasses import dataclass

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilewright.hdl.ram import ram
from tilewright.hdl.streams import delayer, fired


@dataclass(frozen=True)
class Reach:
    """A window along one axis. Its padding comes to less than its `size`."""

    size: int
    before: int = 0
    after: int = 0
    stride: int = 1

    @property
    def skipped(self) -> int:
        """Places at the start of the axis at which no window is complete."""
        return self.size - 1 - self.before - self.after


class _Track(wiring.Component):
    """Follows the window along one axis, `reach.after` places behind its leading edge."""

    def __init__(self, reach: Reach, last: Value) -> None:
        self.reach, self.last = reach, last
        marks = {"ends": Out(1), "chosen": Out(1), "final": Out(1), "inside": Out(reach.size)}
        super().__init__({"load": In(1), "step": In(1)} | marks)

    def elaborate(self, platform: None) -> Module:
        m, reach = Module(), self.reach
        centre = reach.size - 1 - reach.after
        left = Signal(len(self.last), reset_less=True)
        ends = Signal(reset_less=True)
        passed = Signal(centre)
        wait = Signal(range(max(reach.skipped + 1, reach.stride)), init=reach.skipped)
        m.d.comb += [
            self.ends.eq(ends),
            self.chosen.eq(wait == 0),
            self.final.eq(left < reach.stride),
            self.inside.eq(Cat(passed[::-1], 1, *(left > n for n in range(reach.after)))),
        ]
        with m.If(self.load | (self.step & ends)):
            m.d.sync += [left.eq(self.last), ends.eq(self.last == 0), passed.eq(0), wait.eq(reach.skipped)]
        with m.Elif(self.step):
            m.d.sync += [left.eq(left - 1), ends.eq(left == 1), passed.eq(Cat(1, passed))]
            m.d.sync += wait.eq(Mux(self.chosen, reach.stride - 1, wait - 1))
        return m


class SlidingWindow(wiring.Component):
    """Gives the window round each pixel, rows from the top and columns from the left, with `fill` outside.

    One pixel a clock, or one in two for frames 1 pixel wide. A window leaves `LATENCY` cycles after the pixel at
    its bottom right corner went in. After a frame's last pixel the block flushes itself, with `flushing` high,
    for `rows.after` lines and `columns.after` pixels. From the last of those lines on it takes the first line of the
    next frame, but never waits for it. `last_row` and `last_column` hold still while it is out of reset; lines have
    at most `most_columns` pixels.
    """

    LATENCY = 2

    def __init__(
        self,
        bits: int,
        rows: Reach,
        columns: Reach,
        *,
        last_row: Value,
        last_column: Value,
        most_columns: int,
        fill: int = 0,
    ) -> None:
        self.bits, self.rows, self.columns, self.fill = bits, rows, columns, fill
        self.last_row, self.last_column, self.most_columns = last_row, last_column, most_columns
        window = data.StructLayout({"data": bits * rows.size * columns.size, "last": 1, "first": 1})
        super().__init__(
            {"i": In(stream.Signature(bits)), "o": Out(stream.Signature(window)), "flushing": Out(1)}
        )

    def elaborate(self, platform: None) -> Module:
        m, bits = Module(), self.bits
        m.submodules.down = down = _Track(self.rows, self.last_row)
        m.submodules.across = across = _Track(self.columns, self.last_column)
        advance, able, step, primed, stepped = (
            Signal(name=n) for n in ("advance", "able", "step", "primed", "stepped")
        )
        narrow = Signal(reset_less=True)
        m.d.sync += [primed.eq(1), narrow.eq(self.last_column == 0)]
        m.d.comb += [
            advance.eq(self.o.ready | ~self.o.valid),
            # In a frame 1 pixel wide, each step reads the very word that the step before it writes.
            able.eq(advance & primed & ~(narrow & stepped)),
            step.eq(able & (self.i.valid | self.flushing)),
        ]

        # The input's place in the frame, and its lead over the window's.
        column = Signal(range(max(self.most_columns, 2)))
        row = Signal(len(self.last_row))
        lead_rows, lead_columns = Signal(range(self.rows.after + 1)), Signal(range(self.columns.after + 1))
        line_ends = column == self.last_column
        following = (lead_rows == self.rows.after) & (lead_columns == self.columns.after)
        chosen = following & down.chosen & across.chosen
        fresh = Signal(init=1)
        m.d.comb += [down.load.eq(~primed), across.load.eq(~primed)]
        m.d.comb += [across.step.eq(step & following), down.step.eq(across.step & across.ends)]
        ends = down.step & down.ends
        overlaps, early, next_early, has_line = self._overlap(m, able, column, ends)
        with m.If(ends):
            m.d.sync += [column.eq(next_early), row.eq(has_line), lead_rows.eq(has_line), lead_columns.eq(0)]
            m.d.sync += [fresh.eq(1), self.flushing.eq(has_line & (self.last_row == 0))]
        with m.Elif(step):
            m.d.sync += [column.eq(Mux(line_ends, 0, column + 1)), fresh.eq(fresh & ~chosen)]
            with m.If(line_ends):
                m.d.sync += [row.eq(row + 1), self.flushing.eq(self.flushing | (row == self.last_row))]
            with m.If(lead_rows != self.rows.after):
                m.d.sync += lead_rows.eq(lead_rows + line_ends)
            with m.Elif(~following):
                m.d.sync += lead_columns.eq(lead_columns + 1)

        later = delayer(m, advance)
        gives = Signal()
        with m.If(advance):
            m.d.sync += [stepped.eq(step), gives.eq(step & chosen), self.o.valid.eq(gives)]
        newest: Value = later(self.i.payload, "pixel")
        if self.rows.size > 1:
            m.submodules.lines = lines = ram(bits * (self.rows.size - 1), self.most_columns)
            write, read = lines.write_port(), lines.read_port()
            newest = Cat(read.data, newest)
            m.d.comb += [read.addr.eq(column), read.en.eq(step)]
            m.d.comb += [
                write.addr.eq(later(Mux(overlaps, early, column), "column1")),
                write.data.eq(newest[bits:]),
                write.en.eq(stepped & later(~overlaps | fired(self.i), "writes")),
            ]
        stack = [newest]
        for age in range(1, self.columns.size):
            stack.insert(0, Signal(len(newest), name=f"column_age{age}", reset_less=True))
            with m.If(advance & stepped):
                m.d.sync += stack[0].eq(stack[1])
        inside_row, inside_column = later(down.inside, "inside_row"), later(across.inside, "inside_column")
        pixels = [
            Mux(inside_row[y] & inside_column[x], stack[x][y * bits : (y + 1) * bits], self.fill)
            for y in range(self.rows.size)
            for x in range(self.columns.size)
        ]
        m.d.comb += self.o.payload.eq(later(Cat(*pixels, later(Cat(across.final, fresh), "marks")), "window"))
        return m

    def _overlap(
        self, m: Module, able: Value, column: Value, ends: Value
    ) -> tuple[Value, Value, Value, Value]:
        """Drives `i.ready`. The flush's last line leaves nothing in the RAM, so the next frame's first can follow it.

        Returns (the flush is that far, the next frame's column, that column after this cycle, its line is then whole).
        """
        if not self.rows.after:
            m.d.comb += self.i.ready.eq(able & ~self.flushing)
            return Const(0), Const(0), Const(0), Const(0)
        early, next_early = Signal.like(column, name="early"), Signal.like(column, name="next_early")
        lines, had_line, has_line, overlaps = Signal(range(self.rows.after)), Signal(), Signal(), Signal()
        takes, line_ends = overlaps & fired(self.i), early == self.last_column
        m.d.comb += [
            overlaps.eq(self.flushing & (lines == self.rows.after - 1)),
            self.i.ready.eq(able & (~self.flushing | (overlaps & ~had_line))),
            next_early.eq(Mux(takes, Mux(line_ends, 0, early + 1), early)),
            has_line.eq(had_line | (takes & line_ends)),
        ]
        m.d.sync += [early.eq(next_early), had_line.eq(has_line)]
        with m.If(ends):
            m.d.sync += Cat(early, lines, had_line).eq(0)
        with m.Elif(able & self.flushing & ~overlaps & (column == self.last_column)):
            m.d.sync += lines.eq(lines + 1)
        return overlaps, early, next_early, has_line
