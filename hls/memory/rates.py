"""Rate changes inside a loop nest: narrower tokens, and fewer."""

from collections.abc import Mapping

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import stream

from tilewright.errors import CompileError
from tilewright.hdl.gearbox import Unpack
from tilewright.hdl.pattern import Walker, all_set
from tilewright.hdl.streams import Stage, fired
from tilewright.hls.dataflow.derived import Derived
from tilewright.hls.dataflow.graph import Node, Ports, Stream
from tilewright.hls.memory.loops import Axis, Loop, Nest, nest_of
from tilewright.hls.memory.storage import counts_of


class Split(Node):
    latency = 2

    def __init__(self, source: Stream, loop: Loop) -> None:
        super().__init__(f"split_{loop.axis}", [source])
        self.before, self.loop = nest_of(source.order, "split"), loop
        self.lanes = source.type.words
        if self.before.span(loop.axis) != self.lanes or self.lanes % loop.step:
            raise CompileError(
                f"`split` needs tokens with one word for each lane of {loop.axis}, and a step that divides them. "
                f"It has {source.type} in {self.before}, and {loop}."
            )
        # An innermost loop on the same axis only counted whole tokens, and gives way.
        self.merges = self.before.loops[-1].axis is loop.axis
        self.nest = Nest((*self.before.loops[: -1 if self.merges else None], loop))
        self.output(source.type.scalar[loop.step], self.nest)

    def build(self, m: Module, lower: Derived) -> Ports:
        m.submodules.held = held = Stage(self.inputs[0].layout)
        m.submodules.unpack = unpack = Unpack(self.outputs[0].type.bits, self.lanes // self.loop.step)
        m.submodules.piece = piece = Stage(self.outputs[0].layout)
        flags, axis = list(held.o.payload.last), self.loop.axis
        last_piece = lower(axis.last_in(self.lanes) // self.loop.step)
        marks = [*flags[:-1], flags[-1] & unpack.final] if self.merges else [*flags, unpack.final]
        m.d.comb += [
            unpack.i.valid.eq(held.o.valid),
            unpack.i.payload.eq(held.o.payload.data),
            held.o.ready.eq(unpack.i.ready),
            unpack.cut.eq(self.before.at_edge(axis, flags) & (unpack.place == last_piece)),
            piece.i.valid.eq(unpack.o.valid),
            piece.i.payload.eq(Cat(unpack.o.payload, *marks)),
            unpack.o.ready.eq(piece.i.ready),
        ]
        return [held.i], [piece.o]


class EveryOther(Node):
    latency = 1
    ends_early = True

    def __init__(self, source: Stream, halves: Mapping[Axis, Axis]) -> None:
        super().__init__("every_other", [source])
        loops, self.halves = nest_of(source.order, "every_other").loops, halves
        if list(loops[: len(halves)]) != [axis.by(1) for axis in halves]:
            raise CompileError(
                f"`every_other` needs outermost loops {[axis.by(1) for axis in halves]}, not {source.order}."
            )
        self.nest = Nest((*(half.by(1) for half in halves.values()), *loops[len(halves) :]))
        self.output(source.type, self.nest)

    def build(self, m: Module, lower: Derived) -> Ports:
        i, depth = stream.Signature(self.inputs[0].layout).create(path=("i",)), len(self.halves)
        m.submodules.kept = kept = Walker(counts_of(self.nest, range(depth), lower))
        m.submodules.token = token = Stage(self.outputs[0].layout)
        flags, odd = list(i.payload.last), Signal(depth)
        for level in range(depth):
            with m.If(fired(i) & all_set(flags[level + 1 :])):
                m.d.sync += odd[level].eq(Mux(flags[level], 0, ~odd[level]))
        m.d.comb += [
            token.i.valid.eq(i.valid & ~odd.any()),
            token.i.payload.eq(Cat(i.payload.data, *kept.flags, *flags[depth:])),
            i.ready.eq(token.i.ready | odd.any()),
            kept.step.eq(fired(token.i) & all_set(flags[depth:])),
        ]
        return [i], [token.o]


def split(source: Stream, loop: Loop) -> Stream:
    """Give the lanes of each token `loop.step` at a time, so that what follows can be narrower."""
    return Split(source, loop).outputs[0]


def every_other(source: Stream, halves: Mapping[Axis, Axis]) -> Stream:
    """Keep the even iterations of the outermost loops. `halves` maps their axes to ones half as long, rounded up."""
    return EveryOther(source, halves).outputs[0]
