"""`window`: the neighbourhood of each pixel of a video stream."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from amaranth.hdl import Cat, Module, Mux, ResetInserter
from numpy.lib.stride_tricks import sliding_window_view

from tilewright.errors import CompileError, InputError
from tilewright.hdl.sizes import ceil_div
from tilewright.hdl.streams import link
from tilewright.hdl.window import Reach, SlidingWindow
from tilewright.hls.graph import Counts, Ports, RateChange, Site, Steps, Stream
from tilewright.hls.values.expr import Expr, Settings
from tilewright.hls.values.ieee import to_bits
from tilewright.hls.values.stream_port import keep_of
from tilewright.hls.values.types import Words

MOST_SIZE = 31


class WindowNode(RateChange):
    """Has the latency and the rate of `hdl.window.SlidingWindow`."""

    latency = SlidingWindow.LATENCY

    def __init__(self, source: Stream, rows: Reach, columns: Reach, fill: int) -> None:
        super().__init__("window", source)
        if self.framing.size is None:
            raise CompileError("`window` needs video. Declare the port as Video(type).")
        for reach in (rows, columns):
            if not (1 <= reach.size <= MOST_SIZE and 1 <= reach.stride <= MOST_SIZE):
                raise CompileError(
                    f"`window` needs a size and a stride from 1 to {MOST_SIZE}, not {reach.size} and {reach.stride}."
                )
            if min(reach.before, reach.after, reach.skipped) < 0:
                raise CompileError(
                    f"A window of {reach.size} can have from 0 to {reach.size - 1} pixels of padding along an axis, "
                    f"not {reach.before} and {reach.after}."
                )
        if source.type.is_float:
            fill = int(to_bits(np.array(float(fill)), source.type))
        if not source.type.low <= fill <= source.type.high:
            raise CompileError(
                f"`window` cannot pad {source.type} with {fill}. Use {source.type.low} to {source.type.high}."
            )
        self.rows, self.columns, self.fill, self.size = rows, columns, fill, self.framing.size
        self.reach = rows.size, columns.size, rows.stride
        # With several pixels a beat, the hardware makes a window of whole beats, and each lane picks from it.
        lanes, self.beats = self.framing.lanes, columns
        if lanes > 1:
            if columns.skipped or columns.stride > 1:
                raise CompileError(
                    f"With {lanes} pixels a beat, `window` must keep the width: use padding='same' and a stride of 1 "
                    "along the line, or one pixel a beat."
                )
            before, after = ceil_div(columns.before, lanes), ceil_div(columns.after, lanes)
            self.beats = Reach(before + 1 + after, before, after)
        height, width = (
            ceil_div(n - r.skipped, r.stride) for n, r in zip(self.size, (rows, columns), strict=True)
        )
        self.output(source.type[rows.size, columns.size], replace(self.framing, size=(height, width)))

    def expressions(self) -> Iterable[Expr]:
        height, width = self.size
        return height - 1, (width - 1) // self.framing.lanes

    def counts_out(self, counts: Counts, settings: Settings) -> Counts:
        frames, height, width = counts
        if height <= self.rows.skipped or width <= self.columns.skipped:
            raise InputError(
                f"{self.name} needs frames at least {self.columns.skipped + 1} wide and {self.rows.skipped + 1} high, "
                f"and gets {width} by {height}."
            )
        return frames, *(
            len(range(r.skipped, n, r.stride)) for n, r in ((height, self.rows), (width, self.columns))
        )

    def steps(self, counts: Counts, settings: Settings) -> Steps:
        frames, height, width = *counts[:2], self.framing.beats(counts[2:])
        lag = self.rows.after * width + self.beats.after
        # A frame's first line goes in beside the last line that flushes the frame before.
        shared = width if self.rows.after else 0
        starts = np.arange(frames)[:, None] * (height * width + lag - shared)
        chosen = np.arange(self.rows.skipped, height, self.rows.stride)[:, None] * width
        chosen = (chosen + np.arange(self.beats.skipped, width, self.beats.stride)).ravel()
        pace = 2 if width == 1 else 1
        takes, gives = (starts + places for places in (np.arange(height * width), chosen + lag))
        takes[1:, :shared] -= self.beats.after
        count = int(starts[-1, 0]) + height * width + lag
        return Steps(pace * count, self.latency, pace * takes.ravel(), pace * gives.ravel())

    def apply(self, tokens: Words, counts: Counts, settings: Settings) -> Words:
        padding = [
            (0, 0),
            *((r.before, r.after) for r in (self.rows, self.columns)),
            *[(0, 0)] * (tokens.ndim - 3),
        ]
        padded = np.pad(tokens, padding, constant_values=self.fill).astype(tokens.dtype)
        windows = sliding_window_view(padded, (self.rows.size, self.columns.size), axis=(1, 2))
        return np.moveaxis(windows[:, :: self.rows.stride, :: self.columns.stride], (-2, -1), (3, 4))

    def build(self, m: Module, site: Site) -> Ports:
        i, o = self.new_ports()
        type, lanes, (height, width) = self.type, self.framing.lanes, self.size
        fill = sum((self.fill % (1 << type.width)) << (n * type.width) for n in range(type.words))
        block = SlidingWindow(
            type.bits * lanes,
            self.rows,
            self.beats,
            last_row=site.value(height - 1).as_unsigned(),
            last_column=site.value((width - 1) // lanes).as_unsigned(),
            most_columns=ceil_div(width.high, lanes),
            fill=sum(fill << (n * type.bits) for n in range(lanes)),
        )
        m.submodules.lines = ResetInserter(~site.value.settled)(block)
        site.busy.append(block.flushing)
        live = keep_of(i.payload)
        pixels = [Mux(live[n], i.payload.data.word_select(n, type.bits), fill) for n in range(lanes)]
        link(m, i, block.i, data=Cat(pixel[: type.bits] for pixel in pixels))

        window, across = block.o.payload, self.beats.size * lanes
        start = self.beats.before * lanes - self.columns.before
        pixels = [
            window.data.word_select(y * across + start + lane + x, type.bits)
            for lane in range(lanes)
            for y in range(self.rows.size)
            for x in range(self.columns.size)
        ]
        keep = Cat(~window.last | (site.value((width - 1) % lanes) >= lane) for lane in range(lanes))
        link(m, block.o, o, data=Cat(pixels), keep=keep)
        return [i], [o]


def window(
    source: Stream,
    size: int | tuple[int, int],
    *,
    stride: int | tuple[int, int] = 1,
    padding: str | int | tuple[int, int, int, int] = "same",
    fill: int = 0,
) -> Stream:
    """Make each pixel of type `T` the `T[rows, columns]` round it.

    `size` and `stride` are one number, or (rows, columns). `padding` is "same", "valid", one number, or (top,
    bottom, left, right); padded pixels hold the raw word, or float, `fill`. The design gains the registers `width` and
    `height`.
    """
    sizes, strides = (value if isinstance(value, tuple) else (value, value) for value in (size, stride))
    named = {"same": tuple(n for side in sizes for n in ((side - 1) // 2, side // 2)), "valid": (0,) * 4}
    pads = (
        named.get(padding, ())
        if isinstance(padding, str)
        else (padding,) * 4
        if isinstance(padding, int)
        else padding
    )
    if len(pads) != 4:
        raise CompileError(
            f"`padding` must be 'same', 'valid', a number or (top, bottom, left, right), not {padding!r}."
        )
    rows, columns = (Reach(sizes[axis], pads[2 * axis], pads[2 * axis + 1], strides[axis]) for axis in (0, 1))
    return WindowNode(source, rows, columns, fill).outputs[0]
