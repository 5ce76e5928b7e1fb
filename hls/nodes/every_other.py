"""`every_other`: the even rows and columns of a loop nest."""

from collections.abc import Mapping, Sequence

from amaranth.hdl import Cat, Module, Mux, Signal

from tilewright.errors import CompileError
from tilewright.hdl.pattern import Walker, all_set
from tilewright.hdl.streams import Stage, fired, link, new_stream
from tilewright.hls.graph import Axis, Nest, Node, Places, Ports, Run, Site, Stream, nest_of
from tilewright.hls.values.types import Words


class EveryOther(Node):
    """A token a clock in."""

    latency = 1
    drops_tokens = True

    def __init__(self, source: Stream, halves: Mapping[Axis, Axis]) -> None:
        super().__init__("every_other", [source])
        loops, self.halves = nest_of(source.order, "every_other").loops, halves
        if list(loops[: len(halves)]) != [axis.by(1) for axis in halves]:
            raise CompileError(
                f"`every_other` needs outermost loops {[axis.by(1) for axis in halves]}, not {source.order}."
            )
        self.nest = Nest((*(half.by(1) for half in halves.values()), *loops[len(halves) :]))
        self.output(source.type, self.nest)

    def model(self, run: Run, places: Places) -> Sequence[Words]:
        others = {axis: place for axis, place in places.items() if axis not in self.halves.values()}
        return [
            run.tokens(
                self.inputs[0], others | {axis: 2 * places[half] for axis, half in self.halves.items()}
            )
        ]

    def build(self, m: Module, site: Site) -> Ports:
        i, depth = new_stream(self.inputs[0].layout, "i"), len(self.halves)
        m.submodules.kept = kept = Walker(self.nest.counts(range(depth), site.value))
        m.submodules.token = token = Stage(self.outputs[0].layout)
        flags, odd = list(i.payload.last), Signal(depth)
        for level in range(depth):
            with m.If(fired(i) & all_set(flags[level + 1 :])):
                m.d.sync += odd[level].eq(Mux(flags[level], 0, ~odd[level]))
        link(m, i, token.i, last=Cat(*kept.flags, *flags[depth:]))
        with m.If(odd.any()):
            m.d.comb += [token.i.valid.eq(0), i.ready.eq(1)]
        m.d.comb += kept.step.eq(fired(token.i) & all_set(flags[depth:]))
        return [i], [token.o]


def every_other(source: Stream, halves: Mapping[Axis, Axis]) -> Stream:
    """Keep the even iterations of the outermost loops. `halves` maps their axes to ones half as long, rounded up."""
    return EveryOther(source, halves).outputs[0]
