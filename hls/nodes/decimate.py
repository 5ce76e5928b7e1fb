"""One beat in so many."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from amaranth.hdl import Module, Mux, Signal

from tilewright.hdl.sizes import ceil_div
from tilewright.hdl.streams import fired
from tilewright.hls.expr import Settings
from tilewright.hls.graph import Counts, Node, Places, Ports, Run, Site, Steps, Stream
from tilewright.hls.graph.process import check_count, check_whole, first_in_group
from tilewright.hls.types import Words


class Decimate(Node):
    """Of each `factor` tokens of a channel, keeps number `phase`. Each lane must have channels of its own.

    A beat a clock. A group's final token waits for the end of the group, which shows whether it needs `tlast`, and
    leaves a cycle later.
    """

    latency = 1

    def __init__(self, source: Stream, factor: int, phase: int, evenly: bool = False) -> None:
        super().__init__("downsample", [source])
        self.factor, self.phase, self.run = factor, phase, self.framing.channels // self.framing.lanes
        self.group = check_count("downsample", factor * self.framing.channels)
        self.evenly = evenly
        self.ends_early = not phase and self.framing.channels == 1
        """Whether a packet may end within a group."""
        size = self.framing.size
        size = size and (size[0], (size[1] + (factor - 1) * self.ends_early) // factor)
        self.output(source.type, replace(self.framing, size=size, origin=self))

    def block(self, settings: Settings) -> int:
        return self.group

    def counts_out(self, counts: Counts, settings: Settings) -> Counts:
        uneven = self.evenly and math.prod(counts[:-1]) > 1
        check_whole(self, counts, 1 if self.ends_early and not uneven else self.group)
        return (*counts[:-1], ceil_div(counts[-1], self.factor))

    def steps(self, counts: Counts, settings: Settings) -> Steps:
        lines, length, group = math.prod(counts[:-1]), self.framing.beats(counts[-1:]), self.factor * self.run
        within = np.append(self.phase * self.run + np.arange(self.run - 1), group - 1)
        gives = np.minimum(np.arange(0, length, group)[:, None] + within, length - 1).ravel()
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
        turn, place = Signal(range(self.factor)), Signal(range(self.run))
        chosen, run_ends = turn == self.phase, beat.last | (place == self.run - 1)
        group_ends = beat.last | (run_ends & (turn == self.factor - 1))
        leaves = group_ends | (chosen & ~run_ends)
        m.d.comb += [i.ready.eq(o.ready | ~o.valid), o.payload.eq(held)]
        with m.If(i.ready):
            m.d.sync += o.valid.eq(i.valid & leaves)
        first = first_in_group(m, i, leaves)
        with m.If(fired(i)):
            m.d.sync += [place.eq(Mux(run_ends, 0, place + 1)), turn.eq(Mux(group_ends, 0, turn + run_ends))]
            with m.If(chosen):
                m.d.sync += held.eq(beat)
            m.d.sync += held.last.eq(beat.last)
            if self.framing.video:
                m.d.sync += held.first.eq(first)
        return [i], [o]
