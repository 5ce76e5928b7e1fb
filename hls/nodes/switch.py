"""`switch` and `merge`: packets go one of several ways, as a register says."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import replace

from amaranth.hdl import Cat, Module

from tilewright.errors import CompileError
from tilewright.hdl.streams import Stage, link, new_stream, pick
from tilewright.hls.graph import Node, Places, Ports, Run, Site, Stream, framing_of
from tilewright.hls.values.expr import Expr, choose
from tilewright.hls.values.typed_register import TypedRegister
from tilewright.hls.values.types import Words

MOST_WAYS = 16


class _Routing(Node):
    choice: Expr

    def expressions(self) -> Iterable[Expr]:
        return [self.choice]


class Switch(_Routing):
    """Latency 0, a beat a clock."""

    def __init__(self, source: Stream, choice: Expr, ways: int) -> None:
        super().__init__("switch", [source])
        self.choice = choice
        for _ in range(ways):
            self.output(source.type, self.framing)

    def gives(self, number: int) -> Expr:
        return self.choice == number

    def model(self, run: Run, places: Places) -> Sequence[Words]:
        return [run.tokens(self.inputs[0], places)] * len(self.outputs)

    def build(self, m: Module, site: Site) -> Ports:
        i, choice = new_stream(self.inputs[0].layout, "i"), site.value(self.choice)
        ways = [new_stream(output.layout, f"o{output.number}") for output in self.outputs]
        for number, way in enumerate(ways):
            m.d.comb += [way.valid.eq(i.valid & (choice == number)), way.payload.eq(i.payload)]
        m.d.comb += i.ready.eq(pick([way.ready for way in ways], choice))
        return [i], ways


class Merge(_Routing):
    """Drops whatever comes the other ways. Latency 1, a beat a clock."""

    latency = 1

    def __init__(self, sources: Sequence[Stream], choice: Expr) -> None:
        super().__init__("merge", sources)
        self.choice, framings = choice, [framing_of(source.order, "merge") for source in sources]
        kinds = [f"{s.type} as {f}, in {f.channels} channels" for s, f in zip(sources, framings, strict=True)]
        if other := next((kind for kind in kinds if kind != kinds[0]), None):
            raise CompileError(
                f"`merge` needs streams of one kind, not {kinds[0]} and {other}. Use cast() on one."
            )
        size = None
        if sizes := [framing.size for framing in framings if framing.size]:
            size = self._chosen([height for height, _ in sizes]), self._chosen([width for _, width in sizes])
        variable = any(framing.variable for framing in framings)
        self.output(sources[0].type, replace(self.framing, size=size, variable=variable, origin=self))

    def _chosen(self, values: Sequence[Expr]) -> Expr:
        return functools.reduce(
            lambda rest, n: choose(self.takes(n), values[n], rest), range(1, len(values)), values[0]
        )

    def takes(self, port: int) -> Expr:
        return self.choice == port

    def build(self, m: Module, site: Site) -> Ports:
        ways, choice = (
            [new_stream(s.layout, f"i{n}") for n, s in enumerate(self.inputs)],
            site.value(self.choice),
        )
        m.submodules.register = stage = Stage(self.outputs[0].layout)
        m.d.comb += [
            stage.i.valid.eq(Cat(way.valid & (choice == number) for number, way in enumerate(ways)).any()),
            stage.i.payload.eq(pick([way.payload.as_value() for way in ways], choice)),
            *(way.ready.eq(stage.i.ready | (choice != number)) for number, way in enumerate(ways)),
        ]
        link(m, stage.o, o := new_stream(self.outputs[0].layout, "o"))
        return ways, [o]


def switch(source: Stream, choice: Expr | TypedRegister) -> tuple[Stream, ...]:
    """A stream for each value of the register `choice`. Packets go to the one that it names, and the others are
    idle.
    """
    chosen = _checked("switch", choice, MOST_WAYS)
    return tuple(Switch(source, chosen, chosen.high + 1).outputs)


def merge(sources: Sequence[Stream], choice: Expr | TypedRegister) -> Stream:
    """The packets of `sources[choice]`. An input port that only feeds the others is held back."""
    if (
        isinstance(sources, Stream)
        or not all(isinstance(source, Stream) for source in sources)
        or len(sources) < 2
    ):
        raise CompileError("`merge` needs a list of two or more streams, as in merge([a, b], choice).")
    return Merge(sources, _checked("merge", choice, min(len(sources), MOST_WAYS))).outputs[0]


def _checked(user: str, choice: object, ways: int) -> Expr:
    if isinstance(choice, TypedRegister) and not (choice.type.shape or choice.type.frac):
        choice = choice.words[0]
    if not isinstance(choice, Expr) or not 0 <= choice.low < choice.high < ways:
        found = f"from {choice.low} to {choice.high}" if isinstance(choice, Expr) else "no whole register"
        raise CompileError(
            f"`{user}` needs a register whose values lie from 0 to {ways - 1}, and this is {found}. "
            f"Use Register(name, 0, {min(ways, 2) - 1}, 0)."
        )
    return choice
