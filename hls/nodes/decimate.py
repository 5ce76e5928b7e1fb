"""One beat in so many."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from amaranth.hdl import Module, Mux, Signal

from tilewright.hdl.streams import fired
from tilewright.hls.graph import Counts, Node, Places, Ports, Run, Site, Steps, Stream
from tilewright.hls.graph.process import check_count, first_in_group
from tilewright.hls.graph.regroup import check_whole
from tilewright.hls.values.expr import Settings, choose
from tilewright.hls.values.types import Words


class Decimate(Node):
    """Of each `factor` tokens of a channel, keeps number `phase`. Each lane must have channels of its own.

    A beat a clock. A group's final token waits for the token that shows whether it needs `tlast`, and leaves a cycle
    later. With `evenly`, groups run on across packets.
    """

    latency = 1

    def __init__(self, source: Stream, factor: int, phase: int, evenly: bool = False) -> None:
        super().__init__("downsample", [source])
        channels, size = self.framing.channels, self.framing.size
        self.factor, self.phase, self.run = factor, phase, channels // self.framing.lanes
        self.group = group = check_count("downsample", factor * channels)
        self.evenly, self.least_tokens = evenly, phase * channels + 1
        groups, ragged = divmod(self.framing.multiple, group)
        self.multiple = 1 if ragged else groups * channels
        self.release = (phase - 1 if ragged else -1) % factor
        """The turn after which, if the packet goes on, it is sure to have another token to keep."""
        self.needs_last, self.keeps_up = self.release < phase, True
        if size and channels == 1:
            size = size[0], ((size[1] + (factor - 1 - phase)) // factor).at_least(1)
        elif size:
            rest = size[1] % group - phase * channels
            rest = choose(rest < 0, 0, choose(rest < channels, rest, channels)).at_least(0).at_most(channels)
            size = size[0], (size[1] // group * channels + rest).at_least(1)
        self.output(source.type, replace(self.framing, size=size, origin=self))

    def block(self, settings: Settings) -> int:
        return self.group

    def counts_out(self, counts: Counts, settings: Settings) -> Counts:
        if counts[-1] < self.least_tokens or (self.evenly and math.prod(counts[:-1]) > 1):
            check_whole(self, counts, self.group)
        (groups, rest), channels = divmod(counts[-1], self.group), self.framing.channels
        return (*counts[:-1], groups * channels + min(max(rest - self.phase * channels, 0), channels))

    def steps(self, counts: Counts, settings: Settings) -> Steps:
        lines, length, group = math.prod(counts[:-1]), self.framing.beats(counts[-1:]), self.factor * self.run
        kept = (np.arange(self.phase * self.run, length, group)[:, None] + np.arange(self.run)).ravel()
        kept = kept[kept < length]
        waits = (kept % self.run == self.run - 1) * ((self.release - self.phase) % self.factor * self.run)
        gives = np.minimum(kept + waits, length - 1)
        return Steps(lines * length, self.latency, gives=(np.arange(lines)[:, None] * length + gives).ravel())

    def model(self, run: Run, places: Places) -> Sequence[Words]:
        tokens, axis = run.tokens(self.inputs[0], places), 1 + self.framing.video
        self.counts_out(tokens.shape[: axis + 1], run.settings)
        return [
            tokens.compress(
                np.arange(tokens.shape[axis]) // self.framing.channels % self.factor == self.phase, axis
            )
        ]

    def build(self, m: Module, site: Site) -> Ports:
        i, o = self.new_ports()
        beat, held = i.payload, Signal(self.outputs[0].layout, reset_less=True)
        turn, place, waiting = Signal(range(self.factor)), Signal(range(self.run)), Signal()
        chosen, run_ends = turn == self.phase, place == self.run - 1
        leaves = (chosen | waiting) & (beat.last | Mux(run_ends, turn == self.release, chosen))
        m.d.comb += [i.ready.eq(o.ready | ~o.valid), o.payload.eq(held)]
        with m.If(i.ready):
            m.d.sync += o.valid.eq(i.valid & leaves)
        first = first_in_group(m, i, leaves)
        with m.If(fired(i)):
            m.d.sync += [place.eq(Mux(run_ends, 0, place + 1)), waiting.eq((chosen | waiting) & ~leaves)]
            with m.If(run_ends):
                m.d.sync += turn.eq(Mux(turn == self.factor - 1, 0, turn + 1))
            with m.If(beat.last & (not self.evenly)):
                m.d.sync += [place.eq(0), turn.eq(0)]
            with m.If(chosen):
                m.d.sync += held.eq(beat)
            m.d.sync += held.last.eq(beat.last)
            if self.framing.video:
                m.d.sync += held.first.eq(first)
        return [i], [o]
